"""Keeps a fork server's memory shared with its forks, since each page that a fork writes to is copied."""

from __future__ import annotations

import ctypes
import gc
import sys
import types

# In their usual 64-bit builds, an object begins with 32 bits that count its references.
_KNOWN_VERSIONS = ((3, 12), (3, 13), (3, 14))


def share_heap() -> None:
    """The objects that are there now will never be freed."""
    is_usual = sys.maxsize > 2**32 and sys.byteorder == "little" and not sys.abiflags
    if is_usual and sys.version_info[:2] in _KNOWN_VERSIONS:
        _make_immortal()
    gc.freeze()
    gc.collect()  # Only empties Python's lists of spare objects, which each fork would do as it ends.


def _make_immortal() -> None:
    """Merely to use an object writes to its count, unless that is the one which None has (PEP 683)."""
    objects = gc.get_objects()
    objects += [each.__code__ for each in objects if type(each) is types.FunctionType]
    memory = (ctypes.c_uint32 * (sys.maxsize >> 3)).from_address(0)
    for_ever = memory[id(None) // 4]
    for address in map(id, objects):
        memory[address // 4] = for_ever
