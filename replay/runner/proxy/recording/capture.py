"""From one mitmproxy flow, as it happens, to an exchange."""

import time
from dataclasses import replace

from mitmproxy import http
from mitmproxy.websocket import WebSocketMessage

from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.websocket import with_close
from replay.traffic.exchange import Exchange, Message
from replay.traffic.http import Chunk, Ending, Headers, Request, Response
from replay.traffic.limits import MAX_BODY_BYTES
from replay.traffic.wire.http1 import sendable
from replay.traffic.wire.transfer import plain_request, plain_response

MAX_PIECES = 1_000_000
"""Chunks in one response, or messages on one WebSocket."""

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Capture:
    """Holds a flow's bytes as they crossed the wire. Its methods run while the client waits, so do little."""

    def __init__(self, request: http.Request, started: float, branch: str) -> None:
        self.host = host_and_port(request)
        self.too_large = False
        self._began = time.monotonic()
        self._started = started
        self._branch = branch
        target = _text(request.data.path) if request.data.path.startswith(b"/") else ""
        self._request = Request(
            request.method, f"{request.scheme}://{self.host}{target}", headers_of(request)
        )
        self._response: Response | None = None
        self._chunks: list[Chunk] = []
        self._messages: list[Message] = []
        self.size = 0
        """Of the response and the messages."""
        self.sent = False
        """Whether the client finished its request. Until then the upstream has seen none of it."""

    def request_body(self, body: bytes | None) -> None:
        """None stands for a body that mitmproxy passed on without keeping it."""
        self.sent = True
        if body is None or len(body) > MAX_BODY_BYTES:
            self.too_large = True
        else:
            self._request = replace(self._request, body=body)

    def head(self, response: http.Response) -> None:
        self._response = Response(response.status_code, headers_of(response), at=self._now())

    def chunk(self, data: bytes) -> list[bytes]:
        """mitmproxy's stream callback. It returns what to send on, where `b""` would end the body."""
        if not data:
            return []
        if self._has_room(data):
            self._chunks.append(Chunk(data, self._now()))
        return [data]

    def whole_body(self, body: bytes | None) -> None:
        """For a response that was not streamed. mitmproxy may be set to keep a copy of one that was."""
        if body and not self._chunks:
            self.chunk(body)

    def message(self, message: WebSocketMessage) -> None:
        if self._has_room(message.content):
            self._messages.append(Message(message.from_client, message.content, message.is_text, self._now()))

    def closed_by_server(self, code: int, reason: str) -> None:
        if self._response:
            headers = with_close(self._response.headers, code, reason)
            self._response = replace(self._response, headers=headers)

    @property
    def heard_at(self) -> float:
        """When the latest chunk came, on the monotonic clock. 0 if none has."""
        return self._began + self._chunks[-1].at if self._chunks else 0.0

    def exchange(self, ending: Ending) -> Exchange:
        """What arrived, still compressed; `stored_form` does the slow part."""
        head = self._response or Response(0, at=self._now())
        response = replace(head, chunks=tuple(self._chunks), ending=ending)
        return Exchange(self._request, response, self._started, self._branch, tuple(self._messages))

    def _has_room(self, data: bytes) -> bool:
        self.size += len(data)
        if self.size > MAX_BODY_BYTES or len(self._chunks) + len(self._messages) >= MAX_PIECES:
            self.too_large = True
            self._chunks.clear()
            self._messages.clear()
        return not self.too_large

    def _now(self) -> float:
        return time.monotonic() - self._began


def stored_form(wire: Exchange) -> Exchange:
    """The exchange as a cassette holds it. Raises BodyTooLarge if a body expands past the limit."""
    request = plain_request(wire.request)
    exchange = replace(wire, request=request, response=plain_response(wire.response, request.method))
    if exchange.response.ending is Ending.STALL and _reached_its_last_event(exchange):
        return replace(exchange, response=replace(exchange.response, ending=Ending.COMPLETE))
    return exchange


def _reached_its_last_event(exchange: Exchange) -> bool:
    """Clients hang up as soon as they have a stream's last event, often before the body's end arrives."""
    decoded = decode(exchange)
    if not decoded.body.streamed:
        return False
    if decoded.answer:
        return decoded.turn.complete
    if decoded.result is not None:
        return True
    return any(frame.data == "[DONE]" for frame in decoded.body.frames)


def host_and_port(request: http.Request) -> str:
    host = f"[{request.host}]" if ":" in request.host else request.host
    return host if request.port == _DEFAULT_PORTS.get(request.scheme) else f"{host}:{request.port}"


def headers_of(message: http.Message) -> Headers:
    return Headers.of((_text(name), _text(value)) for name, value in message.headers.fields)


def whole_response(response: Response) -> http.Response:
    """An answer of Replay's own, for mitmproxy to send in one piece."""
    made = http.Response.make(response.status, response.body)
    for name, value in sendable(response.headers.without("transfer-encoding", "content-length")):
        made.headers.add(name, value)
    return made


def _text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")
