"""Linux: a network namespace with nothing in it but loopback."""

from __future__ import annotations

import ctypes
import os
import socket
import struct
import sys

_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_PR_SET_CHILD_SUBREAPER = 36
_SIOCSIFFLAGS = 0x8914
_UP_LOOPBACK_RUNNING = 0x49
_AF_NETLINK = 16


def adopt_orphans() -> bool:
    """Make this process the parent of every descendant that loses its own, where the system can."""
    if sys.platform != "linux":
        return False
    on, unused = ctypes.c_ulong(1), ctypes.c_ulong(0)
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, on, unused, unused, unused) == 0)


def enter() -> None:
    """Move this process, which must have one thread, into a new namespace.

    After an OSError the process may be half-way in, and is of no further use.
    """
    import fcntl

    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(_CLONE_NEWNET) != 0:
        uid, gid = os.geteuid(), os.getegid()
        if libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{uid} {uid} 1"),
            ("gid_map", f"{gid} {gid} 1"),
        ):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _UP_LOOPBACK_RUNNING))


def route_everything_to_loopback() -> None:
    """`ip route add local default dev lo`: a connection to any address is refused here, where it shows."""
    new_route, request_and_create, local_table, boot, host_scope, local_route, interface = (
        24,
        0x401,
        255,
        3,
        254,
        2,
        4,
    )
    with socket.socket(_AF_NETLINK, socket.SOCK_RAW) as kernel:
        for family in (socket.AF_INET, socket.AF_INET6):
            route = struct.pack("8BI", family, 0, 0, 0, local_table, boot, host_scope, local_route, 0)
            route += struct.pack("HHI", 8, interface, socket.if_nametoindex("lo"))
            kernel.send(struct.pack("IHHII", 16 + len(route), new_route, request_and_create, 0, 0) + route)
