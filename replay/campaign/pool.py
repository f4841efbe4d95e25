"""Worker processes on this machine."""

import socket
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from multiprocessing.connection import Connection, wait
from typing import IO

from replay.campaign.messages import News, RunReply, RunRequest
from replay.campaign.progress import OnWait, unwatched
from replay.campaign.starter import Starter
from replay.errors import ReplayError
from replay.runner.clock import Wait
from replay.runner.driver import Job
from replay.store.files import explained
from replay.traffic.text import one_line

_MOST_DEATHS_IN_A_ROW = 20
_LAST_WORDS_BYTES = 4096


class _Worker:
    def __init__(self, starter: Starter) -> None:
        self._starter = starter
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._stderr = tempfile.TemporaryFile()  # noqa: SIM115  Closed by `end`.
            self._pid = starter.start_worker(theirs.fileno(), self._stderr.fileno())
            self.line = Connection(ours.detach())
        self.requests: list[RunRequest] = []
        self.waits: tuple[Wait, ...] = ()
        self.has_started = self.wants_request = self._has_confirmed = False

    @property
    def cost_of_confirming(self) -> tuple[bool, bool]:
        """It holds one process for that, which it has to start first, and which makes one run at a time."""
        return any(request.confirms for request in self.requests), not self._has_confirmed

    def take(self, request: RunRequest) -> None:
        self.wants_request = False
        self._has_confirmed |= bool(request.confirms)
        self.requests.append(request)
        self.send(request)

    def send(self, message: Job | RunRequest) -> None:
        with suppress(OSError):  # The next receive reports it.
            self.line.send(message)

    def end(self) -> str:
        """Returns its last words."""
        self.line.close()
        ending = "killed"
        with suppress(EOFError):
            ending = f"exit status {self._starter.end_worker(self._pid)}"
        with self._stderr as file:
            return _last_words(file) or ending


def _last_words(stderr: IO[bytes]) -> str:
    stderr.seek(max(0, stderr.seek(0, 2) - _LAST_WORDS_BYTES))
    lines = stderr.read().decode("utf-8", "replace").strip().splitlines()
    return one_line(lines[-1], 200) if lines else ""


def _cannot_go_on(words: str) -> ReplayError:
    return ReplayError(
        f"Replay's workers cannot go on ({words}). If memory is short, lower --workers. "
        "The results so far are kept; go on with --resume."
    )


class LocalPool:
    """Starts workers as they are needed. The requests of one that dies get one more try."""

    def __init__(self, job: Job, size: int, on_wait: OnWait = unwatched) -> None:
        self._job, self._size, self._on_wait = job, size, on_wait
        self._starter: Starter | None = None
        self._workers: list[_Worker] = []
        self._deaths = 0
        self._waits: tuple[Wait, ...] = ()

    def close(self) -> None:
        workers, self._workers = self._workers, []
        for worker in workers:
            worker.line.close()
        for worker in workers:
            worker.end()
        if self._starter:
            self._starter.close()
            self._starter = None

    def run(self, requests: Iterable[RunRequest]) -> Iterator[RunReply]:
        source = iter(requests)
        waiting: deque[RunRequest] = deque()
        retried: set[RunRequest] = set()
        while True:
            waiting.extend(islice(source, max(0, self._size - len(waiting))))
            self.start_workers(len(waiting) + sum(len(worker.requests) for worker in self._workers))
            self._hand_out(waiting)
            waiting.extend(islice(source, 0 if waiting else 1))
            if not waiting and not any(worker.requests for worker in self._workers):
                return
            ready = wait([worker.line for worker in self._workers])
            replies: list[RunReply] = []
            for worker in [worker for worker in self._workers if worker.line in ready]:
                try:
                    replies += self._receive(worker)
                except (EOFError, OSError):
                    why = self._remove_dead(worker)
                    replies += [
                        RunReply(request, None, (why,)) for request in worker.requests if request in retried
                    ]
                    waiting.extend(request for request in worker.requests if request not in retried)
                    retried.update(worker.requests)
            # The workers go on while the caller stores the results.
            self._hand_out(waiting, may_pass=True)
            if (waits := tuple(wait for each in self._workers for wait in each.waits)) != self._waits:
                self._waits = waits
                self._on_wait(waits)
            yield from replies

    def start_workers(self, wanted: int) -> None:
        first = len(self._workers)
        while len(self._workers) < min(self._size, wanted):
            self._workers.append(self._new_worker())
        for worker in self._workers[first:]:
            worker.send(self._job)

    def _new_worker(self) -> _Worker:
        with explained("start", "a worker"):
            self._starter = self._starter or Starter.take()
            try:
                return _Worker(self._starter)
            except EOFError:
                raise _cannot_go_on(_last_words(self._starter.stderr) or "killed") from None

    def _hand_out(self, waiting: deque[RunRequest], may_pass: bool = False) -> None:
        """A confirmation goes where it costs least, unless that leaves a worker with nothing to do."""
        for worker in sorted(self._workers, key=lambda each: (len(each.requests), each.cost_of_confirming)):
            if not (worker.wants_request and waiting):
                continue
            is_best = worker.cost_of_confirming == min(each.cost_of_confirming for each in self._workers)
            suited = [request for request in waiting if bool(request.confirms) == is_best]
            if suited or is_best or not may_pass:
                request = (suited or waiting)[0]
                waiting.remove(request)
                worker.take(request)

    def _receive(self, worker: _Worker) -> Iterator[RunReply]:
        messages: list[News] = worker.line.recv()
        worker.has_started = True
        for message in messages:
            if isinstance(message, ReplayError):
                raise message
            if message is None:
                worker.wants_request = True
            elif isinstance(message, tuple):
                worker.waits = message
            else:
                self._deaths = 0
                worker.requests.remove(message.request)
                yield message

    def _remove_dead(self, worker: _Worker) -> str:
        self._workers.remove(worker)
        self._deaths += 1
        words = worker.end()
        if not worker.has_started or self._deaths > _MOST_DEATHS_IN_A_ROW:
            raise _cannot_go_on(words)
        return f"a worker of Replay's died ({words})"
