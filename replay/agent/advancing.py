"""Lets a fork server run the agent's own start-up, for as long as every run would do the very same.

A scout, which is a fork that is thrown away, finds how far that is. It stops at the first thing that can
differ between two runs, such as the time, a random number, the process id or the input.
"""

from __future__ import annotations

import itertools
import mmap
import os
import random
import sys

from .clock import TIME_IS_READ
from .opening import Opening, has_read_input, keep_streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_POINTS = ("import", "exec", "compile", "open", TIME_IS_READ)
_LAST_SUBJECTS = (TIME_IS_READ, "/proc/", "/dev/", "/sys/")
# The modules through which Python asks the system, and those of their functions that every run is told alike.
_SYSTEM = {"posix", "time", "select", "_signal", "_socket", "_uuid", "resource", "fcntl"}
_ALIKE = {
    *("stat", "lstat", "access", "listdir", "scandir", "readlink", "getcwd", "fspath"),
    *("putenv", "unsetenv", "isatty", "get_terminal_size", "uname", "cpu_count", "getuid", "geteuid"),
}


def advance(serve: Callable[[], None]) -> None:
    """Returns at once. `serve`, which returns only in a fork, is called from as far in as is safe."""
    was_unwritten, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    scouted, passed, numbers = memoryview(mmap.mmap(-1, 8)).cast("Q"), itertools.count(1), _numpy_state()
    is_scout = not (scout := os.fork())

    def on_point(subject: object) -> None:
        if is_scout:
            if has_read_input() or _numpy_state() != numbers or sys.getprofile() is not _watch_calls:
                _leave()
            scouted[0] = next(passed)
            if isinstance(subject, (str, bytes)) and os.fsdecode(subject).startswith(_LAST_SUBJECTS):
                _leave()
        elif next(passed) >= scouted[0]:
            sys.dont_write_bytecode = was_unwritten
            opening.serve_forks(serve)

    keep_streams()
    opening = Opening(_POINTS, on_point, _leave)
    if is_scout:
        sys.setprofile(_watch_calls)
    else:
        os.waitpid(scout, 0)


def _watch_calls(_: object, event: str, function: Any) -> None:
    if event != "c_call":
        return
    if function.__module__ in _SYSTEM:
        if function.__name__ not in _ALIKE and not function.__name__.startswith("_path_"):
            _leave()
    elif isinstance(function.__self__, random.Random):
        _leave()


def _numpy_state() -> object:
    """Its functions are not built-in ones, so no call of them shows."""
    if numpy_random := sys.modules.get("numpy.random"):
        _, key, *rest = numpy_random.get_state()
        return bytes(key), rest
    return None


def _leave() -> None:
    os._exit(0)
