"""The agent's half of the virtual clock: it finds out when its threads are waiting, and tells Replay.

Virtual time is real time plus an offset that only Replay raises. A waiting thread tries its real wait in
short slices. Whether the threads that we do not see are at rest is for Replay to find out.
"""

from __future__ import annotations

import _thread
import contextlib
import math
import mmap
import os
import signal
import socket
import struct
import sys
import threading
import time
import weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sized
    from typing import TypeVar

    T = TypeVar("T")

IDLE = struct.Struct("Qd??I")
"""To Replay: the report's number, seconds to the first deadline, whether no thread has woken since the last
answer, whether there are threads besides those that wait, and how many wait. A THREAD follows for each."""
THREAD = struct.Struct("Q")
ANSWER = struct.Struct("Q?")
"""From Replay: the report's number, and whether time may jump at all for now."""
OFFSET_BYTES = 8
"""Of the file that Replay shares. The next byte says whether any answer of the run is delayed."""
TIME_IS_READ = "replay.time"

_SLICE = 0.001
_FIRST_SLICE = 0.008
# Jumps come in runs. For this long after one, threads take their turns without sitting out a slice.
_HURRY = 0.005
_SLOW_SLICES = 0.005, 0.1
_monotonic, _sleep = time.monotonic, time.sleep


class _Wait:
    __slots__ = ("deadline", "mail", "thread", "tried_in", "turn")

    def __init__(self, deadline: float, mail: Sized | None) -> None:
        self.deadline, self.mail = deadline, mail
        self.thread = _thread.get_native_id()
        self.tried_in = -1
        self.turn = _thread.allocate_lock()
        """Released when a round begins in a hurry."""


class _NoOffset:
    """A fork server's. It announces each use, so that the server can fork just before the time is read."""

    def __getitem__(self, _: int) -> float:
        sys.audit(TIME_IS_READ, TIME_IS_READ)
        return 0.0


