"""What the kernel itself enforces on a fenced process, and on all that it starts."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import glob
import os
import struct
from collections.abc import Iterable

from ..namespace import call, keep_capabilities
from ..syscalls import ALLOW, FAIL, IF_ABOVE, IF_EQUAL, LOAD, NUMBERS, RETURN, TRACE, X86_64

_OLDEST_LANDLOCK = 2  # The first refuses every rename from one folder to another.
_WRITE_FILE, _MAKE_AND_REMOVE, _MAKE_DEVICES, _TRUNCATE = 0x2, 0x3FF0, 0x840, 0x4000
_ABSTRACT_SOCKETS_AND_SIGNALS = 3
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "dri", "kfd", "dxg", "nvidia*")
_FOR_FILES = (0, 1, 3, 4)
_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER = 38, 22, 2
_NEWEST = NUMBERS["fchmodat2"]
"""A later call may name a file in a way that the fence does not know."""
_Step = tuple[int, int, int, int]

# These go round the tracer, or reach what all programs share. They fail as on a kernel without them.
_MISSING = (
    *("io_uring_setup", "openat2", "getdents", "name_to_handle_at"),
    *("chroot", "mount", "open_tree", "fsopen", "setns", "add_key", "request_key", "keyctl"),
    *("shmget", "shmat", "shmctl", "semget", "semop", "semctl", "semtimedop"),
    *("msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink"),
)
# These change a file that is open only for reading: its flags, attributes, version, verity and encryption.
_CHANGING_REQUESTS = (0x40086602, 0x401C5820, 0x40087602, 0x40806685, 0x800C6613)
_SET_DUMPABLE, _IPV6, _V6_ONLY = 4, 41, 26


def check() -> None:
    """Raises OSError, with the reason, on a system that can have no fence."""
    if os.uname().machine != "x86_64" or struct.calcsize("P") != 8:
        raise OSError(errno.ENOSYS, "it needs an x86-64 processor")
    if _landlock_version() < _OLDEST_LANDLOCK:
        raise OSError(errno.ENOSYS, "it needs the Landlock of Linux 5.19 or later")


def enter(writable: Iterable[str], traced: Iterable[str]) -> None:
    """There is no way back. Without a tracer, each of the `traced` calls fails."""
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _allow_writes_only_in(writable)
    keep_capabilities(_FOR_FILES)
    steps = _filter(traced)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    call("prctl", _SET_SECCOMP, _FILTER, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)


def _landlock_version() -> int:
    with contextlib.suppress(OSError):
        return call("syscall", NUMBERS["landlock_create_ruleset"], None, 0, 1)
    return 0


def _allow_writes_only_in(folders: Iterable[str]) -> None:
    # The tracer guards truncation, sockets and signals too, so an older kernel loses nothing.
    version = _landlock_version()
    writes = _WRITE_FILE | _MAKE_AND_REMOVE | (_TRUNCATE if version >= 3 else 0)
    handled = struct.pack("QQQ", writes, 0, _ABSTRACT_SOCKETS_AND_SIGNALS if version >= 6 else 0)
    ruleset = call("syscall", NUMBERS["landlock_create_ruleset"], handled, len(handled), 0)
    rights = {path: _WRITE_FILE for name in _DEVICES for path in glob.glob(f"/dev/{name}")}
    rights.update(dict.fromkeys(folders, writes & ~_MAKE_DEVICES))
    for path, allowed in rights.items():
        place = os.open(path, os.O_PATH)
        call("syscall", NUMBERS["landlock_add_rule"], ruleset, 1, struct.pack("=Qi", allowed, place), 0)
        os.close(place)
    call("syscall", NUMBERS["landlock_restrict_self"], ruleset, 0)
    os.close(ruleset)


def _filter(traced: Iterable[str]) -> list[_Step]:
    missing = (RETURN, 0, 0, FAIL | errno.ENOSYS)
    steps = [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, X86_64), missing]
    steps += [(LOAD, 0, 0, 0), (IF_ABOVE, 0, 1, _NEWEST), missing]
    for name in _MISSING:
        steps += [(IF_EQUAL, 0, 1, NUMBERS[name]), missing]
    for name in traced:
        steps += [(IF_EQUAL, 0, 1, NUMBERS[name]), (RETURN, 0, 0, TRACE)]
    for request in _CHANGING_REQUESTS:
        steps += _answer("ioctl", {1: request}, errno.EOPNOTSUPP)
    # The first would lock the tracer out. The second would keep a server from the run's own IPv4 address.
    steps += _answer("prctl", {0: _SET_DUMPABLE}, 0)
    steps += _answer("setsockopt", {1: _IPV6, 2: _V6_ONLY}, 0)
    return [*steps, (RETURN, 0, 0, ALLOW)]


def _answer(name: str, arguments: dict[int, int], error: int) -> list[_Step]:
    """With these arguments, the call does nothing."""
    steps = [(RETURN, 0, 0, FAIL | error)]
    for offset, value in (*((16 + 8 * at, value) for at, value in arguments.items()), (0, NUMBERS[name])):
        steps = [(LOAD, 0, 0, offset), (IF_EQUAL, 0, len(steps), value), *steps]
    return steps
