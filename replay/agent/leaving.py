"""Ends a forked run as the interpreter would, but without taking every library apart first."""

from __future__ import annotations

import _io
import atexit
import contextlib
import ctypes
import gc
import itertools
import os
import sys
import types

from .patching import like_builtin, set_on_builtin_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_finalize_once = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_CallFinalizer", ctypes.pythonapi))


class Exit:
    """Make it before any library is loaded: it must be the last thing to run at exit."""

    def __init__(self) -> None:
        self._kept: frozenset[str] = frozenset()
        self._status: int | None = None
        self._libc = ctypes.CDLL(None)
        if not atexit._ncallbacks():
            atexit.register(self._leave)
            self._watch_status()

    def keep_loaded_modules(self) -> None:
        """Those loaded so far are never taken apart."""
        self._kept = frozenset(sys.modules)
        sys.modules[__name__] = sys.modules.pop(__name__)  # Last, to mark where a run's own begin.

    def _watch_status(self) -> None:
        stored = vars(SystemExit)["code"]

        def code(error: SystemExit) -> Any:
            value = stored.__get__(error)
            # With no Python code above us, it is the interpreter that asks, in order to exit.
            if sys._getframe().f_back is None:
                self._status = value & 0xFF if isinstance(value, int) else int(value is not None)
            return value

        def exit_(_: Any, status: Any = None) -> None:
            raise SystemExit(*(() if status is None else status if type(status) is tuple else (status,)))

        set_on_builtin_type(SystemExit, "code", property(code, stored.__set__))
        if sys.version_info < (3, 12):  # Before then, `sys.exit` need not make an exception object.
            sys.exit = like_builtin(sys.exit, exit_)

    def _known_status(self) -> int | None:
        if self._status is not None:
            return self._status
        if (error := getattr(sys, "last_value", None)) is None:
            has_run = not isinstance(getattr(sys.modules["__main__"], "__loader__", None), type)
            return 0 if has_run else None
        ended_it = error.__traceback__ and error.__traceback__.tb_frame.f_back is None
        return 1 if ended_it and not isinstance(error, KeyboardInterrupt) else None

    def _leave(self) -> None:
        status = self._known_status()
        if status is None:
            return  # The interpreter knows, and takes the long way.
        for name in ("last_exc", "last_type", "last_value", "last_traceback"):
            setattr(sys, name, None)
        # Merely touching the names of all the others would copy hundreds of shared pages.
        later = set(itertools.takewhile(__name__.__ne__, reversed(sys.modules)))
        _release({"__main__", *(later - self._kept)})
        # A library that is not taken apart may keep alive a file that the agent never closed.
        writers = (_io.BufferedWriter, _io.BufferedRandom, _io.TextIOWrapper)
        files = [each for each in gc.get_objects() if issubclass(type(each), writers)]
        for file in (*files, sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                file.flush()  # type: ignore[union-attr]
        self._libc.fflush(None)
        os._exit(status)


def _release(names: set[str]) -> None:
    """Let the objects of this run's own modules be finalized."""
    for name in names:
        sys.modules.pop(name, None)
    gc.collect()
    left = gc.get_objects()
    if len(sys._current_frames()) > 1:
        # A daemon thread may still be using what is left.
        _finalize(_own_and_unused(left, names))
        return
    _finalize(left)
    functions = (each for each in left if type(each) is types.FunctionType)
    held = {id(each.__globals__): each.__globals__ for each in functions}
    scopes = [scope for scope in held.values() if scope.get("__name__") in names]
    del left
    for scope in scopes:
        # Plain objects only, so that their finalizers still find the functions and modules that they use.
        for name, value in list(scope.items()):
            if not (name.startswith("__") or callable(value) or type(value) is types.ModuleType):
                scope[name] = None
    if scopes:
        gc.collect()


def _finalize(objects: list[Any]) -> None:
    """A library that is not taken apart keeps alive what the run gave it, such as a handler of its logs."""
    # Plain files stay open, since a finalizer may write to them.
    kinds = {
        kind for kind in set(map(type, objects)) if hasattr(kind, "__del__") and kind.__module__ != "_io"
    }
    for each in [each for each in objects if type(each) in kinds]:
        _finalize_once(each)


def _own_and_unused(objects: list[Any], names: set[str]) -> list[Any]:
    """Those with a finalizer from one of these modules, that no thread has in a variable."""
    used: set[int] = set()
    frames: list[Any] = list(sys._current_frames().values())
    for frame in frames:
        used.update(map(id, frame.f_locals.values()))
        frames += filter(None, [frame.f_back])
    finalizers = {kind: getattr(kind, "__del__", None) for kind in set(map(type, objects))}
    kinds = {kind for kind, finalizer in finalizers.items() if getattr(finalizer, "__module__", "") in names}
    return [each for each in objects if type(each) in kinds and id(each) not in used]
