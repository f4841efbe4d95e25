"""Serves client connections: CONNECT, proxy and base-URL requests alike."""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import cast

import h11

from replay.runner.proxy.server.channels import Answer, Streaming, WebSocket
from replay.runner.proxy.server.heads import LARGEST_ORDINARY_HEAD, Head, head_of, ordinary_head
from replay.runner.proxy.server.socket_calls import SocketCalls
from replay.runner.proxy.server.tls import HANDSHAKE, Tls
from replay.runner.proxy.server.turns import Turns
from replay.runner.proxy.server.websocket import Frames, handshake
from replay.traffic.http import Ending, Headers, Request, Response
from replay.traffic.limits import MAX_BODY_BYTES, MIB
from replay.traffic.wire.compression import BodyTooLarge
from replay.traffic.wire.http1 import Transmission, transmission
from replay.traffic.wire.transfer import plain_request

_MAX_HEAD_BYTES = 256 * 1024
_HOST = re.compile(r"[A-Za-z0-9_.-]{1,253}|[0-9A-Fa-f:.]{2,45}")


@dataclass(eq=False)
class Peer:
    """The client at the other end of one connection."""

    port: int
    tunnel_headers: Headers = field(default_factory=Headers)
    tunnel: str = ""
    """The host and port that it asked to be connected to."""
    branch: str | None = None
    """For the responder to fill in once, since finding out is slow."""
    is_there: bool = True
    hang_up: Callable[[], None] = lambda: None


@dataclass
class Opening:
    """How a connection began."""

    tunnel: str = ""
    raw: bytes = b""
    """The first bytes, inside the tunnel if there is one."""
    plain: bytes = b""
    """The same after decryption."""
    tls_error: str = ""


@dataclass(frozen=True)
class Services:
    """What a connection needs from its server."""

    respond: Callable[[Request, Peer], Answer | Awaitable[Answer]]
    """The request's URL is a bare path if the client used the server as its base URL."""
    tls_context: Callable[[str], ssl.SSLContext]
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
    transmit: Callable[[Response, str, str, bool], Transmission] = transmission
    guard: Callable[[Headers], Response | None] = lambda _: None
    """May turn a CONNECT away, before a certificate is made for it."""
    unanswered: Callable[[Opening], None] = lambda _: None
    """Is told of each connection that ends without a whole request."""
    turns: Turns | None = None
    """For a server with many clients."""


