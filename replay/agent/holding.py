"""Holds a plain process at the last import before it does anything, so that each run can go on from there.

Nothing is loaded ahead or put on the virtual clock. Up to that point no fault can have reached the agent.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Python's audit events, by their beginnings, that can change something outside the process.
_DEEDS = (
    *("os.", "shutil.", "subprocess.", "_thread.", "signal.", "builtins.input"),
    *("socket.connect", "socket.send", "sqlite3.connect", "fcntl.flock", "fcntl.lockf"),
)
_HARMLESS = {"os.listdir", "os.scandir", "os.walk", "os.chdir", "os.putenv", "os.unsetenv"}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_OUTPUTS = (1, 2)
_CLOCKS = ("time", "monotonic", "perf_counter")
_TELLING_TIME = (*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS), "gmtime", "localtime", "ctime", "strftime")


class Opening:
    """The part of a run in which a fork of the process would be as good as the process itself. Linux only."""

    def __init__(self, on_import: Callable[[str], object], on_end: Callable[[], object]) -> None:
        self.is_over = sys.platform != "linux"
        self._on_import, self._on_end = on_import, on_end
        if not self.is_over:
            self._at_start = _belongings()

            # Python looks for an attribute on the hook at each event, which is slow on a method.
            def hook(event: str, arguments: tuple[Any, ...]) -> None:
                if not self.is_over:
                    self._hear(event, arguments)

            sys.addaudithook(hook)

    def end_when_timed(self, is_library: Callable[[str], bool]) -> None:
        """A start time or a deadline of the agent's own would grow old in a held process."""
        try:
            import _datetime  # type: ignore[import-not-found]

            from .patching import like_builtin, set_on_builtin_type
        except ImportError:
            self.is_over = True
            return

        def noting(original: Any) -> Callable[..., Any]:
            def read(*args: Any, **kwargs: Any) -> Any:
                frame: Any = None if self.is_over else sys._getframe()
                while frame and frame.f_code.co_name != "<module>":
                    frame = frame.f_back
                if frame and not is_library(frame.f_code.co_filename):
                    self.is_over = True
                return original(*args, **kwargs)

            return read

        for name in _TELLING_TIME:
            setattr(time, name, like_builtin(getattr(time, name), noting(lambda tell, *args: tell(*args))))
        for name in ("now", "utcnow"):
            set_on_builtin_type(_datetime.datetime, name, classmethod(noting(vars(_datetime.datetime)[name])))

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "import":
            if _belongings() == self._at_start:
                self._on_import(arguments[0])
        elif _is_deed(event, arguments):
            self.is_over = True
            self._on_end()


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


def hold(module: str, descriptors: str) -> None:
    """Start-up goes on until `module` is imported. If the agent does something first, the process ends."""
    fds = [int(fd) for fd in descriptors.split()]
    for fd in fds:
        os.set_inheritable(fd, False)
    for stream in (0, *_OUTPUTS):
        os.dup2(fd := os.memfd_create("stream"), stream)
        os.close(fd)
    os.pwrite(0, b"\n", 0)  # So that it shows if the agent reads its input, which each run has anew.

    def on_import(name: str) -> None:
        if name == module:
            opening.is_over, held = True, os.getpid()
            try:
                if not os.lseek(0, 0, os.SEEK_CUR):
                    _serve(fds)
            finally:
                if os.getpid() == held:
                    os._exit(0)  # Even after an error, or the agent would go on here.

    opening = Opening(on_import, lambda: os._exit(0))


def _serve(fds: list[int]) -> None:
    """Returns only in a fork."""
    import gc
    import socket

    from . import channel, supervisor

    printed = [os.pread(stream, os.fstat(stream).st_size, 0) for stream in _OUTPUTS]
    random: Any = sys.modules.get("random")
    state = hasattr(random, "getstate") and random.getstate()
    control, *taps = [socket.socket(fileno=fd) for fd in fds]
    # Frozen objects are never visited, so their memory stays shared with the forks.
    gc.freeze()
    channel.send(control, ("ready",))
    supervisor.fork_runs(control, taps)
    if state:
        random.setstate(state)  # A fork draws a new seed, though the agent may have chosen its own.
    for stream, output in zip(_OUTPUTS, printed):
        with open(stream, "wb", closefd=False) as file:
            file.write(output)
