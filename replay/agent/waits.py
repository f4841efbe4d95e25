"""Puts the standard library's ways of telling the time and of waiting on the virtual clock."""

from __future__ import annotations

import _thread
import contextlib
import datetime
import functools
import math
import queue
import select
import selectors
import socket
import sys
import threading
import time
import types

from .clock import Clock
from .patching import like_builtin, set_on_builtin_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

if sys.platform != "win32":
    _poll = select.poll


def install(clock: Clock, ports: tuple[int, ...]) -> None:
    """Before any library is imported, since `from time import sleep` keeps what it finds.

    Replay knows when the servers on these ports are at work.
    """
    _selectors(clock)
    _sockets(clock, ports)
    _tls(clock)
    _threads(clock)
    _dates()
    replacements = {**_times(clock), **_selects(clock), **_queues(clock)}
    by_id = {id(original): new for original, new in replacements.items()}
    for name, module in list(sys.modules.items()):
        if isinstance(module, types.ModuleType) and not name.startswith(("_replay_agent", "_queue")):
            names = vars(module)
            names.update({key: by_id[id(value)] for key, value in names.items() if id(value) in by_id})


def _times(clock: Clock) -> dict[Any, Any]:
    def sleep(original: Any, seconds: Any) -> None:
        if isinstance(seconds, (int, float)) and 0 < seconds < threading.TIMEOUT_MAX:
            clock.sleep(seconds)
        else:
            original(seconds)

    def strftime(original: Any, layout: str, *moment: Any) -> Any:
        return original(layout, *(moment or [time.localtime()]))

    functions: dict[Any, Callable[..., Any]] = {time.sleep: sleep, time.strftime: strftime}
    for name in ("time", "monotonic", "perf_counter"):
        functions[getattr(time, name)] = lambda original: clock.offset[0] + original()
        functions[getattr(time, f"{name}_ns")] = lambda original: int(clock.offset[0] * 1e9) + original()
    for name in ("gmtime", "localtime", "ctime"):
        functions[getattr(time, name)] = lambda original, at=None: original(time.time() if at is None else at)
    return {original: like_builtin(original, function) for original, function in functions.items()}


def _dates() -> None:
    def now(cls: Any, tz: Any = None) -> Any:
        return cls.fromtimestamp(time.time(), tz)

    def utcnow(cls: Any) -> Any:
        return cls.fromtimestamp(time.time(), datetime.timezone.utc).replace(tzinfo=None)

    def today(cls: Any) -> Any:
        return cls.fromtimestamp(time.time())

    for kind, method in ((datetime.datetime, now), (datetime.datetime, utcnow), (datetime.date, today)):
        set_on_builtin_type(kind, method.__name__, classmethod(method))


def _selectors(clock: Clock) -> None:
    def patch(kind: Any, original: Any) -> None:
        def select(self: Any, timeout: float | None = None) -> Any:
            return clock.wait(lambda seconds: original(self, seconds), timeout)

        kind.select = select

    names = ("SelectSelector", "PollSelector", "EpollSelector", "KqueueSelector")
    for kind in [getattr(selectors, name) for name in names if hasattr(selectors, name)]:
        patch(kind, kind.select)


def _selects(clock: Clock) -> dict[Any, Any]:
    def select_(original: Any, read: Any, write: Any, error: Any, timeout: float | None = None) -> Any:
        watched = list(read), list(write), list(error)

        def attempt(seconds: float | None) -> Any:
            ready = original(*watched, seconds)
            return any(ready) and ready

        return clock.wait(attempt, timeout) or ([], [], [])

    class Poll:
        def __init__(self) -> None:
            self._real = real = _poll()
            self.register, self.modify, self.unregister = real.register, real.modify, real.unregister

        def poll(self, timeout: float | None = None) -> Any:
            seconds = None if timeout is None or timeout < 0 else timeout / 1000
            return clock.wait(functools.partial(_polled, self._real), seconds)

    return {select.select: like_builtin(select.select, select_), select.poll: Poll}


def _polled(poll: Any, seconds: float | None) -> Any:
    return poll.poll(None if seconds is None else math.ceil(seconds * 1000))


def _readable(clock: Clock, sock: Any, timeout: float | None) -> bool:
    poll = _poll()
    poll.register(sock, select.POLLIN)
    return bool(clock.wait(functools.partial(_polled, poll), timeout))