class Connection(asyncio.BufferedProtocol):
    def __init__(
        self,
        services: Services,
        connections: set["Connection"],
        fail: Callable[[Exception], None],
        buffer: memoryview,
    ) -> None:
        """Reading into `buffer` saves asyncio from allocating a large one for each read."""
        self._buffer = buffer
        self._services, self._connections, self._fail = services, connections, fail
        self._unread = bytearray()
        self._parser: h11.Connection | None = None
        """Set while a request is read that is not ordinary."""
        self._tls: Tls | None = None
        self._tunnel = ""
        self._is_tunnel_new = False
        self._head: Head | None = None
        self._body = bytearray()
        self._sending: asyncio.Task[None] | None = None
        self._is_listening = True
        self._frames: Frames | None = None
        self._calls: SocketCalls | None = None
        self._opening: Opening | None = Opening()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._peer = Peer((transport.get_extra_info("peername") or ("", 0))[1], hang_up=self.abort)
        self._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        self._peer.is_there, self._peer.hang_up = False, lambda: None
        if self._sending:
            self._sending.cancel()
        if self._calls:
            self._calls.cancel()
        if self._opening:
            self._services.unanswered(self._opening)

    def abort(self) -> None:
        self._transport.abort()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if turns := self._services.turns:
            turns.read(self._hear, self._buffer[:nbytes].tobytes())
        else:
            self._hear(self._buffer[:nbytes].tobytes())

    def _hear(self, data: bytes) -> None:
        if self._is_listening and self._peer.is_there:
            self._guarded(self._receive, data)

    def _guarded[*A](self, work: Callable[[*A], None], *arguments: *A) -> None:
        try:
            work(*arguments)
        except ssl.SSLError as error:
            if self._opening:
                self._opening.tls_error = str(error.reason)
            self.abort()
        except h11.RemoteProtocolError:
            self._refuse(400, "Replay speaks HTTP/1.1 only, and could not read this request.")
        except BodyTooLarge:
            self._refuse(413, f"The request is larger than Replay's limit of {MAX_BODY_BYTES // MIB} MiB.")
        except Exception as error:  # noqa: BLE001
            # Our own failure must end the run, or it would read as the agent's.
            self._fail(error)
            self.abort()

    def _receive(self, data: bytes) -> None:
        if opening := self._opening:
            opening.raw = opening.raw or data
        if self._is_tunnel_new:
            self._is_tunnel_new = False
            if data.startswith(HANDSHAKE):
                self._tls = Tls(self._services.tls_context(_host_of(self._tunnel)))
        if self._tls:
            data = self._tls.decrypt(data)
            self._write(b"")
        if opening:
            opening.plain = opening.plain or data
        if data and self._frames:
            self._send_frames(self._frames, self._frames.receive(data))
        elif data and not self._take_if_whole(data):
            self._unread += data
            if self._sending and len(self._unread) > MAX_BODY_BYTES:
                raise BodyTooLarge(MAX_BODY_BYTES)
            self._read_requests()

    def _take_if_whole(self, data: bytes) -> bool:
        """Most reads are just one request, which then need not pass through the buffer."""
        if self._unread or self._parser or self._sending or not self._is_listening:
            return False
        head, blank, body = data.partition(b"\r\n\r\n")
        ordinary = blank and len(head) + len(blank) <= LARGEST_ORDINARY_HEAD and ordinary_head(head)
        if not ordinary or ordinary[1] != len(body):
            return False
        self._take(ordinary[0], body)
        return True

    def _read_requests(self) -> None:
        while self._unread and self._is_listening and not self._sending and not self._frames:
            unread = self._unread
            end = -1 if self._parser else unread.find(b"\r\n\r\n", 0, LARGEST_ORDINARY_HEAD)
            if end < 0 or not (ordinary := ordinary_head(bytes(unread[:end]))):
                self._read_with_h11()
            elif len(unread) >= (stop := end + 4 + ordinary[1]):
                body = bytes(unread[end + 4 : stop])
                del unread[:stop]
                self._take(ordinary[0], body)
            else:
                return

    def _read_with_h11(self) -> None:
        # One parser a request: responses are written as bytes, so h11 never sees a cycle end.
        parser = self._parser = self._parser or h11.Connection(h11.SERVER, _MAX_HEAD_BYTES)
        parser.receive_data(bytes(self._unread))
        self._unread.clear()
        while isinstance(event := parser.next_event(), h11.Request | h11.Data):
            if isinstance(event, h11.Request):
                self._head = head_of(event)
                if parser.they_are_waiting_for_100_continue:
                    self._write(b"HTTP/1.1 100 Continue\r\n\r\n")
            else:
                self._body += event.data
                if len(self._body) > MAX_BODY_BYTES:
                    raise BodyTooLarge(MAX_BODY_BYTES)
        if isinstance(event, h11.EndOfMessage) and self._head:
            body, rest = bytes(self._body), parser.trailing_data[0]
            self._parser, self._body = None, bytearray()
            self._unread += rest
            self._take(self._head, body)

    def _take(self, head: Head, body: bytes) -> None:
        if head.method == "CONNECT":
            self._open_tunnel(head)
        else:
            self._answer(head, body)

    def _open_tunnel(self, head: Head) -> None:
        rest = bytes(self._unread)
        self._unread.clear()
        self._tunnel, self._is_tunnel_new = head.target, True
        if self._tls or not _HOST.fullmatch(_host_of(self._tunnel)):
            self._refuse(400, "CONNECT needs a host and a port.")
            return
        if refusal := self._services.guard(head.headers):
            self._close_with(refusal)
            return
        self._peer.tunnel_headers, self._peer.tunnel = head.headers, self._tunnel
        self._opening = Opening(self._tunnel)
        self._write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        if rest:
            self._receive(rest)

    def _answer(self, head: Head, body: bytes) -> None:
        url, keep_open, self._opening = head.target, head.keep_open, None
        if self._tunnel and (url.startswith("/") or url == "*"):
            # As it is recorded: by where the tunnel leads, whatever the Host header says.
            scheme, usual_port = ("https", ":443") if self._tls else ("http", ":80")
            url = f"{scheme}://{self._tunnel.removesuffix(usual_port)}{url.removeprefix('*')}"
        request = Request(head.method, url, head.headers, body)
        request = plain_request(request) if head.is_compressed else request
        manner = (head.method, head.codings, head.is_modern)
        response = self._services.respond(request, self._peer)
        if isinstance(response, Response):
            sending = self._services.transmit(response, *manner)
            if len(sending.writes) == 1 and sending.writes[0][0] <= 0:
                is_last = keep_open and sending.ending is Ending.COMPLETE and not self._unread
                self._write(sending.writes[0][1], self._services.turns if is_last else None)
                if not is_last:
                    self._end(sending.ending, keep_open)
                return
        self._sending = asyncio.create_task(self._send_in_time(request, response, manner, keep_open))
        self._sending.add_done_callback(self._sent)

    async def _send_in_time(
        self,
        request: Request,
        coming: Answer | Awaitable[Answer],
        manner: tuple[str, str, bool],
        keep_open: bool,
    ) -> None:
        answer = await coming if isinstance(coming, Awaitable) else coming
        if isinstance(answer, WebSocket):
            await self._send(self._services.transmit(handshake(request, answer.handshake), *manner))
            self._open_socket(request, answer)
        elif isinstance(answer, Streaming):
            self._end(await self._stream(answer, request.method), keep_open)
        else:
            sending = self._services.transmit(answer, *manner)
            await self._send(sending)
            self._end(sending.ending, keep_open)

    async def _stream(self, answer: Streaming, method: str) -> Ending:
        headers = answer.start.headers.without("content-length")
        start = self._services.transmit(
            replace(answer.start, headers=headers, ending=Ending.STALL), method, "", True
        )
        async with aclosing(answer.later) as later:
            await self._send(start)
            if start.ending is Ending.COMPLETE:
                return Ending.COMPLETE
            async for piece in later:
                if piece is Ending.COMPLETE:
                    break
                if isinstance(piece, Ending):
                    return piece
                if piece.delay > 0:
                    await self._services.sleep(piece.delay)
                self._write(piece.data and b"%x\r\n%s\r\n" % (len(piece.data), piece.data))
        self._write(b"0\r\n\r\n")
        return Ending.COMPLETE

    def _open_socket(self, request: Request, answer: WebSocket) -> None:
        self._calls = SocketCalls(
            request,
            lambda call: self._services.respond(call, self._peer),
            self._services.sleep,
            lambda utterance: self._send_frames(frames, frames.saying(utterance)),
            lambda task: None if task.cancelled() else self._guarded(task.result),
        )
        self._frames = frames = Frames(answer, self._calls.takes)
        self._send_frames(frames, frames.opening())

    def _send_frames(self, frames: Frames, data: bytes) -> None:
        self._write(data)
        if frames.ending:
            self._end(frames.ending, keep_open=False)

    async def _send(self, sending: Transmission) -> None:
        for delay, data in sending.writes:
            if delay > 0:
                await self._services.sleep(delay)
            self._write(data)

    def _sent(self, task: asyncio.Task[None]) -> None:
        self._sending = None
        if not task.cancelled():
            self._guarded(task.result)
            self._guarded(self._read_requests)

    def _end(self, ending: Ending, keep_open: bool) -> None:
        if ending is Ending.COMPLETE and keep_open:
            return
        self._is_listening = False
        if ending is Ending.STALL:
            return
        if self._tls and ending is Ending.COMPLETE:
            self._transport.write(self._tls.close())
        # Not abort: a TCP reset lets the client's kernel discard what was sent, and runs would differ.
        self._transport.close()

    def _refuse(self, status: int, reason: str) -> None:
        self._close_with(Response.of_json(status, {"error": reason}))

    def _close_with(self, response: Response) -> None:
        self._write(transmission(response, "GET", "").writes[0][1])
        self._end(Ending.COMPLETE, keep_open=False)

    def _write(self, data: bytes, turns: Turns | None = None) -> None:
        data = self._tls.encrypt(data) if self._tls else data
        if not data or self._transport.is_closing():
            return
        if turns:
            turns.write(self._transport.write, data)
        else:
            self._transport.write(data)


@asynccontextmanager
async def serving(
    listener: socket.socket, services: Services, on_failure: Callable[[], None]
) -> AsyncIterator[None]:
    """If answering a request fails, `on_failure` is called at once and the error is raised at the end.

    The listener stays open, so that it can serve another run.
    """
    connections: set[Connection] = set()
    failures: list[Exception] = []

    # Each read is copied out before the next, so the connections can share it.
    buffer = memoryview(bytearray(256 * 1024))

    def fail(error: Exception) -> None:
        failures.append(error)
        on_failure()

    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(services, connections, fail, buffer), sock=listener.dup(), backlog=1024
    )
    try:
        yield
    finally:
        server.close()
        for connection in list(connections):
            connection.abort()
        # Lets the transports close their sockets.
        await asyncio.sleep(0)
    if failures:
        raise failures[0]


def _host_of(authority: str) -> str:
    return authority.rpartition(":")[0].strip("[]")
