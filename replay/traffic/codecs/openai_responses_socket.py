"""Responses over a WebSocket.

A cassette holds each `response.create` as the streamed POST that it stands for, beside the handshake. So
it is matched, damaged and judged like any other, and only the server knows of the socket.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from replay.traffic.codecs.openai_responses_locations import FINAL_EVENTS
from replay.traffic.codecs.websocket import CLOSE_HEADER, close_of
from replay.traffic.exchange import Exchange, Message
from replay.traffic.http import Chunk, Ending, Headers, Request, Response
from replay.traffic.jsonvalue import Json, dump, get, get_dict, get_text, parse
from replay.traffic.wire.body import Body
from replay.traffic.wire.sniff import sniff
from replay.traffic.wire.sse import SSE

TRANSPORT_HEADER = "Replay-Transport"

_LAST_EVENTS = (*FINAL_EVENTS, "error", "response.error")
_NORMAL_CLOSE = (1000, "")


@dataclass(frozen=True, slots=True)
class Call:
    request: Request
    lane: str
    """Calls with one `stream_id` are answered in turn, and each event repeats it."""


@dataclass(frozen=True, slots=True)
class Events:
    """A response as the socket carries it."""

    messages: tuple[Chunk, ...]
    close: tuple[int, str] | None
    breaks: bool


def is_handshake(request: Request) -> bool:
    is_upgrade = request.method == "GET" and request.path.rstrip("/").endswith("/responses")
    return is_upgrade and bool(request.headers.get("sec-websocket-version") or request.headers.get("upgrade"))


def call_in(handshake: Request, message: Message) -> Call | None:
    if not (message.from_client and message.is_text and is_handshake(handshake)):
        return None
    sent = get_dict(parse(message.data))
    if sent.get("type") != "response.create":
        return None
    body = {name: value for name, value in sent.items() if name not in ("type", "stream_id")}
    fields = (each for each in handshake.headers if not each[0].lower().startswith("sec-websocket-"))
    headers = Headers.of(fields).without("upgrade", "connection").with_value(TRANSPORT_HEADER, "websocket")
    headers = headers.with_value("content-type", "application/json")
    request = Request("POST", handshake.url, headers, dump({**body, "stream": True}).encode())
    return Call(request, get_text(sent, "stream_id"))


def as_events(response: Response, lane: str) -> Events:
    """Where an HTTP body would end before its last event, the socket is closed."""
    if response.accepted:
        frames = Body.read(response, sniff(response.headers.media_type, response.body)).frames
        said = [(frame.data, frame.value, frame.delay) for frame in frames]
    else:
        error = _error_event(response)
        said = [(dump(error), error, sum(chunk.delay for chunk in response.chunks))] * bool(response.status)
    messages, wait = [], response.delay
    for data, event, delay in said:
        wait += delay
        if isinstance(event, dict) and get_text(event, "stream_id") != lane:
            data = dump({**event, "stream_id": lane or None})
        if data is not None:
            messages.append(Chunk(data.encode("utf-8", "replace"), delay=wait))
            wait = 0.0
    is_cut = response.ending is Ending.COMPLETE and not any(_is_last(event) for _, event, _ in said)
    close = close_of(response.headers) or (_NORMAL_CLOSE if is_cut else None)
    return Events((*messages, Chunk(b"", delay=wait)), close, response.ending is Ending.RESET)


def _error_event(response: Response) -> Json:
    said = parse(response.body)
    if get(said, "type") == "error":
        return said
    error = get_dict(said, "error") or {
        "type": "server_error",
        "message": response.body.decode(errors="replace"),
    }
    return {"type": "error", "status": response.status, "error": error}


def _is_last(event: Json) -> bool:
    return get(event, "type") in _LAST_EVENTS


@dataclass
class _Turn:
    request: Request
    at: float
    events: list[Message] = field(default_factory=list)
    is_over: bool = False


def with_calls_apart(exchanges: Sequence[Exchange]) -> tuple[Exchange, ...]:
    """Each call on a socket becomes an exchange, in its place in time. Doing so twice changes nothing."""
    apart: list[Exchange] = []
    later: list[Exchange] = []
    for exchange in exchanges:
        while later and later[0].started <= exchange.started:
            apart.append(later.pop(0))
        first, *calls = _split(exchange) or [exchange]
        apart.append(first)
        later = sorted([*later, *calls], key=lambda each: each.started) if calls else later
    return (*apart, *later)


def _split(socket: Exchange) -> list[Exchange]:
    """Empty if the client said anything but `response.create`, as in steering: that has no form in HTTP."""
    turns: list[_Turn] = []
    lanes: dict[str, deque[_Turn]] = {}
    greeting = []
    for message in socket.messages:
        if call := call_in(socket.request, message):
            turns.append(_Turn(call.request, message.at))
            lanes.setdefault(call.lane, deque()).append(turns[-1])
        elif message.from_client or not message.is_text:
            return []
        elif not turns:
            greeting.append(message)
        else:
            event = parse(message.data)
            waiting = lanes.get(get_text(event, "stream_id"))
            (waiting[0] if waiting else turns[-1]).events.append(message)
            if waiting and _is_last(event):
                waiting.popleft().is_over = True
    if not turns:
        return []
    head = replace(
        socket.response, headers=socket.response.headers.without(CLOSE_HEADER), ending=Ending.COMPLETE
    )
    calls = [
        Exchange(
            turn.request, _response(turn, socket, turn is turns[-1]), socket.started + turn.at, socket.branch
        )
        for turn in turns
    ]
    return [replace(socket, response=head, messages=tuple(greeting)), *calls]


def _response(turn: _Turn, socket: Exchange, is_last: bool) -> Response:
    """The socket's own ending goes with the last call."""
    close = socket.response.headers.get(CLOSE_HEADER) if is_last else ""
    fields = [(CLOSE_HEADER, close)] * bool(close)
    ending = Ending.COMPLETE if turn.is_over or close else Ending.STALL
    ending = Ending.RESET if is_last and socket.response.ending is Ending.RESET else ending
    events = [(message, parse(message.data)) for message in turn.events]
    at = max(0.0, turn.events[0].at - turn.at) if events else 0.0
    if len(events) == 1 and get(error := events[0][1], "type") == "error":
        status = error.get("status")
        if type(status) is int and 400 <= status < 600:
            return replace(Response.of_json(status, error, fields), ending=ending, at=at)
    chunks = tuple(
        Chunk(SSE.wrap(each.data.decode("utf-8", "replace"), _name(event), None), max(0.0, each.at - turn.at))
        for each, event in events
    )
    return Response(200, Headers.of([("content-type", SSE.media_type), *fields]), chunks, ending, at)


def _name(event: Json) -> str:
    name = get_text(event, "type")
    return name if name.isprintable() else ""
