"""A cassette as an HTTP Archive (HAR 1.2), for browsers' network panels and other viewers."""

import base64
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from urllib.parse import parse_qsl

from replay.cassette.importers.har import BINARY_OPCODE, TEXT_OPCODE
from replay.traffic import jsonvalue
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange, Message
from replay.traffic.failure import status_phrase
from replay.traffic.http import Ending, Headers, Request, Response
from replay.traffic.jsonvalue import Json

# HAR needs a date, and one that is not 0 keeps the entries' times when the file is imported again.
_UNKNOWN_START = datetime(2000, 1, 1, tzinfo=UTC).timestamp()


def write_har(cassette: Cassette) -> Iterator[bytes]:
    """A mutant is written with its edits in place, since HAR has nowhere else for them."""
    creator = jsonvalue.dump({"name": "Replay", "version": version("replay-agents")})
    yield f'{{"log":{{"version":"1.2","creator":{creator},"entries":['.encode()
    for index, exchange in enumerate(cassette.as_first_served().exchanges):
        entry = _entry(exchange, (cassette.created or _UNKNOWN_START) + exchange.started)
        yield f"{',' if index else ''}\n{jsonvalue.dump(entry)}".encode()
    yield b"\n]}}\n"


def _entry(exchange: Exchange, start: float) -> Json:
    response = exchange.response
    wait, total = round(response.at * 1000, 3), round(response.duration * 1000, 3)
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=max(0.0, start))
    entry = {
        "startedDateTime": moment.isoformat(timespec="microseconds"),
        "time": total,
        "request": _request(exchange.request),
        "response": _response(response),
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": round(total - wait, 3)},
    }
    if exchange.messages:
        entry["_resourceType"] = "websocket"
        entry["_webSocketMessages"] = [_message(message, start) for message in exchange.messages]
    return entry


def _request(request: Request) -> Json:
    query = parse_qsl(request.address.query, keep_blank_values=True)
    data = {"method": request.method, "url": request.url, "queryString": _pairs(Headers.of(query))}
    if request.body:
        # HAR defines no `encoding` for a request, and an addition must begin with an underscore.
        data["postData"] = _content(request.headers, request.body, "_encoding")
    return data | _shared(request.headers, request.body)


def _response(response: Response) -> Json:
    body = response.body
    data = {
        "status": response.status,
        "statusText": status_phrase(response.status) if response.status else "",
        "content": {"size": len(body), **_content(response.headers, body, "encoding")},
        "redirectURL": response.headers.get("location"),
    }
    if response.ending is not Ending.COMPLETE:
        data["_error"] = response.ending.value
    return data | _shared(response.headers, body)


def _shared(headers: Headers, body: bytes) -> dict[str, Json]:
    return {
        "httpVersion": "HTTP/1.1",
        "headers": _pairs(headers),
        "cookies": [],
        "headersSize": -1,
        "bodySize": len(body),
    }


def _pairs(fields: Headers) -> Json:
    return [{"name": name, "value": value} for name, value in fields]


def _content(headers: Headers, body: bytes, encoding_key: str) -> dict[str, str]:
    media = {"mimeType": headers.get("content-type")}
    try:
        return {**media, "text": body.decode()}
    except UnicodeDecodeError:
        return {**media, "text": base64.b64encode(body).decode(), encoding_key: "base64"}


def _message(message: Message, start: float) -> Json:
    data = message.data if message.is_text else base64.b64encode(message.data)
    return {
        "type": "send" if message.from_client else "receive",
        "time": start + message.at,
        "opcode": TEXT_OPCODE if message.is_text else BINARY_OPCODE,
        "data": data.decode("utf-8", "replace"),
    }
