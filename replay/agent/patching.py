"""Replacing built-in functions and methods so that libraries cannot tell."""

from __future__ import annotations

import ctypes
import gc
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def like_builtin(original: Any, function: Callable[..., Any]) -> Any:
    """`function` gets the original first. Like a built-in, the result does not bind when kept on a class."""
    function.__name__, function.__qualname__ = original.__name__, original.__qualname__
    function.__module__, function.__doc__ = original.__module__, original.__doc__
    return types.MethodType(function, original)


def set_on_builtin_type(kind: type, name: str, value: object) -> None:
    """In place, since libraries compare types by identity and a subclass would not do."""
    gc.get_referents(kind.__dict__)[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
