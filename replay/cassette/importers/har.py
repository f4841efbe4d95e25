"""HTTP Archives, as browsers and Polly write them."""

from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import urlencode

from replay.cassette.importers.jsontext import first_document
from replay.cassette.importers.messages import exchange_nodes, plain_exchanges, read_headers
from replay.cassette.importers.node import Node
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange, Message
from replay.traffic.http import Chunk, Ending, Headers, Request, Response
from replay.traffic.limits import MAX_SECONDS

TEXT_OPCODE, BINARY_OPCODE = 1, 2
_NEVER_SENT = ("data:", "blob:", "about:", "file:", "chrome-extension:", "moz-extension:")


def is_har(root: Node) -> bool:
    return "log" in root and "entries" in root["log"]


def read_har(root: Node) -> Cassette:
    entries = exchange_nodes(root["log"]["entries"])
    sent = [entry for entry in entries if not entry["request"]["url"].text().startswith(_NEVER_SENT)]
    timed = [(_start(entry["startedDateTime"]), entry) for entry in sent]
    if not all(start for start, _ in timed):
        timed = [(0.0, entry) for entry in sent]
    # Polly sorts its entries by a hash.
    timed.sort(key=lambda pair: pair[0])
    created = timed[0][0] if timed else 0.0
    exchanges = plain_exchanges((_exchange(entry, start, created), entry) for start, entry in timed)
    return Cassette(exchanges, created=created)


def _start(node: Node) -> float:
    """Unix time; 0 if the date is missing or makes no sense."""
    try:
        moment = datetime.fromisoformat(node.text(""))
    except ValueError:
        return 0.0
    start = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return start if 0 < start < MAX_SECONDS else 0.0


def _exchange(entry: Node, start: float, created: float) -> Exchange:
    messages = tuple(_message(node, start) for node in entry["_webSocketMessages"].items())
    started = round(start - created, 6)
    return Exchange(_request(entry["request"]), _response(entry), started, messages=messages)


def _request(node: Node) -> Request:
    posted = node["postData"]
    if posted["text"].value or not posted["params"].value:
        body = b"".join(_pieces(posted))
    else:
        pairs = [(param["name"].data(), param["value"].data()) for param in posted["params"].items()]
        body = urlencode(pairs).encode()
    url = node["url"].text()
    if url.startswith(("ws://", "wss://")):
        # On the wire, a WebSocket's handshake is an HTTP request.
        url = f"http{url[2:]}"
    return Request(node["method"].method(), url, _headers(node, posted), body)


def _response(entry: Node) -> Response:
    node = entry["response"]
    if node["status"].number() <= 0:
        return Response(0, ending=Ending.RESET)
    end = _seconds(entry["time"])
    head = round(max(0.0, end - _seconds(entry["timings"]["receive"])), 6)
    chunks = tuple(Chunk(piece, end) for piece in _pieces(node["content"]) if piece)
    response = Response(node["status"].status(), _headers(node, node["content"]), chunks, at=head)
    return replace(response, ending=Ending.RESET) if node["_error"].value else response


def _seconds(milliseconds: Node) -> float:
    return round(max(0.0, milliseconds.number(0)) / 1000, 6)


def _headers(message: Node, content: Node) -> Headers:
    headers = read_headers((field["name"].text(), field["value"]) for field in message["headers"].items())
    media_type = content["mimeType"].text("")
    if "/" in media_type and media_type.isprintable() and content["text"].value and not headers.media_type:
        return headers.with_value("content-type", media_type)
    return headers


def _pieces(content: Node) -> list[bytes]:
    text = content["text"]
    is_hex = content["_isBinary"].value is True
    if not is_hex and (content["encoding"] or content["_encoding"]).value != "base64":
        return [text.data()]
    # Polly keeps a compressed body as a JSON array of chunks, in hexadecimal before its version 6.
    pieces = [text]
    if text.text("").startswith("["):
        pieces = replace(text, value=first_document(text.text(), text.place)[0]).items()
    try:
        return [bytes.fromhex(piece.text("")) if is_hex else piece.base64() for piece in pieces]
    except ValueError as error:
        raise text.error("this is not valid hexadecimal") from error


def _message(node: Node, start: float) -> Message:
    is_text = node["opcode"].number(TEXT_OPCODE) != BINARY_OPCODE
    data = node["data"].data() if is_text else node["data"].base64()
    at = round(max(0.0, node["time"].number(0) - start), 6) if start else 0.0
    return Message(node["type"].text() == "send", data, is_text, at)
