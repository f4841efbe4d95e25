"""Writes a faulted response straight to the client.

mitmproxy sends only well-formed responses, and cannot pause within one, so these go around it.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from mitmproxy import connection, ctx, http, tls
from OpenSSL import SSL

from replay.traffic.http import Chunk, Ending, Response
from replay.traffic.wire.http1 import transmission

_POLL_SECONDS = 0.05
_RECORD_BYTES = 65536


class Clients:
    """Also an addon, so as to learn each client's TLS session."""

    def __init__(self) -> None:
        self._sessions: dict[str, list[tls.TlsData]] = {}

    def tls_start_client(self, data: tls.TlsData) -> None:
        self._sessions.setdefault(data.conn.id, []).append(data)

    def client_disconnected(self, client: connection.Client) -> None:
        self._sessions.pop(client.id, None)

    async def send(
        self, flow: http.HTTPFlow, response: Response, holds: Callable[[], bool]
    ) -> Response | None:
        """Gives what the client got, or None if the fault ended before anything was sent.

        Once `holds` is false, waits are skipped and a stall becomes a closed connection.
        """
        request, client = flow.request, flow.client_conn
        closing = replace(response, headers=response.headers.with_value("connection", "close"))
        sending = transmission(
            closing, request.method, request.headers.get("accept-encoding", ""), not request.is_http10
        )
        has_begun = False
        for delay, data in sending.writes:
            await wait(client, delay, holds)
            if not client.connected:
                return _unheard(response) if has_begun else Response(0, ending=Ending.STALL)
            if not has_begun and not holds():
                return None
            self._write(client, data)
            has_begun = has_begun or bool(data)
        if sending.ending is Ending.STALL:
            await wait(client, float("inf"), holds)
            if client.connected and not has_begun:
                return None
        return response

    def _write(self, client: connection.Client, data: bytes) -> None:
        # A client that reaches its proxy over TLS has one session inside another.
        for session in reversed(self._sessions.get(client.id, [])):
            data = _encrypted(session.ssl_conn, data) if session.ssl_conn and data else b""
        proxy = ctx.master.addons.get("proxyserver")  # type: ignore[no-untyped-call]
        writer = proxy.connections[client.id].transports[client].writer
        if data and not writer.is_closing():
            writer.write(data)


async def wait(client: connection.Client, seconds: float, holds: Callable[[], bool]) -> None:
    """Less long if the client leaves or the fault ends."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and client.connected and holds():
        await asyncio.sleep(min(left, _POLL_SECONDS))


def _unheard(response: Response) -> Response:
    """The client left during a wait. It is known to have got what came before the first."""
    chunks: list[Chunk] = []
    for chunk in response.chunks:
        if chunk.delay:
            break
        chunks.append(chunk)
    return replace(response, chunks=tuple(chunks), ending=Ending.STALL)


def _encrypted(session: SSL.Connection, data: bytes) -> bytes:
    records = []
    with contextlib.suppress(SSL.Error):
        session.sendall(data)
        while True:
            records.append(session.bio_read(_RECORD_BYTES))
    return b"".join(records)