def _sockets(clock: Clock, ports: tuple[int, ...]) -> None:
    def receiving(original: Any, flags_at: int) -> Any:
        @functools.wraps(original)
        def receive(self: Any, *args: Any, **kwargs: Any) -> Any:
            timeout = self.gettimeout()
            flags = args[flags_at] if len(args) > flags_at else kwargs.get("flags", 0)
            waits = timeout != 0 and not flags & socket.MSG_DONTWAIT and self.fileno() >= 0
            if waits and not _readable(clock, self, timeout):
                raise socket.timeout("timed out")
            return original(self, *args, **kwargs)

        return receive

    def connecting(original: Any) -> Any:
        @functools.wraps(original)
        def connect(self: Any, address: Any) -> Any:
            if isinstance(address, tuple) and len(address) > 1 and address[1] in ports:
                # Bytes that the kernel holds back would be in flight with neither side knowing.
                with contextlib.suppress(OSError):
                    self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            else:
                clock.outside.add(self)
            return original(self, address)

        return connect

    for name, flags_at in (("recv", 1), ("recv_into", 2), ("recvfrom", 1), ("_accept", 0)):
        setattr(socket.socket, name, receiving(getattr(socket.socket, name), flags_at))
    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, connecting(getattr(socket.socket, name)))


def _tls(clock: Clock) -> None:
    try:
        import ssl
    except ImportError:
        return
    kind: Any = ssl.SSLSocket
    original, create = kind.read, kind._create.__func__

    @functools.wraps(original)
    def read(self: Any, *args: Any, **kwargs: Any) -> Any:
        timeout = self.gettimeout()
        if timeout == 0 or self.fileno() < 0:
            return original(self, *args, **kwargs)
        deadline = None if timeout is None else clock.now() + timeout
        # A readable socket may hold only a session ticket or half a record.
        while True:
            self.settimeout(0)
            try:
                return original(self, *args, **kwargs)
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
                pass
            finally:
                with contextlib.suppress(OSError):
                    self.settimeout(timeout)
            if not _readable(clock, self, None if deadline is None else max(0.0, deadline - clock.now())):
                raise socket.timeout("The read operation timed out")

    def _create(cls: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
        secure = create(cls, sock, *args, **kwargs)
        if sock in clock.outside:
            clock.outside.add(secure)
        return secure

    kind.read, kind._create = read, classmethod(_create)


def _threads(clock: Clock) -> None:
    class Waiter:
        """The lock on which `Condition.wait` sleeps, and with it events, queues, futures and semaphores."""

        def __init__(self) -> None:
            self._lock = lock = _thread.allocate_lock()
            self.release, self.locked = lock.release, lock.locked

        def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
            if self._lock.acquire(False):
                return True
            return blocking and clock.wait(self._attempt, None if timeout < 0 else timeout)

        def _attempt(self, seconds: float | None) -> bool:
            return self._lock.acquire(True, -1 if seconds is None else seconds)

        __enter__ = acquire

        def __exit__(self, *_: object) -> None:
            self.release()

    original = threading.Thread.join

    @functools.wraps(original)
    def join(self: threading.Thread, timeout: float | None = None) -> None:
        def attempt(seconds: float | None) -> bool:
            original(self, seconds)
            return not self.is_alive()

        clock.wait(attempt, timeout)

    internals: Any = threading
    internals._allocate_lock = Waiter
    internals.Thread.join = join
    internals._register_atexit(setattr, clock, "is_closing", True)


def _queues(clock: Clock) -> dict[Any, Any]:
    original: Any = queue.SimpleQueue

    class SimpleQueue(original):  # type: ignore[misc]
        """Where the idle workers of a thread pool wait."""

        _mail: list[None]
        """An entry for each item, until the thread that took it is known to be awake."""

        def __new__(cls, *args: Any, **kwargs: Any) -> Any:
            self = original.__new__(cls)
            self._mail = []
            return self

        def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
            self._mail.append(None)
            original.put(self, item)

        def put_nowait(self, item: Any) -> None:
            SimpleQueue.put(self, item)

        def get_nowait(self) -> Any:
            return SimpleQueue.get(self, False)

        def get(self, block: bool = True, timeout: float | None = None) -> Any:
            def attempt(seconds: float | None) -> list[Any]:
                try:
                    return [original.get(self, True, seconds)]
                except queue.Empty:
                    return []

            # The main thread keeps looking, since some thread must tell Replay.
            is_idle = block and timeout is None and _thread.get_ident() != threading.main_thread().ident
            for item in clock.wait(attempt, timeout if block else 0, self._mail if is_idle else None):
                self._mail.pop()
                return item
            raise queue.Empty

    return {original: SimpleQueue}
