"""The ports to which a recorded agent connects. A replay can reach none but those of its services."""

from __future__ import annotations

import re
import socket
import sys

from . import seccomp

_MOST = 100
_ADDRESS_BYTES = 110
_POSTGRES_SOCKET = re.compile(rb"/\.s\.PGSQL\.(\d{1,5})")
_MAPPED = bytes(10) + b"\xff\xff"


class Peers:
    def __init__(self) -> None:
        self.ports: set[tuple[int, bool]] = set()
        """Each with whether it is on this machine."""

    def note(self, connect: seccomp.Call) -> None:
        try:
            peer = peer_at(connect.memory(1, min(connect.arguments[2], _ADDRESS_BYTES)))
        except OSError:  # The call fails too, or the process hides its memory.
            return
        if peer and len(self.ports) < _MOST:
            self.ports.add(peer)


def peer_at(address: bytes) -> tuple[int, bool] | None:
    """Of a `struct sockaddr`. PostgreSQL names its Unix socket after its port."""
    family, port = int.from_bytes(address[:2], sys.byteorder), int.from_bytes(address[2:4], "big")
    if family == socket.AF_UNIX:
        named = _POSTGRES_SOCKET.search(address)
        return (int(named[1]), True) if named else None
    if family not in (socket.AF_INET, socket.AF_INET6):
        return None
    host = address[4:8] if family == socket.AF_INET else address[8:24].removeprefix(_MAPPED)
    return port, (len(host) == 4 and host[0] == 127) or int.from_bytes(host, "big") <= 1
