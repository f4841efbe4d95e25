"""The time of one run. It keeps pace with real time, and jumps ahead when nothing else can happen."""

import asyncio
import heapq
import itertools
import mmap
import os
import select
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Self

from replay.agent.clock import ANSWER, IDLE, OFFSET_BYTES
from replay.runner.streams import readable
from replay.traffic.limits import MAX_SECONDS

# Turns of the event loop from an accepted connection to its first read, or from a request to its first write.
_QUIET_TURNS = 5
_MOST_TURNS = 1000


class Listener(socket.socket):
    """Remembers the connections that it and its duplicates accept, to tell whether any holds unread bytes."""

    accepted: list[socket.socket]

    @classmethod
    def like(cls, listener: socket.socket) -> Self:
        twin = cls(fileno=os.dup(listener.fileno()))
        twin.accepted = []
        return twin

    def dup(self) -> Self:
        twin = self.like(self)
        twin.accepted = self.accepted
        return twin

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        self.accepted.append(connection)
        return connection, address

    def has_input(self) -> bool:
        self.accepted[:] = [each for each in self.accepted if each.fileno() >= 0]
        poll = select.poll()
        for each in (self, *self.accepted):
            poll.register(each, select.POLLIN)
        return bool(poll.poll(0))


class Clock:
    """Real time, unless it is `shared` with a forked agent. Whatever times a run must use it."""

    def __init__(self) -> None:
        self.skipped = 0.0
        """Seconds jumped over so far."""
        self.agents_deadline: float | None = None
        """When the agent's own wait would have ended, as it stood at the last jump."""
        self._began = time.monotonic()
        self._timers: list[tuple[float, int, asyncio.Future[None]]] = []
        self._order = itertools.count()
        self._alarm: asyncio.TimerHandle | None = None
        self._events = 0
        self._holds = 0
        self._jumps: _Jumps | None = None

    def now(self) -> float:
        """Seconds since the run began."""
        return time.monotonic() - self._began + self.skipped

    def sleep(self, seconds: float) -> asyncio.Future[None]:
        timer = asyncio.get_running_loop().create_future()
        heapq.heappush(self._timers, (self.now() + seconds, next(self._order), timer))
        self._ring()
        return timer

    def call_later(self, seconds: float, callback: Callable[[], object]) -> asyncio.Future[None]:
        """Cancel the result to call it off."""
        timer = self.sleep(seconds)
        timer.add_done_callback(lambda _: timer.cancelled() or callback())
        return timer

    @contextmanager
    def held(self) -> Iterator[None]:
        """No jumps inside this block. For waiting on something that keeps real time, such as a real model."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self._events += 1

    def skip_to(self, timer: asyncio.Future[None]) -> None:
        """The agent is suspended until this timer ends, and so cannot say that it is waiting."""
        if self._jumps:
            self._jumps.start(self._jumps.until(timer))

    @asynccontextmanager
    async def shared(self, listener: Listener, allows: Callable[[], bool]) -> AsyncIterator[list[int]]:
        """Yields the descriptors for the agent's half. There is no jump unless `allows()`."""
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.TemporaryFile() as file:
            file.truncate(OFFSET_BYTES)
            with mmap.mmap(file.fileno(), OFFSET_BYTES) as page, memoryview(page).cast("d") as offset:
                offset[0] = self.skipped
                self._jumps = jumps = _Jumps(self, offset, listener, allows)
                jumps.start(jumps.answer(ours))
                try:
                    yield [theirs.fileno(), file.fileno()]
                finally:
                    self._jumps = None
                    await jumps.stop()

    def close(self) -> None:
        """Call off every timer."""
        for *_, timer in self._timers:
            timer.cancel()
        self._ring()

    def _ring(self) -> None:
        """End the timers that are due, and set a real alarm for the next."""
        while self._timers and (self._timers[0][2].done() or self._timers[0][0] <= self.now()):
            timer = heapq.heappop(self._timers)[2]
            if not timer.done():
                self._events += 1
                timer.set_result(None)
        if self._alarm:
            self._alarm.cancel()
        if self._timers:
            self._alarm = asyncio.get_running_loop().call_later(self._timers[0][0] - self.now(), self._ring)


class _Jumps:
    """Decides when time may jump.

    One report that the agent is idle proves nothing, since bytes may be on their way in either direction.
    So the server first reads and answers all that it can, and the agent looks again. Time jumps if the
    agent then reports that no thread has woken, and nothing has happened here in between.
    """

    def __init__(
        self, clock: Clock, offset: "memoryview[float]", listener: Listener, allows: Callable[[], bool]
    ) -> None:
        self._clock, self._offset, self._listener, self._allows = clock, offset, listener, allows
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        for task in self._tasks:
            if not task.cancelled():
                task.result()

    async def answer(self, link: socket.socket) -> None:
        clock, still_since = self._clock, None
        with suppress(ConnectionError):
            while True:
                await readable(link.fileno())
                if len(report := link.recv(IDLE.size)) < IDLE.size:
                    return
                number, seconds, is_still = IDLE.unpack(report)
                deadline = clock.now() + seconds
                may_jump = await self._settle()
                if may_jump and is_still and still_since == clock._events:
                    clock.agents_deadline = min(deadline, MAX_SECONDS)
                    self._jump(deadline)
                    may_jump = await self._settle()
                still_since = clock._events if may_jump else None
                link.send(ANSWER.pack(number, may_jump))

    async def until(self, timer: asyncio.Future[None]) -> None:
        while await self._settle() and not timer.done():
            self._jump(float("inf"))

    async def _settle(self) -> bool:
        """Let the server do all that it can, and say whether only the agent and timers can now act."""
        clock, quiet, events = self._clock, 0, -1
        for _ in range(_MOST_TURNS):
            clock._events += self._listener.has_input()
            quiet, events = quiet + 1 if events == clock._events else 0, clock._events
            if quiet >= _QUIET_TURNS:
                return not clock._holds and self._allows()
            await asyncio.sleep(0)
        return False

    def _jump(self, deadline: float) -> None:
        clock = self._clock
        target = min([deadline, *(due for due, _, timer in clock._timers if not timer.done())])
        if target != float("inf"):
            clock.skipped += max(0.0, target - clock.now())
            self._offset[0] = clock.skipped
            clock._ring()
