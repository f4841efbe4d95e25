"""One request to a service, whose response can be read while it arrives."""

import asyncio
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from urllib.parse import quote

import h11

from replay.traffic.exchange import Exchange
from replay.traffic.http import TRANSFER_HEADERS, Chunk, Ending, Headers, Request, Response
from replay.traffic.limits import MAX_BODY_BYTES
from replay.traffic.wire.compression import BodyTooLarge
from replay.traffic.wire.http1 import sendable
from replay.traffic.wire.transfer import plain_response

_READ_BYTES = 64 * 1024
_MOST_HEAD_BYTES = 256 * 1024
_MOST_CHUNKS = 1_000_000
_WITHOUT_BODY = ("GET", "HEAD", "OPTIONS", "DELETE")
_UNSENT_HEADERS = (*TRANSFER_HEADERS, "expect", "accept-encoding", "upgrade")


class Sending:
    """Owns the connection. None stands for one that was refused."""

    def __init__(
        self,
        connection: socket.socket | None,
        request: Request,
        now: Callable[[], float],
        sent: Request | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """For a service on another machine, `sent` is the request as it goes there, and `tls` verifies it."""
        self._sent, self._tls = sent or request, tls
        self._request, self._now, self._started = request, now, now()
        self._head, self._ending = Response(0), Ending.STALL
        self._chunks: list[Chunk] = []
        self.done = asyncio.create_task(self._send(connection))
        """Cancel it to hang up."""
        if connection:
            self.done.add_done_callback(lambda _: connection.close())

    def exchange(self) -> Exchange:
        """As far as it has come."""
        response = replace(self._head, chunks=tuple(self._chunks), ending=self._ending)
        with suppress(BodyTooLarge):
            response = plain_response(response, self._request.method)
        return Exchange(self._request, response, self._started)

    async def _send(self, connection: socket.socket | None) -> None:
        with suppress(OSError, h11.ProtocolError):
            if connection:
                # Ended by a reset, it leaves nothing behind that would keep the next run from the port.
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                tls = (self._tls or _unverified()) if self._sent.address.scheme == "https" else None
                name = self._sent.address.hostname if tls else None
                reader, writer = await asyncio.open_connection(sock=connection, ssl=tls, server_hostname=name)
                try:
                    await self._converse(reader, writer)
                    self._ending = Ending.COMPLETE
                    return
                finally:
                    writer.transport.abort()
                    await asyncio.sleep(0)  # Lets the transport give up its socket.
        self._ending = Ending.RESET

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        parser, size = h11.Connection(h11.CLIENT, _MOST_HEAD_BYTES), 0
        parts = _head_of(self._sent), h11.Data(self._sent.body), h11.EndOfMessage()
        writer.write(b"".join(parser.send(part) or b"" for part in parts))
        while not isinstance(event := parser.next_event(), h11.EndOfMessage):
            at = self._now() - self._started
            if isinstance(event, h11.Response):
                fields = ((n.decode("latin-1"), v.decode("latin-1")) for n, v in event.headers.raw_items())
                self._head = Response(event.status_code, Headers.of(fields), at=at)
            elif isinstance(event, h11.Data):
                size += len(event.data)
                if size > MAX_BODY_BYTES or len(self._chunks) >= _MOST_CHUNKS:
                    await asyncio.Event().wait()  # It has no end, so the run's time limit ends it.
                self._chunks.append(Chunk(bytes(event.data), at))
            elif event is h11.NEED_DATA:
                parser.receive_data(await reader.read(_READ_BYTES))


def _head_of(request: Request) -> h11.Request:
    address = request.address
    fields = sendable(request.headers.without(*_UNSENT_HEADERS))
    fields += [("Host", address.netloc)] * (not request.headers.get("host"))
    if request.body or request.method not in _WITHOUT_BODY:
        fields.append(("Content-Length", str(len(request.body))))
    target = quote(
        request.path + "?" * bool(address.query) + address.query, "%/?&=+:,;@!$'()*[]~", errors="replace"
    )
    encoded = [(name.encode(), value.encode("utf-8", "replace")) for name, value in fields]
    return h11.Request(method=request.method.encode("utf-8", "replace"), target=target, headers=encoded)


@cache
def _unverified() -> ssl.SSLContext:
    """The other end is the process that Replay has just started."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
