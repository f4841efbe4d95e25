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

from . import seccomp
from .clock import TIME_IS_READ
from .opening import Opening, has_read_input, keep_streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_POINTS = ("import", "exec", "compile", "open", TIME_IS_READ)
_LIVE_FOLDERS = ("/proc/", "/dev/", "/sys/")
# The kernel hears neither of a look at the time nor of `os.register_at_fork`, so Python's calls are watched.
_WATCHED_MODULES = ("posix", "time")
_ALIKE = ("fspath", "_path_", "getcwd", "putenv", "unsetenv", "isatty", "get_terminal_size", "uname")
_LOOKS_AT_FILES = ("stat", "lstat", "listdir")
_IMPORT_SYSTEM = ("<frozen importlib", "<frozen zipimport")
_STANDARD_LIBRARY = ("<frozen ", os.path.join(os.path.dirname(os.__file__), ""))
# Each world has its own inodes and times of change, and these keep no more than what kind of file it is.
_ASKS_THE_KIND = (
    *("exists", "lexists", "isfile", "isdir", "islink", "is_file", "is_dir"),
    *("realpath", "_joinrealpath", "resolve"),
)


def advance(serve: Callable[[], None], generators: list[random.Random]) -> None:
    """Returns at once. `serve`, which returns only in a fork, is called from as far in as is safe."""
    was_unwritten, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    scouted, passed = memoryview(mmap.mmap(-1, 8)).cast("Q"), itertools.count(1)
    is_scout = not (scout := os.fork())
    undrawn = _random_states(generators)

    def on_point(subject: object) -> None:
        if is_scout:
            is_watched = sys.getprofile() is _watch_calls
            if has_read_input() or _random_states(generators) != undrawn or not is_watched:
                _leave()
            scouted[0] = next(passed)
            if subject is TIME_IS_READ or _is_live(subject):
                _leave()
        elif next(passed) >= scouted[0]:
            sys.dont_write_bytecode = was_unwritten
            opening.serve_forks(serve)

    keep_streams()
    opening = Opening(_POINTS, on_point, _leave)
    if not is_scout:
        os.waitpid(scout, 0)
        return
    try:
        seccomp.allow_only_reading()
    except OSError:
        _leave()
    sys.setprofile(_watch_calls)


def _watch_calls(frame: Any, event: str, function: Any) -> None:
    if event != "c_call" or frame.f_code.co_filename.startswith(_IMPORT_SYSTEM):
        return
    if function.__module__ not in _WATCHED_MODULES or function.__name__.startswith(_ALIKE):
        return
    if not (function.__name__ in _LOOKS_AT_FILES and _asks_only_the_kind(frame)):
        _leave()


def _asks_only_the_kind(frame: Any) -> bool:
    while frame.f_back and frame.f_code.co_name in _LOOKS_AT_FILES:  # Those of pathlib.
        frame = frame.f_back
    code = frame.f_code
    is_known = code.co_name in _ASKS_THE_KIND and code.co_filename.startswith(_STANDARD_LIBRARY)
    return is_known and not any(map(_is_live, frame.f_locals.values()))


def _is_live(path: object) -> bool:
    return isinstance(path, (str, bytes, os.PathLike)) and os.fsdecode(path).startswith(_LIVE_FOLDERS)


def _random_states(generators: list[random.Random]) -> list[object]:
    states: list[object] = [random.getstate(), *map(random.Random.getstate, generators)]
    if numpy_random := sys.modules.get("numpy.random"):
        _, key, *rest = numpy_random.get_state()
        states += [bytes(key), rest]
    return states


def _leave() -> None:
    os._exit(0)
