"""Holds a plain process at the last import of its opening, so that each run can go on from there.

Nothing is loaded ahead or put on the virtual clock.
"""

from __future__ import annotations

import os
import sys
import time

from .opening import Opening, keep_streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_POINTS = ("import",)
_CLOCKS = ("time", "monotonic", "perf_counter")
_TELLING_TIME = (*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS), "gmtime", "localtime", "ctime", "strftime")


def note_holds(note: Callable[[str], object], is_library: Callable[[str], bool]) -> None:
    """`note` is told each module at whose import this process could have been held."""
    opening = Opening(_POINTS, note, lambda: None)
    try:
        import _datetime  # type: ignore[import-not-found]

        from .patching import like_builtin, set_on_builtin_type
    except ImportError:
        opening.is_over = True
        return

    # A start time or a deadline of the agent's own would grow old in a held process.
    def noting(original: Any) -> Callable[..., Any]:
        def read(*args: Any, **kwargs: Any) -> Any:
            frame: Any = None if opening.is_over else sys._getframe()
            while frame and frame.f_code.co_name != "<module>":
                frame = frame.f_back
            if frame and not is_library(frame.f_code.co_filename):
                opening.is_over = True
            return original(*args, **kwargs)

        return read

    for name in _TELLING_TIME:
        setattr(time, name, like_builtin(getattr(time, name), noting(lambda tell, *args: tell(*args))))
    for name in ("now", "utcnow"):
        set_on_builtin_type(_datetime.datetime, name, classmethod(noting(vars(_datetime.datetime)[name])))


def hold(module: str, descriptors: str) -> None:
    """Start-up goes on until `module` is imported. If the agent does something first, the process ends."""
    fds = [int(fd) for fd in descriptors.split()]
    for fd in fds:
        os.set_inheritable(fd, False)
    keep_streams()

    def on_import(name: str) -> None:
        if name == module:
            opening.serve_forks(lambda: _serve(fds))

    opening = Opening(_POINTS, on_import, lambda: os._exit(0))


def _serve(fds: list[int]) -> None:
    """Returns only in a fork."""
    import socket

    from . import channel, sharing, supervisor

    random: Any = sys.modules.get("random")
    state = hasattr(random, "getstate") and random.getstate()
    control, *taps = [socket.socket(fileno=fd) for fd in fds]
    sharing.share_heap()
    channel.send(control, ("ready",))
    supervisor.fork_runs(control, taps)
    if state:
        random.setstate(state)  # A fork draws a new seed, though the agent may have chosen its own.
