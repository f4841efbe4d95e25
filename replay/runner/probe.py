"""A stand-in for the proxy that notes what reaches it and answers every request with an error."""

import re
import select
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from replay.errors import ReplayError

_MAX_HEAD_BYTES = 64 * 1024
_MAX_HOSTS = 100
_MAX_OPEN_CONNECTIONS = 256
_PATIENCE = 5.0
_TLS_HANDSHAKE = b"\x16"
_ALPN_EXTENSION = 16
_BODY = b'{"error": {"type": "replay_doctor", "message": "Caught by replay doctor, and not passed on."}}'
# No SDK retries a 400.
_ERROR = (
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\nConnection: close\r\n"
    b"Content-Length: %d\r\n\r\n%b" % (len(_BODY), _BODY)
)


@dataclass
class Seen:
    """Hosts, by what became of a connection to them. Paths are not kept, since they may hold secrets."""

    requested: set[str] = field(default_factory=set)
    rejected_ca: set[str] = field(default_factory=set)
    hung_up: set[str] = field(default_factory=set)
    """Began TLS and left without a request, which is how some clients reject a certificate."""
    http2_only: set[str] = field(default_factory=set)
    not_http: set[str] = field(default_factory=set)


@contextmanager
def probing(listener: socket.socket, server_context: Callable[[str], ssl.SSLContext]) -> Iterator[Seen]:
    """Serve in the background. The result is complete once the block has ended."""
    seen = Seen()
    done, finish = socket.socketpair()
    issuing = threading.Lock()

    def context_for(host: str) -> ssl.SSLContext:
        with issuing:
            return server_context(host)

    def accept() -> None:
        answering: list[threading.Thread] = []
        while listener in select.select([listener, done], [], [])[0]:
            with suppress(ConnectionError):
                thread = threading.Thread(target=_answer, args=(listener.accept()[0], context_for, seen))
                thread.start()
                answering = [each for each in (*answering, thread) if each.is_alive()]
            if len(answering) >= _MAX_OPEN_CONNECTIONS:
                answering[0].join()
        for thread in answering:
            thread.join()

    acceptor = threading.Thread(target=accept)
    acceptor.start()
    with done:
        try:
            yield seen
        finally:
            finish.close()
            acceptor.join()


def _answer(client: socket.socket, context_for: Callable[[str], ssl.SSLContext], seen: Seen) -> None:
    with client, suppress(OSError, ValueError, ReplayError):
        client.settimeout(_PATIENCE)
        head = _head(client)
        connect = re.match(rb"CONNECT (\S+) ", head)
        if not connect:
            target = re.match(rb"\S+ (\w+://\S+)", head)
            host = urlsplit(target[1].decode()).netloc.rpartition("@")[2] if target else "Replay's own port"
            _refuse(client, head, host, seen)
            return
        host = connect[1].decode()
        client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        first = client.recv(_MAX_HEAD_BYTES, socket.MSG_PEEK)
        protocols = offered_protocols(first)
        if not first.startswith(_TLS_HANDSHAKE):
            _refuse(client, _head(client), host, seen)
        elif b"h2" in protocols and b"http/1.1" not in protocols:
            _note(seen.http2_only, host)
        else:
            _answer_securely(client, context_for(host.rpartition(":")[0]), host, seen)


def _answer_securely(client: socket.socket, context: ssl.SSLContext, host: str, seen: Seen) -> None:
    try:
        with context.wrap_socket(client, server_side=True) as secure:
            if head := _head(secure):
                with suppress(OSError):
                    _refuse(secure, head, host, seen)
                return
    except OSError as error:
        if re.search("UNKNOWN_CA|CERTIFICATE", str(getattr(error, "reason", ""))):
            _note(seen.rejected_ca, host)
            return
    _note(seen.hung_up, host)


def _refuse(client: socket.socket, head: bytes, host: str, seen: Seen) -> None:
    if head.startswith(b"PRI * HTTP/2"):
        _note(seen.http2_only, host)
    elif re.match(rb"\S+ \S+ HTTP/1", head):
        _note(seen.requested, host)
        client.sendall(_ERROR)
        # Closing on an unread body would reset the connection, and the SDK would retry.
        while client.recv(_MAX_HEAD_BYTES):
            pass
    elif head:
        _note(seen.not_http, host)


def _note(hosts: set[str], host: str) -> None:
    if len(hosts) < _MAX_HOSTS:
        hosts.add(host)


def _head(client: socket.socket) -> bytes:
    head = b""
    while b"\r\n\r\n" not in head and len(head) < _MAX_HEAD_BYTES and re.match(rb"[A-Z]*( |$)", head):
        piece = client.recv(_MAX_HEAD_BYTES)
        if not piece:
            break
        head += piece
    return head


def offered_protocols(hello: bytes) -> list[bytes]:
    """The ALPN names in a TLS ClientHello record; none if it is something else."""

    def split(data: bytes, width: int) -> tuple[bytes, bytes]:
        end = width + int.from_bytes(data[:width])
        return data[width:end], data[end:]

    rest = hello[43:] if hello.startswith(_TLS_HANDSHAKE) else b""
    for width in (1, 2, 1):  # Session id, cipher suites, compression methods.
        rest = split(rest, width)[1]
    extensions = split(rest, 2)[0]
    protocols = []
    while extensions:
        kind = int.from_bytes(extensions[:2])
        value, extensions = split(extensions[2:], 2)
        names = value[2:] if kind == _ALPN_EXTENSION else b""
        while names:
            name, names = split(names, 1)
            protocols.append(name)
    return protocols
