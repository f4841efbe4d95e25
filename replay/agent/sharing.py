"""Keeps a process's memory shared with its forks, since each page that a fork writes to is copied."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import mmap
import sys
import types

from .namespace import call

# In their usual 64-bit builds, an object begins with 32 bits that count its references.
_KNOWN_VERSIONS = ((3, 12), (3, 13), (3, 14))
_HUGE_PAGE, _MADV_COLLAPSE = 2 * 1024 * 1024, 25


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


def gather_pages() -> None:
    """Linux shares a huge page with a fork, and takes it back, sooner than as many small ones."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for row in [line.split() for line in maps]:
            if row[1] == b"rw-p" and row[5:] in ([], [b"[heap]"]):
                start, end = (int(each, 16) for each in row[0].split(b"-"))
                for page in range(start + -start % _HUGE_PAGE, end - _HUGE_PAGE + 1, _HUGE_PAGE):
                    _gather(page)


def _gather(page: int) -> None:
    with contextlib.suppress(OSError):  # It takes Linux 6.1, and a huge page to spare.
        call("madvise", page, _HUGE_PAGE, _MADV_COLLAPSE)
        # A change to one part has it mapped in small parts again, which each fork would do as it writes.
        for advice in (mmap.MADV_DONTDUMP, mmap.MADV_DODUMP):
            call("madvise", page, mmap.PAGESIZE, advice)
