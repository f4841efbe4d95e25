"""A fork has one thread. This gives pools and event loops theirs back, as far as that can be done."""

import asyncio
import queue
import random
import selectors
import threading
from contextlib import suppress
from typing import Any

from replay.runner.inprocess.objects import instances

_LOOP = "asyncio.selector_events:BaseSelectorEventLoop"
_POOL = "concurrent.futures.thread:ThreadPoolExecutor"
_ANYIO_WORKER = "anyio._backends._asyncio:WorkerThread"


class Threads:
    """Made just before the fork. The libraries have no public way to do any of this."""

    def __init__(self) -> None:
        found = instances(_LOOP, _POOL, _ANYIO_WORKER)
        loops: list[Any] = [each for each in found if isinstance(each, asyncio.BaseEventLoop)]
        self._loops = [loop for loop in loops if getattr(loop, "_ssock", None) and not loop.is_closed()]
        self._elsewhere = [
            loop for loop in self._loops if loop._thread_id not in (None, threading.get_ident())
        ]
        self._pools = [each for each in found if hasattr(each, "_idle_semaphore")]
        self._workers = [each for each in found if hasattr(each, "idle_workers")]
        # Python's own handlers for a fork reset these two.
        policy = getattr(asyncio.events, "_event_loop_policy", None)
        self._current_loop = getattr(getattr(policy, "_local", None), "_loop", None)
        self._random = random.getstate()
        replaced = [*self._workers, *(thread for pool in self._pools for thread in pool._threads)]
        kept = {threading.get_ident(), *(loop._thread_id for loop in self._elsewhere)}
        kept.update(thread.ident for thread in replaced)
        self.lost = sorted({thread.name for thread in threading.enumerate() if thread.ident not in kept})
        """The names of those that a run goes without."""

    def resume(self) -> None:
        """In a run, once its descriptors are its own. The loop of this thread is left ready to be run."""
        random.setstate(self._random)
        for pool in self._pools:
            pool._threads, pool._work_queue = set(), queue.SimpleQueue()
            pool._idle_semaphore, pool._shutdown_lock = threading.Semaphore(0), threading.Lock()
        for worker in self._workers:
            worker.workers.clear()
            worker.idle_workers.clear()
        for loop in self._loops:
            _make_runnable(loop)
        if self._current_loop:
            asyncio.set_event_loop(self._current_loop)
        for loop in self._elsewhere:
            threading.Thread(target=loop.run_forever, daemon=True).start()


def _make_runnable(loop: Any) -> None:
    asyncio._set_running_loop(loop)
    if task := asyncio.current_task(loop):
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    loop._thread_id = None
    watched = list(loop._selector.get_map().values())
    loop._selector = selectors.DefaultSelector()
    for key in watched:
        with suppress(OSError):
            loop._selector.register(key.fd, key.events, key.data)
    loop._close_self_pipe()
    loop._make_self_pipe()
