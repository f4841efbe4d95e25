"""Connections that were open before a function is called, and so do not lead to Replay."""

import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

from replay.runner.inprocess.descriptors import borrowed_socket, open_descriptors, peer_of
from replay.runner.inprocess.objects import instances

_CLIENTS = (
    "http.client:HTTPConnection",
    "aiohttp.connector:TCPConnector",
    *(
        f"{package}:{manner}HTTP{version}Connection"
        for package in ("httpcore", "httpcore2")
        for manner in ("", "Async")
        for version in ("11", "2")
    ),
)
_TCP_INFO = 11
_BYTES_ACKNOWLEDGED = struct.Struct("120xQ")


def drop_idle_connections() -> None:
    """Each HTTP client then connects anew by the host's name, which a socket no longer knows.

    Other connections are left alone: a recorded `@replay.tool` may need its database.
    """
    for client in instances(*_CLIENTS):
        # These are the libraries' private parts. Where one has changed, its connection counts as any other.
        with suppress(AttributeError, RuntimeError):
            if isinstance(client, HTTPConnection):
                if client.sock and vars(client).get("_HTTPConnection__state") == "Idle":
                    client.sock.close()
                    client.sock = None
            elif hasattr(client, "_conns"):
                idle = [protocol for pool in client._conns.values() for protocol, _ in pool]
                client._conns.clear()
                for protocol in idle:
                    client._loop.call_soon_threadsafe(protocol.close)
                client.clear_dns_cache()
            elif client.is_idle():
                client._expire_at = 0.0


@contextmanager
def noting_use() -> Iterator[list[str]]:
    """After the block, the list has the peers to which an older connection has sent anything. Linux only."""
    used: list[str] = []
    before = _bytes_sent()
    yield used
    used += sorted({key[1] for key, size in _bytes_sent().items() if size > before.get(key, size)})


def _bytes_sent() -> dict[tuple[int, str], int]:
    """For each TCP connection that this process made, and did not accept, by its inode and peer."""
    rows, listening = [], set()
    for fd in open_descriptors() if sys.platform == "linux" else ():
        with suppress(OSError, struct.error), borrowed_socket(fd) as sock:
            info = sock.getsockopt(socket.IPPROTO_TCP, _TCP_INFO, _BYTES_ACKNOWLEDGED.size)
            if peer := peer_of(sock):
                size = _BYTES_ACKNOWLEDGED.unpack(info)[0]
                rows.append((sock.getsockname()[1], (os.fstat(fd).st_ino, peer), size))
            else:
                listening.add(sock.getsockname()[1])
    return {key: size for port, key, size in rows if port not in listening}
