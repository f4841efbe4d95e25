"""The agent's standard streams: feeding its input, and keeping its output within a limit."""

import asyncio
import os
import select
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from io import BytesIO
from itertools import islice
from mmap import PAGESIZE
from typing import TextIO

from replay.traffic.limits import MAX_BODY_BYTES, MAX_OUTPUT_BYTES, MAX_TYPED_LINES, MIB

_CHUNK = 64 * 1024
_NOTE_BYTES = 64
_MAX_PIPE_BYTES = MIB
_FOREGROUND_POLL = 0.25


async def readable(fd: int, unless: asyncio.Future[None] | None = None) -> None:
    loop = asyncio.get_running_loop()
    ready = loop.create_future()

    def wake(_: object = None) -> None:
        if not ready.done():
            ready.set_result(None)

    loop.add_reader(fd, wake)
    if unless is not None:
        unless.add_done_callback(wake)
    try:
        await ready
    finally:
        loop.remove_reader(fd)
        if unless is not None:
            unless.remove_done_callback(wake)


class Output:
    """All of a stream, or past the limit its head and its tail."""

    def __init__(self, limit: int = MAX_OUTPUT_BYTES) -> None:
        self._limit = limit
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = self._limit // 2 - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -(self._limit - self._limit // 2)]

    def __bytes__(self) -> bytes:
        if self._size <= self._limit:
            return bytes(self._head + self._tail)
        tail = self._tail[_NOTE_BYTES:]
        left_out = self._size - len(self._head) - len(tail)
        return b"%b\n[%d bytes left out]\n%b" % (bytes(self._head), left_out, bytes(tail))


async def collect(fd: int, ended: asyncio.Future[None], echo: TextIO | None) -> bytes:
    """Read a pipe to its end or, once the run has ended, until it is empty: a stray may hold it open."""
    os.set_blocking(fd, False)
    output = Output()
    late = 0
    while late <= _MAX_PIPE_BYTES:
        await readable(fd, unless=ended)
        try:
            data = os.read(fd, _CHUNK)
        except BlockingIOError:
            if ended.done():
                break
            continue
        if not data:
            break
        late += len(data) if ended.done() else 0
        output.add(data)
        # In a thread, so that a slow reader holds up the agent but not the proxy or the timeout.
        if echo and not await asyncio.to_thread(_show, data, echo):
            echo = None
    return bytes(output)


def _show(data: bytes, stream: TextIO) -> bool:
    try:
        if hasattr(stream, "buffer"):
            stream.flush()
            stream.buffer.write(data)
        else:
            stream.write(data.decode(errors="replace"))
        stream.flush()
    except (OSError, ValueError):
        return False  # As after `| head`. The run goes on, and its output is still kept.
    return True


class Typist:
    """Input that is given a line at a time, as a person would, to learn when the agent reads each."""

    def __init__(self, text: bytes, requests: Callable[[], int]) -> None:
        self.text, self._requests = text, requests
        self.typed: list[int] = []
        """For each line that was read, how many requests had been made."""
        self._fd: int | None = None

    def note(self) -> None:
        """Call it before a request is counted."""
        if self._fd is not None and _is_writable(self._fd):
            self.typed.append(self._requests())
            self._fd = None

    async def type(self, fd: int) -> None:
        import fcntl

        rest = BytesIO(self.text)
        if sys.platform == "linux":
            # A pipe of one page has room only when it is empty.
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, PAGESIZE)
            for line in islice(rest, MAX_TYPED_LINES):
                await _write(fd, line)
                self._fd = fd
                try:
                    await _writable(fd)
                finally:
                    self.note()
                    self._fd = None
        await _write(fd, rest.read())


def _is_writable(fd: int) -> bool:
    poll = select.poll()
    poll.register(fd, select.POLLOUT)
    return any(events & select.POLLOUT for _, events in poll.poll(0))


async def _writable(fd: int) -> None:
    loop, room = asyncio.get_running_loop(), asyncio.Event()
    loop.add_writer(fd, room.set)
    try:
        await room.wait()
    finally:
        loop.remove_writer(fd)


async def _write(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            await _writable(fd)


class Input:
    """Feeds a pipe with the given bytes or, for None, with our own stdin as it comes."""

    def __init__(self, fd: int, given: bytes | Typist | None) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._given = given
        self._passed = bytearray()
        self._task = asyncio.create_task(self._feed())
        self._task.add_done_callback(lambda _: os.close(fd))

    async def close(self) -> bytes:
        """Stop feeding, and return what the agent was offered."""
        self._task.cancel()
        await asyncio.wait([self._task])
        if isinstance(self._given, Typist):
            return self._given.text
        return bytes(self._passed) if self._given is None else self._given

    async def _feed(self) -> None:
        # The agent may close its stdin, and ours may be closed or unreadable.
        with suppress(OSError):
            if isinstance(self._given, Typist):
                await self._given.type(self._fd)
            elif self._given is not None:
                await _write(self._fd, self._given)
            else:
                async for data in _own_stdin():
                    self._passed += data[: MAX_BODY_BYTES - len(self._passed)]
                    await _write(self._fd, data)


async def _own_stdin() -> AsyncIterator[bytes]:
    # If stdin was closed at start-up, descriptor 0 now belongs to something else.
    while sys.__stdin__ is not None:
        try:
            await readable(0)
        except OSError:
            await asyncio.sleep(0)  # A file cannot be watched, and never blocks.
        if _in_background():
            await asyncio.sleep(_FOREGROUND_POLL)
            continue
        try:
            data = os.read(0, _CHUNK)
        except BlockingIOError:
            continue
        if not data:
            return
        yield data


def _in_background() -> bool:
    """Whether reading the terminal would suspend us."""
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:
        return False
