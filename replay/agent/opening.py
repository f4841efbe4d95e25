"""The opening of a run: the part in which a fork of the process would be as good as the process itself.

No fault can have reached the agent by then. Linux only.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Python's audit events, by their beginnings, that can change or share something outside the process.
_DEEDS = (
    *("os.", "shutil.", "subprocess.", "_thread.", "signal.", "builtins.input", "mmap."),
    *("socket.connect", "socket.send", "sqlite3.connect", "fcntl.flock", "fcntl.lockf"),
)
_HARMLESS = {"os.listdir", "os.scandir", "os.walk", "os.chdir", "os.putenv", "os.unsetenv"}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_OUTPUTS = (1, 2)


class Opening:
    """At each audit event among `points` where the process could fork, `on_point` gets its first argument."""

    def __init__(
        self, points: tuple[str, ...], on_point: Callable[[Any], object], on_end: Callable[[], object]
    ) -> None:
        self.is_over = sys.platform != "linux"
        self._points, self._on_point, self._on_end = points, on_point, on_end
        if not self.is_over:
            self._at_start = _belongings()

            # Python looks for an attribute on the hook at each event, which is slow on a method.
            def hook(event: str, arguments: tuple[Any, ...]) -> None:
                if not self.is_over:
                    self._hear(event, arguments)

            sys.addaudithook(hook)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if _is_deed(event, arguments):
            self.is_over = True
            self._on_end()
        elif event in self._points and _belongings() == self._at_start:
            self._on_point(arguments[0])

    def serve_forks(self, serve: Callable[[], object]) -> None:
        """After `keep_streams`. Like `serve`, it returns only in a fork, which prints what was printed."""
        self.is_over, server = True, os.getpid()
        try:
            printed = [os.pread(stream, os.fstat(stream).st_size, 0) for stream in _OUTPUTS]
            if not has_read_input():
                serve()
        finally:
            if os.getpid() == server:
                os._exit(0)  # Even after an error, or the agent would go on here.
        for stream, output in zip(_OUTPUTS, printed):
            if output:
                with open(stream, "wb", closefd=False) as file:
                    file.write(output)


def keep_streams() -> None:
    for stream in (0, *_OUTPUTS):
        os.dup2(fd := _file_in_memory(), stream)
        os.close(fd)
    os.pwrite(0, b"\n", 0)  # So that it shows if the agent reads its input, which each run has anew.


def _file_in_memory() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("stream")
    # A Python that was built for an old C library lacks it, as conda's does.
    from .namespace import call

    return call("memfd_create", b"stream", 0)


def has_read_input() -> bool:
    return bool(os.lseek(0, 0, os.SEEK_CUR))


def _is_deed(event: str, arguments: tuple[Any, ...]) -> bool:
    if event == "open":
        acts = arguments[2] & _WRITING and not isinstance(arguments[0], int)
    else:
        acts = event.startswith(_DEEDS) and event not in _HARMLESS
    return bool(acts) and not (arguments and isinstance(arguments[0], str) and "__pycache__" in arguments[0])


def _belongings() -> object:
    """What a fork would share or lose: descriptors, threads and an alarm."""
    try:
        return os.listdir("/proc/self/fd"), os.listdir("/proc/self/task"), _signal.getitimer(0)
    except OSError:
        return object()
