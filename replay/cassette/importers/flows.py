"""mitmproxy's flow files: a run of tnetstrings, one a flow.

mitmproxy's own reader sets no limit on nesting and cannot say where a file is damaged.
"""

import re
from collections.abc import Callable

from replay.cassette.importers.har import TEXT_OPCODE
from replay.cassette.importers.messages import exchange_nodes, plain_exchanges, read_headers
from replay.cassette.importers.node import Node
from replay.errors import ReplayError
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange, Message
from replay.traffic.http import Chunk, Ending, Headers, Request, Response
from replay.traffic.jsonvalue import Json
from replay.traffic.limits import MAX_EXCHANGES, MAX_IMPORT_VALUES, MAX_NESTING

_LENGTH = re.compile(rb"([0-9]{1,12}):")
_FIRST_KEY = re.compile(rb"[0-9]{1,12}:[0-9]{1,3}:[a-z_]+[;,]")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_SCALARS: dict[str, Callable[[bytes], Json]] = {
    ",": bytes,
    ";": bytes.decode,
    "#": int,
    "^": float,
    "!": lambda data: data == b"true",
    "~": lambda _: None,
}


def is_flows(data: bytes) -> bool:
    return bool(_FIRST_KEY.match(data))


def read_flows(data: bytes, name: str) -> Cassette:
    _check_count(data, name)
    flows = exchange_nodes(Node(_netstrings(data, name, 0, len(data), 0), name))
    for flow in flows:
        if flow["type"].text() == "websocket":
            raise flow.error("this is from mitmproxy 6 or older. Convert it with `mitmdump -nr OLD -w NEW`")
    # Flows are saved as they end.
    ordered = sorted((flow for flow in flows if flow["type"].text() == "http"), key=_start)
    created = _start(ordered[0]) if ordered else 0.0
    exchanges = plain_exchanges((_exchange(flow, created), flow) for flow in ordered)
    return Cassette(exchanges, created=created)


def _check_count(data: bytes, name: str) -> None:
    """Each value begins with a digit and a colon, and counting those is far quicker than reading them."""
    marks = data.translate(_DIGITS_AS_ZERO)
    # A time of day in a body has two.
    count = marks.count(b"0:") - 2 * (marks.count(b"T00:00:") + marks.count(b" 00:00:"))
    if count > MAX_IMPORT_VALUES:
        raise ReplayError(f"{name} has more values than the limit of {MAX_IMPORT_VALUES:,}.")


def _start(flow: Node) -> float:
    return flow["request"]["timestamp_start"].number(0)


def _since(start: float, moment: Node) -> float:
    return round(max(0.0, moment.number(0) - start), 6)


def _exchange(flow: Node, created: float) -> Exchange:
    start = _start(flow)
    messages = []
    for node in flow["websocket"]["messages"].items():
        opcode, from_client, content, moment, dropped = node.row(5)
        if not dropped.value:
            is_text = opcode.value == TEXT_OPCODE
            messages.append(Message(bool(from_client.value), content.data(), is_text, _since(start, moment)))
    response = _response(flow, start)
    return Exchange(_request(flow["request"]), response, round(start - created, 6), messages=tuple(messages))


def _request(node: Node) -> Request:
    headers = _headers(node)
    scheme, host, port = node["scheme"].text(), node["host"].text(), int(node["port"].number())
    address = f"[{host}]" if ":" in host else host
    if port != _DEFAULT_PORTS.get(scheme):
        address += f":{port}"
    # In transparent mode the host is only an IP address; the client's own name for it is the better one.
    authority = node["authority"].text("") or headers.get("host") or address
    url = f"{scheme}://{authority}{node['path'].text()}"
    return Request(node["method"].method(), url, headers, node["content"].data())


def _response(flow: Node, start: float) -> Response:
    node = flow["response"]
    if not node:
        return Response(0, ending=Ending.RESET)
    body = node["content"].data()
    return Response(
        node["status_code"].status(),
        _headers(node),
        (Chunk(body, _since(start, node["timestamp_end"])),) if body else (),
        Ending.RESET if flow["error"] and not flow["websocket"] else Ending.COMPLETE,
        _since(start, node["timestamp_start"]),
    )


def _headers(message: Node) -> Headers:
    pairs = (field.row(2) for field in message["headers"].items())
    return read_headers((name.text(), value) for name, value in pairs)


def _netstrings(data: bytes, name: str, offset: int, end: int, depth: int) -> list[Json]:
    if depth > MAX_NESTING:
        raise ReplayError(f"{name}, byte {offset}: values nest deeper than the limit of {MAX_NESTING}.")
    values: list[Json] = []
    while offset < end and (depth or len(values) <= MAX_EXCHANGES):
        length = _LENGTH.match(data, offset, end)
        if not length or (stop := length.end() + int(length[1])) >= end:
            raise ReplayError(f"{name}, byte {offset}: the flow file is damaged or cut short.")
        try:
            if (kind := chr(data[stop])) in "]}":
                items = _netstrings(data, name, length.end(), stop, depth + 1)
                values.append(items if kind == "]" else _mapping(items))
            else:
                values.append(_SCALARS[kind](data[length.end() : stop]))
        except (ValueError, KeyError) as error:
            raise ReplayError(f"{name}, byte {offset}: the flow file is damaged.") from error
        offset = stop + 1
    return values


def _mapping(items: list[Json]) -> dict[str, Json]:
    keys = (key.decode() if isinstance(key, bytes) else str(key) for key in items[::2])
    return dict(zip(keys, items[1::2], strict=True))
