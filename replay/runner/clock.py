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
from dataclasses import dataclass
from typing import IO, Any, Self

from replay.agent.clock import ANSWER, IDLE, OFFSET_BYTES, THREAD
from replay.runner.resting import Rest
from replay.runner.streams import readable
from replay.traffic.limits import MAX_SECONDS

# Turns of the event loop from an accepted connection to its first read, or from a request to its first write.
_QUIET_TURNS = 5
_MOST_TURNS = 1000
# A jump this short that comes too early is no worse than a busy machine.
_SHORT_JUMP = 0.15


@dataclass(frozen=True, slots=True)
class Wait:
    """A run that is asleep in real time."""

    age: float
    """The real seconds since it began."""
    left: float | None
    """Until its time limit."""
    obstacle: str
    """Why the virtual clock does not jump, if it is on one."""
    faults: tuple[str, ...] = ()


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

    def hurry(self) -> None:
        """A client may hold bytes back until we acknowledge the last. Linux only."""
        for each in self.accepted:
            with suppress(OSError):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def has_input(self) -> bool:
        self.accepted[:] = [each for each in self.accepted if each.fileno() >= 0]
        poll = select.poll()
        for each in (self, *self.accepted):
            poll.register(each, select.POLLIN)
        return bool(poll.poll(0))


class Clock:
    """Real time, unless it is `jumping`. Whatever times a run must use it."""

    def __init__(self) -> None:
        self.skipped = 0.0
        """Seconds jumped over so far."""
        self.agents_deadline: float | None = None
        """When the agent's own wait would have ended, as it stood at the last jump."""
        self.began = time.monotonic()
        self._timers: list[tuple[float, int, asyncio.Future[None]]] = []
        self._order = itertools.count()
        self._alarm: asyncio.TimerHandle | None = None
        self._events = 0
        self._holds = 0
        self._jumps: Jumps | None = None

    def now(self) -> float:
        """Seconds since the run began."""
        return time.monotonic() - self.began + self.skipped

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

    @property
    def obstacle(self) -> str:
        """Why it does not jump, if it is one that does and it knows."""
        if self._jumps is None:
            return ""
        if self._holds:
            return "Replay waits for something real"
        return self._jumps.rest.obstacle and f"{self._jumps.rest.obstacle} keeps its own time"

    @asynccontextmanager
    async def jumping(
        self, file: IO[bytes], listener: Listener, allows: Callable[[], bool], rest: Rest
    ) -> AsyncIterator["Jumps"]:
        """The agent reads the offset from `file`. There is no jump unless `allows()`."""
        file.truncate(OFFSET_BYTES)
        with mmap.mmap(file.fileno(), OFFSET_BYTES) as page, memoryview(page).cast("d") as offset:
            offset[0] = self.skipped
            self._jumps = jumps = Jumps(self, offset, listener, allows, rest)
            try:
                yield jumps
            finally:
                self._jumps = None
                await jumps.stop()

    @asynccontextmanager
    async def shared(
        self, listener: Listener, allows: Callable[[], bool], rest: Rest, delays: bool = False
    ) -> AsyncIterator[list[int]]:
        """With a forked agent, which is told whether any answer is delayed. Yields its descriptors."""
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.TemporaryFile() as file:
            async with self.jumping(file, listener, allows, rest) as jumps:
                os.pwrite(file.fileno(), bytes([delays]), OFFSET_BYTES)
                jumps.start(jumps.answer(ours))
                yield [theirs.fileno(), file.fileno()]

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


class Jumps:
    """Decides when time may jump.

    One report that the agent is idle proves nothing, since bytes may be on their way in either direction.
    So the server first reads and answers all that it can, and the agent looks again. Time jumps if the
    agent then reports that no thread has woken, and nothing has happened here in between. The ticks of
    a spinner, of which one stall has thousands, need only the last of these.
    """

    def __init__(
        self,
        clock: Clock,
        offset: "memoryview[float]",
        listener: Listener,
        allows: Callable[[], bool],
        rest: Rest,
    ) -> None:
        self.rest = rest
        self.on_jump: Callable[[], None] = lambda: None
        """Called before any timer ends."""
        self._clock, self._offset, self._listener, self._allows = clock, offset, listener, allows
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def events(self) -> int:
        """Grows whenever the server finds input, or a timer ends."""
        return self._clock._events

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
        clock, before = self._clock, None
        with suppress(ConnectionError):
            while True:
                await readable(link.fileno())
                if len(report := link.recv(IDLE.size)) < IDLE.size:
                    return
                number, seconds, is_still, has_others, count = IDLE.unpack(report)
                threads = link.recv(count * THREAD.size, socket.MSG_WAITALL)
                waiting = {thread for (thread,) in THREAD.iter_unpack(threads)}
                deadline = clock.now() + seconds
                others = self.rest.beside(waiting, has_others) if await self.settle() else None
                if others:
                    self._listener.hurry()
                    clock._events += self._listener.has_input()
                may_jump = others is not None
                if may_jump and (is_still or seconds <= _SHORT_JUMP) and before == (self.events, others):
                    clock.agents_deadline = min(deadline, MAX_SECONDS)
                    self.jump(deadline)
                    may_jump = await self.settle()
                before = (self.events, others) if may_jump else None
                link.send(ANSWER.pack(number, may_jump))

    async def until(self, timer: asyncio.Future[None]) -> None:
        while await self.settle() and self.rest.branches.is_alone() and not timer.done():
            self.jump(float("inf"))

    async def settle(self) -> bool:
        """Let the server do all that it can, and say whether only the agent and timers can now act."""
        clock, quiet, events = self._clock, 0, -1
        for _ in range(_MOST_TURNS):
            clock._events += self._listener.has_input()
            quiet, events = quiet + 1 if events == clock._events else 0, clock._events
            if quiet >= _QUIET_TURNS:
                return not clock._holds and self._allows()
            await asyncio.sleep(0)
        return False

    def jump(self, deadline: float) -> None:
        """To the agent's deadline or to our first timer, whichever comes first."""
        clock = self._clock
        target = min([deadline, *(due for due, _, timer in clock._timers if not timer.done())])
        if target != float("inf"):
            clock.skipped += max(0.0, target - clock.now())
            self._offset[0] = clock.skipped
            self.on_jump()
            clock._ring()
