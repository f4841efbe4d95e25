"""Workers on a Dask cluster. Each of its threads keeps one worker process of ours."""

import os
import pickle
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import batched, islice
from queue import Empty, SimpleQueue
from typing import Any

from replay.campaign.messages import RunReply, RunRequest
from replay.campaign.pool import LocalPool
from replay.errors import ReplayError
from replay.runner.beginning import roots_for, start_file
from replay.runner.driver import Job
from replay.store.starts import read_start
from replay.traffic.text import one_line

_REQUESTS_PER_TASK = 8
_TASKS_PER_THREAD = 2
_CONNECT_PATIENCE = 10
_WORKER_PATIENCE = 60


class _RemotePool:
    """Lives as a Dask result, so its processes end when the campaign lets go of it, or dies."""

    def __init__(self, pickled_job: bytes) -> None:
        self._pickled_job = pickled_job
        job: Job = pickle.loads(pickled_job)
        cwd = job.agent.cwd if os.path.isdir(job.agent.cwd or "") else None
        self._job = replace(job, agent=replace(job.agent, env={**os.environ, **job.agent.env}, cwd=cwd))
        self._idle: SimpleQueue[LocalPool] = SimpleQueue()

    def __reduce__(self) -> tuple[type["_RemotePool"], tuple[bytes]]:
        return _RemotePool, (self._pickled_job,)

    def work(self, requests: Iterable[RunRequest]) -> list[RunReply]:
        try:
            pool = self._idle.get_nowait()
        except Empty:
            pool = LocalPool(self._job, 1)
            weakref.finalize(self, pool.close)
        replies = list(pool.run(requests))
        self._idle.put(pool)
        return replies


class ClusterPool:
    """Dask runs again whatever a lost worker held."""

    def __init__(self, client: Any, job: Job, address: str) -> None:
        self._client, self._address = client, address
        # Only what the caller set travels: the rest of the environment holds this machine's paths and keys.
        agent = replace(
            job.agent, env=_set_by_caller(job.agent.env), cwd=os.path.abspath(job.agent.cwd or "")
        )
        if agent.contain and (start := job.baseline.cassette.start):
            path = start_file(start, roots_for(start, agent.command, agent.cwd, job.agent.env))
            agent = replace(agent, start_file=read_start(path) if path else None)
        self._remote = self._submit(_RemotePool, pickle.dumps(replace(job, agent=agent)))

    def run(self, requests: Iterable[RunRequest]) -> Iterator[RunReply]:
        batches = batched(requests, _REQUESTS_PER_TASK)
        pending: dict[Any, tuple[RunRequest, ...]] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        while True:
            for batch in islice(batches, max(0, _TASKS_PER_THREAD * self._threads() - len(pending))):
                # Dask would search a tuple, and each request in it, for tasks.
                future = self._submit(_RemotePool.work, self._remote, deque(batch))
                pending[future] = batch
                future.add_done_callback(finished.put)
            if not pending:
                return
            try:
                future = finished.get(timeout=_CONNECT_PATIENCE)
            except Empty:
                continue
            yield from self._replies(future, pending.pop(future))

    def _submit(self, *call: object) -> Any:
        if self._client.status != "running":
            raise self._lost()
        try:
            return self._client.submit(*call, pure=False)
        except CancelledError as error:
            raise self._lost() from error

    def _replies(self, future: Any, batch: tuple[RunRequest, ...]) -> list[RunReply]:
        from distributed import KilledWorker

        # A finished result is still on its worker. If that dies, Dask waits for another without end.
        while future.status in ("lost", "pending"):
            self._threads()
            with suppress(TimeoutError):
                future.exception(timeout=_CONNECT_PATIENCE)
        if future.status == "cancelled":
            raise self._lost()
        error = future.exception()
        if isinstance(error, KilledWorker):
            return [RunReply(request, None, ("the Dask workers that tried it died",)) for request in batch]
        if isinstance(error, ReplayError):
            raise error
        if error:
            raise self._lost(f"{one_line(repr(error))}; every worker needs this version of Replay")
        try:
            return list(future.result(timeout=_WORKER_PATIENCE))
        except TimeoutError:
            self._threads()
            return self._replies(future, batch)
        except (CancelledError, OSError) as gone:
            raise self._lost() from gone

    def _threads(self) -> int:
        try:
            if not (threads := sum(self._client.nthreads().values())):
                self._client.wait_for_workers(1, timeout=_WORKER_PATIENCE)
        except TimeoutError as error:
            raise self._lost(f"it has had no worker for {_WORKER_PATIENCE} s") from error
        except (OSError, AttributeError) as error:  # A client that has lost its scheduler holds None for it.
            raise self._lost() from error
        return threads or 1

    def _lost(self, why: str = "its scheduler went away") -> ReplayError:
        return ReplayError(
            f"the Dask cluster at {self._address} cannot go on: {why}. "
            "The results so far are kept; go on with --resume."
        )


@contextmanager
def cluster_pool(job: Job, address: str) -> Iterator[ClusterPool]:
    try:
        from distributed import Client
    except ImportError as error:
        raise ReplayError("--scheduler needs Dask. Install it: pip install 'replay-agents[dask]'.") from error
    connect: Any = Client
    try:
        client = connect(address, timeout=_CONNECT_PATIENCE, set_as_default=False)
    except TypeError as error:  # What Dask raises for TLS without certificates.
        raise ReplayError(
            f"cannot connect to {address!r} ({one_line(str(error))}). "
            "A tls:// address needs `distributed.comm.tls` in Dask's own configuration."
        ) from error
    except (OSError, ValueError) as error:
        raise ReplayError(
            f"cannot reach a Dask scheduler at {address!r} ({one_line(str(error))}). "
            "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from error
    with closing(client):
        yield ClusterPool(client, job, address)


def _set_by_caller(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if os.environ.get(name) != value}
