"""A stand-in for the proxy that notes what reaches it and answers every request with an error."""

import re
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from mitmproxy.proxy.layers.tls import parse_client_hello

from replay.runner.proxy.server.connection import Opening, Peer, Services, serving
from replay.traffic.http import Request, Response

_MAX_HOSTS = 100
_OWN_PORT = "Replay's own port"
# No SDK retries a 400.
_ERROR = Response.of_json(
    400, {"error": {"type": "replay_doctor", "message": "Caught by replay doctor, and not passed on."}}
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


@asynccontextmanager
async def probing(
    listener: socket.socket, server_context: Callable[[str], ssl.SSLContext]
) -> AsyncIterator[Seen]:
    """The result is complete once the block has ended."""
    seen = Seen()

    def refuse(request: Request, peer: Peer) -> Response:
        # HTTP/2 opens with what reads as a request of this method.
        hosts = seen.http2_only if request.method == "PRI" else seen.requested
        _note(hosts, peer.tunnel or request.address.netloc.rpartition("@")[2] or _OWN_PORT)
        return _ERROR

    def unanswered(opening: Opening) -> None:
        host, protocols = opening.tunnel or _OWN_PORT, offered_protocols(opening.raw)
        if b"h2" in protocols and b"http/1.1" not in protocols:
            _note(seen.http2_only, host)
        elif opening.plain:
            _note(seen.not_http, host)
        elif re.search("UNKNOWN_CA|CERTIFICATE", opening.tls_error):
            _note(seen.rejected_ca, host)
        elif opening.raw:
            _note(seen.hung_up, host)

    async with serving(listener, Services(refuse, server_context, unanswered=unanswered), lambda: None):
        yield seen


def _note(hosts: set[str], host: str) -> None:
    if len(hosts) < _MAX_HOSTS:
        hosts.add(host)


def offered_protocols(hello: bytes) -> list[bytes]:
    """The ALPN names in a TLS ClientHello record; none if it is something else."""
    try:
        parsed = parse_client_hello(hello)
    except ValueError:
        return []
    return parsed.alpn_protocols if parsed else []
