"""Linux: the memory that a fork shares with files and other processes. A write to it needs no descriptor."""

import ctypes
import mmap
import os
import sys
from contextlib import suppress
from typing import NamedTuple

from replay.runner.inprocess.descriptors import file_in_memory

_FIXED = 0x10
_PROTECTIONS = {"r": mmap.PROT_READ, "w": mmap.PROT_WRITE, "x": 4} if sys.platform == "linux" else {}


class _Mapping(NamedTuple):
    start: int
    size: int
    rights: str
    offset: int
    path: str


def unshare_memory() -> None:
    """In a run's world: each shared mapping then shows the world's file of that name, or else a copy."""
    for mapping in _shared() if sys.platform == "linux" else ():
        fd = _file_in_world(mapping)
        if fd is not None:
            _map(mapping, fd, mapping.offset)
        elif "w" in mapping.rights:
            _map(mapping, _copy_of(mapping), 0)


def _shared() -> list[_Mapping]:
    with open("/proc/self/maps", "rb") as table:
        rows = [line.rstrip(b"\n").split(None, 5) for line in table]
    found = []
    for span, rights, offset, _, _, *name in rows:
        if rights.endswith(b"s"):
            start, end = (int(each, 16) for each in span.split(b"-"))
            path = os.fsdecode(b"".join(name).replace(b"\\012", b"\n"))
            found.append(_Mapping(start, end - start, rights.decode(), int(offset, 16), path))
    return found


def _file_in_world(mapping: _Mapping) -> int | None:
    with suppress(OSError):
        if mapping.path.startswith("/") and os.path.isfile(mapping.path):
            return os.open(mapping.path, os.O_RDWR if "w" in mapping.rights else os.O_RDONLY)
    return None


def _copy_of(mapping: _Mapping) -> int:
    fd = file_in_memory()
    os.ftruncate(fd, mapping.size)
    rest = memoryview((ctypes.c_char * mapping.size).from_address(mapping.start))
    # The kernel reads it, and so a page past the file's end is an error and not a signal.
    with suppress(OSError):
        while rest:
            rest = rest[os.write(fd, rest) :]
    return fd


def _map(mapping: _Mapping, fd: int, offset: int) -> None:
    protection = sum(_PROTECTIONS.get(right, 0) for right in mapping.rights)
    function = ctypes.CDLL(None, use_errno=True).mmap
    function.restype = ctypes.c_size_t
    words = (mapping.start, mapping.size, protection, mmap.MAP_SHARED | _FIXED, fd, offset)
    if function(*map(ctypes.c_long, words)) != mapping.start:
        raise OSError(ctypes.get_errno(), f"the shared memory of {mapping.path} cannot be replaced")
    os.close(fd)