class Clock:
    def __init__(self) -> None:
        self.offset: memoryview[float] | _NoOffset = _NoOffset()
        self.outside: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        """Sockets to something other than Replay, which keeps real time."""
        self.is_closing = False
        """Whether the main thread has ended, and only waits for the others."""
        self._link = -1
        self._waits: dict[int, _Wait] = {}
        self._round = 0
        self._reports = 0
        self._woke = True
        self._may_jump = True
        self._stirred = 0.0
        self._jumped = self._expects_delays = False
        self._hurry_until = 0.0
        self._waits_at_jump = 0
        self._reporting = _thread.allocate_lock()

    def connect(self, link: int, page: int) -> None:
        self.offset = memoryview(mmap.mmap(page, OFFSET_BYTES, access=mmap.ACCESS_READ)).cast("d")
        self._expects_delays = any(os.pread(page, 1, OFFSET_BYTES))
        os.close(page)
        self._link = link
        os.register_at_fork(after_in_child=self._disconnect)

    def now(self) -> float:
        return self.offset[0] + _monotonic()

    def sleep(self, seconds: float) -> None:
        def doze(span: float | None) -> None:
            # Nothing can wake a lone sleeper, so it need not wait to find that out.
            if span and (self._link < 0 or not self._may_jump or _thread._count()):
                _sleep(span)

        self.wait(doze, seconds)

    def wait(
        self, attempt: Callable[[float | None], T], timeout: float | None, mail: Sized | None = None
    ) -> T:
        """Call `attempt(seconds)`, a real wait, until it gives something true or the virtual timeout ends.

        `mail` is for a wait with no timeout that cannot end while it is empty. That needs no slices.
        """
        now = self.now()  # First, since a fork server may fork there.
        if self._link < 0 or (timeout is not None and timeout <= 0):
            return attempt(timeout)
        wait = _Wait(math.inf if timeout is None else now + timeout, mail)
        thread = _thread.get_ident()
        interrupted = self._waits.get(thread)  # A signal handler may wait inside a wait.
        try:
            self._waits[thread] = wait
            self._stir()
            if mail is not None:
                return attempt(None)
            # Most waits are for an answer that is on its way, unless some are delayed.
            span, self._jumped = _SLICE if self._jumped or self._expects_delays else _FIRST_SLICE, False
            while True:
                wait.turn.acquire(False)
                began_in, left, hurries = self._round, wait.deadline - self.now(), self._hurries()
                result = attempt(0.0 if hurries else max(0.0, min(left, span)))
                if result or left <= 0:
                    return result
                wait.tried_in = began_in
                # A thread that the jump woke is likely to be back at once, which spares a report.
                if not hurries or len(self._waits) >= self._waits_at_jump:
                    self._report_if_idle()
                if hurries and began_in == self._round:
                    wait.turn.acquire(True, _SLICE)
                span = self._slice()
        finally:
            self._stir()
            if interrupted:
                self._waits[thread] = interrupted
            else:
                self._waits.pop(thread, None)

    def _stir(self) -> None:
        self._woke = True
        self._stirred = _monotonic()
        self._begin_round()

    def _hurries(self) -> bool:
        return _monotonic() < self._hurry_until

    def _begin_round(self) -> None:
        self._round += 1
        if self._hurries() and len(self._waits) >= self._waits_at_jump:
            for wait in list(self._waits.values()):
                with contextlib.suppress(RuntimeError):  # Another thread was first.
                    wait.turn.release()

    def _slice(self) -> float:
        """All threads must try within one calm spell, so slices grow long only as the calm lasts."""
        shortest, longest = _SLOW_SLICES
        return _SLICE if self._may_jump else min(max((_monotonic() - self._stirred) / 8, shortest), longest)

    def _report_if_idle(self) -> None:
        if self._link < 0 or not self._reporting.acquire(False):
            return
        try:
            current, waits = self._round, list(self._waits.values())
            if any(wait.tried_in != current if wait.mail is None else wait.mail for wait in waits):
                return
            if any(each.fileno() >= 0 for each in list(self.outside)):
                self._woke, self._may_jump = True, False
                return
            has_others = len(waits) != self._threads()
            woke, self._woke = self._woke, False
            if current == self._round:
                self._report(waits, not woke, has_others)
            else:
                self._woke = True
        except (OSError, struct.error):
            self._link = -1  # The agent has closed descriptors that it did not open.
        finally:
            self._reporting.release()

    def _report(self, waits: list[_Wait], is_still: bool, has_others: bool) -> None:
        alarm, interval = signal.getitimer(signal.ITIMER_REAL)
        seconds = min(min(wait.deadline for wait in waits) - self.now(), alarm or math.inf)
        before = self.offset[0]
        self._reports += 1
        try:
            report = IDLE.pack(self._reports, seconds, is_still, has_others, len(waits))
            os.write(self._link, report + b"".join(THREAD.pack(wait.thread) for wait in waits))
            number, may_jump = 0, False
            # A signal's exception may have left an earlier answer unread.
            while number != self._reports:
                number, may_jump = ANSWER.unpack(os.read(self._link, ANSWER.size))
        except BaseException:
            self._woke = True
            raise
        finally:
            if skipped := self.offset[0] - before:
                self._jumped = True
                self._hurry_until, self._waits_at_jump = _monotonic() + _HURRY, len(waits)
            # Every thread must look again, since Replay may have written before it answered.
            self._begin_round()
        self._may_jump = may_jump
        if not may_jump:
            self._hurry_until = 0.0
        if skipped and (alarm := signal.getitimer(signal.ITIMER_REAL)[0]):
            self._woke = True
            signal.setitimer(signal.ITIMER_REAL, max(alarm - skipped, 1e-6), interval)

    def _threads(self) -> int:
        known = threading.enumerate()
        count = max(len(known), _thread._count() + 1)
        if os.path.isdir("/proc/self/task"):
            count = os.stat("/proc/self/task").st_nlink - 2  # With those that C libraries started.
        main = threading.main_thread()
        return count - (self.is_closing and any(not each.daemon and each is not main for each in known))

    def _disconnect(self) -> None:
        if self._link >= 0:
            os.close(self._link)
        self._link = -1
