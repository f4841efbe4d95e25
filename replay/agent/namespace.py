"""Linux: namespaces of our own, with nothing in the network but loopback, and few privileges."""

from __future__ import annotations

import contextlib
import ctypes
import os
import socket
import struct
import sys

MOUNTS = 0x00020000
PROCESSES = 0x20000000
_IPC = 0x08000000
_USERS = 0x10000000
_NETWORK = 0x40000000
_PR_SET_PDEATHSIG, _SIGKILL = 1, 9
_PR_CAPBSET_DROP = 24
_PR_SET_SECUREBITS, _NO_SETUID_FIXUP = 28, 4
_PR_SET_CHILD_SUBREAPER = 36
_PR_CAP_AMBIENT, _RAISE = 47, 2
_SIOCSIFFLAGS = 0x8914
_UP_LOOPBACK_RUNNING = 0x49
_AF_NETLINK = 16
_LANDLOCK_CREATE_RULESET, _LANDLOCK_RESTRICT_SELF, _SIGNAL_SCOPE = 444, 446, 2

_CAPABILITIES_V3 = 0x20080522
# What root needs for its files, users and processes. With none of it can a mount be undone or a disk opened.
_ROOT_KEEPS = (0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 31)
_TO_ENTER_A_WORLD = (18, 21)
_DAC_OVERRIDE = 1

_libc = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else None
# Made here once, since every fork needs them.
_Header, _Sets = ctypes.c_uint32 * 2, ctypes.c_uint32 * 6
for _name in ("setns", "unshare", "capget", "capset"):
    hasattr(_libc, _name)


def call(name: str, *arguments: object) -> int:
    """A function of the C library that Python 3.9 lacks."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def adopt_orphans() -> bool:
    """Make this process the parent of every descendant that loses its own, where the system can."""
    if sys.platform != "linux":
        return False
    with contextlib.suppress(OSError):
        return call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    return False


def die_with_parent() -> None:
    call("prctl", _PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)


def enter() -> None:
    """Move this process, which must have one thread, into new namespaces for mounts and the network.

    After an OSError the process may be half-way in, and is of no further use.
    """
    import fcntl

    try:
        call("unshare", MOUNTS | _NETWORK)
    except OSError:
        enter_users(os.geteuid(), os.getegid())
        call("unshare", MOUNTS | _NETWORK)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _UP_LOOPBACK_RUNNING))


def enter_users(uid: int, gid: int) -> None:
    """A new user namespace, in which this process has these ids."""
    maps = {"setgroups": "deny", "uid_map": f"{uid} {os.geteuid()} 1", "gid_map": f"{gid} {os.getegid()} 1"}
    call("unshare", _USERS)
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())


def change_user_with_roots_files(uid: int) -> None:
    """For root. Even after an exec, no file's mode keeps the process out."""
    call("prctl", _PR_SET_SECUREBITS, _NO_SETUID_FIXUP, 0, 0, 0)
    os.setuid(uid)
    _set_capabilities(_bits((_DAC_OVERRIDE,)), inheritable=_bits((_DAC_OVERRIDE,)))
    call("prctl", _PR_CAP_AMBIENT, _RAISE, _DAC_OVERRIDE, 0, 0)


def limit_privileges() -> None:
    """For a supervisor: even after an exec it has what its agents get, and the right to enter a world."""
    if os.getpid() != 1:
        _shut_out_other_processes()
    held = _held_capabilities()
    _set_capabilities(held, inheritable=_bits(_TO_ENTER_A_WORLD))
    for capability in _TO_ENTER_A_WORLD:
        call("prctl", _PR_CAP_AMBIENT, _RAISE, capability, 0, 0)
    for capability in set(range(64)).difference(_ROOT_KEEPS):
        with contextlib.suppress(OSError):  # This kernel has fewer.
            call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)


def enter_world(world: int) -> None:
    """For an agent: there is no way back. Its working folder is then the root."""
    if os.getppid() != 1:
        _shut_out_other_processes()
    call("setns", world, MOUNTS)
    os.close(world)
    separate_shared_memory()
    keep_an_agents_capabilities()


def separate_shared_memory() -> None:
    with contextlib.suppress(OSError):  # A kernel without System V IPC has none to share.
        call("unshare", _IPC)


def keep_an_agents_capabilities() -> None:
    keep_capabilities(_ROOT_KEEPS if os.geteuid() == 0 else ())


def keep_capabilities(kept: tuple[int, ...]) -> None:
    _set_capabilities(_held_capabilities() & _bits(kept), inheritable=0)


def _shut_out_other_processes() -> None:
    """Where the process namespace is shared: no signal to them, and no way through their `/proc/PID/root`."""
    with contextlib.suppress(OSError):  # It takes Linux 6.12.
        ruleset = call("syscall", _LANDLOCK_CREATE_RULESET, struct.pack("QQQ", 0, 0, _SIGNAL_SCOPE), 24, 0)
        try:
            call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
        finally:
            os.close(ruleset)


def _bits(capabilities: tuple[int, ...]) -> int:
    return sum(1 << each for each in capabilities)


def _held_capabilities() -> int:
    sets = _Sets()
    call("capget", _Header(_CAPABILITIES_V3, 0), sets)
    return int(sets[1] | sets[4] << 32)


def _set_capabilities(held: int, inheritable: int) -> None:
    halves = [(bits >> shift) & 0xFFFFFFFF for shift in (0, 32) for bits in (held, held, inheritable)]
    call("capset", _Header(_CAPABILITIES_V3, 0), _Sets(*halves))


def route_everything_to_loopback() -> None:
    """`ip route add local default dev lo`: a connection to any address is refused here, where it shows."""
    new_route, request_and_create, interface = 24, 0x401, 4
    local_table, boot, host_scope, local_route = 255, 3, 254, 2
    with socket.socket(_AF_NETLINK, socket.SOCK_RAW) as kernel:
        for family in (socket.AF_INET, socket.AF_INET6):
            route = struct.pack("8BI", family, 0, 0, 0, local_table, boot, host_scope, local_route, 0)
            route += struct.pack("HHI", 8, interface, socket.if_nametoindex("lo"))
            kernel.send(struct.pack("IHHII", 16 + len(route), new_route, request_and_create, 0, 0) + route)
