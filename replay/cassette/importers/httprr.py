"""Go's httprr traces: a line with two lengths, then a request and its response as HTTP/1.1 writes them."""

import re
from collections.abc import Iterator

from replay.cassette.importers.messages import exchange_nodes, plain_exchanges, read_headers
from replay.cassette.importers.node import Node
from replay.errors import ReplayError
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Headers, Request, Response
from replay.traffic.limits import MAX_EXCHANGES, MAX_IMPORT_VALUES

HTTPRR = "httprr trace"
RESTORE = "A trace counts its bytes, so it must not be edited or have its line ends changed. Restore it."

_FIRST_LINE = re.compile(rb"httprr trace v1(\r?\n|\Z)")
_LENGTHS = re.compile(rb"([0-9]{1,12}) ([0-9]{1,12})\r?\n")
_END = re.compile(rb"\s*+\Z")
_REQUEST_LINE = re.compile(r"(\S+) (\S+) HTTP/\d\.\d")
_STATUS_LINE = re.compile(r"HTTP/\d\.\d (\d{3})( .*)?")
_CHUNK_SIZE = re.compile(rb"(?:\r\n)?([0-9a-fA-F]{1,12})[^\r\n]*+\r\n")


def is_httprr(data: bytes) -> bool:
    return data.startswith(HTTPRR.encode())


def read_httprr(data: bytes, name: str) -> Cassette:
    if not (first := _FIRST_LINE.match(data)):
        raise ReplayError(f"{name} is an httprr trace of another version than v1, which Replay cannot read.")
    if data.count(b"\r\n") > MAX_IMPORT_VALUES:
        raise ReplayError(f"{name} has more values than the limit of {MAX_IMPORT_VALUES:,}.")
    records = exchange_nodes(Node(list(_records(data, first.end(), name)), name))
    return Cassette(
        plain_exchanges(
            (Exchange(_request(each["request"]), _response(each["response"])), each) for each in records
        )
    )


def _records(data: bytes, at: int, name: str) -> Iterator[dict[str, bytes]]:
    for _ in range(MAX_EXCHANGES + 1):
        if _END.match(data, at):
            return
        lengths = _LENGTHS.match(data, at)
        middle = lengths.end() + int(lengths[1]) if lengths else 0
        end = middle + int(lengths[2]) if lengths else 0
        if not lengths or end > len(data) or not data.startswith(b"HTTP/", middle):
            line = data.count(b"\n", 0, at) + 1
            raise ReplayError(f"{name}, line {line}: this httprr record is damaged or cut short. {RESTORE}")
        yield {"request": data[lengths.end() : middle], "response": data[middle:end]}
        at = end


def _request(node: Node) -> Request:
    line, headers, body = _message(node)
    if not (found := _REQUEST_LINE.fullmatch(line)):
        raise node.error("this is not an HTTP request")
    url = found[2]
    if url.startswith("/") and headers.get("host"):
        # Early traces left out the scheme.
        url = f"https://{headers.get('host')}{url}"
    return Request(Node(found[1], node.file, node.path).method(), url, headers, body)


def _response(node: Node) -> Response:
    line, headers, body = _message(node)
    if not (found := _STATUS_LINE.fullmatch(line)):
        raise node.error("this is not an HTTP response")
    return Response(Node(found[1], node.file, node.path).status(), headers, (Chunk(body),) if body else ())


def _message(node: Node) -> tuple[str, Headers, bytes]:
    """The first line, the headers and the body. Scrubbers leave Content-Length wrong, so it is not read."""
    head, gap, body = node.data().partition(b"\r\n\r\n")
    if not gap:
        raise node.error("the headers have no end")
    line, *lines = head.decode("utf-8", "surrogateescape").split("\r\n")
    fields = (each.partition(":") for each in lines)
    headers = read_headers((name, Node(value.strip(), node.file)) for name, _, value in fields)
    is_chunked = body and "chunked" in headers.get("transfer-encoding").lower()
    return line, headers, b"".join(_chunks(body, node)) if is_chunked else body


def _chunks(body: bytes, node: Node) -> Iterator[bytes]:
    at = 0
    while found := _CHUNK_SIZE.match(body, at):
        if not (size := int(found[1], 16)):
            return
        at = found.end() + size
        yield body[found.end() : at]
    raise node.error("the chunks of the body are damaged")
