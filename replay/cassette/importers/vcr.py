"""The VCR family: vcrpy in its several forms, Ruby's VCR and go-vcr. Only go-vcr keeps a duration."""

import re
from collections.abc import Iterator
from urllib.parse import urlencode

from replay.cassette.importers.messages import exchange_nodes, plain_exchanges, read_headers
from replay.cassette.importers.node import Node
from replay.traffic import jsonvalue
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Headers, Request, Response

_LISTS = ("interactions", "http_interactions")
_WRAPPER_KEYS = {"string", "base64_string", "encoding"}
_GO_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "µs": 1e-6, "us": 1e-6, "ns": 1e-9}
_GO_DURATION = re.compile(r"([0-9]{1,4}(?:\.[0-9]{1,12})?)(h|[mµun]?s|m)")


def is_vcr(root: Node) -> bool:
    return any(key in root for key in _LISTS) or ("requests" in root and "responses" in root)


def read_vcr(root: Node) -> Cassette:
    return Cassette(plain_exchanges(_entries(root)))


def _entries(root: Node) -> Iterator[tuple[Exchange, Node]]:
    if key := next((key for key in _LISTS if key in root), None):
        started = 0.0
        for item in exchange_nodes(root[key]):
            exchange = Exchange(_request(item["request"]), _response(item["response"]), started)
            started = round(exchange.ended, 6)
            yield exchange, item
        return
    requests, responses = exchange_nodes(root["requests"]), exchange_nodes(root["responses"])
    if len(requests) != len(responses):
        raise root["responses"].error(f"there are {len(responses)} for {len(requests)} requests")
    for request, response in zip(requests, responses, strict=True):
        yield Exchange(_request(request), _response(response)), response


def _request(node: Node) -> Request:
    headers = _headers(node["headers"])
    url = node["url" if "url" in node and "uri" not in node else "uri"].text()
    return Request(node["method"].method(), url, headers, _body(node, headers))


def _response(node: Node) -> Response:
    status = node["status_code"] or node["code"] or node["status"]
    headers = _headers(node["headers"])
    body = _body(node, headers)
    code = (status["code"] if isinstance(status.value, dict) else status).status()
    at = _seconds(node["duration"])
    return Response(code, headers, (Chunk(body, at),) if body else (), at=at)


def _seconds(duration: Node) -> float:
    """As Go writes them, such as `1m2.5s`. 0 for anything else, since a replay does not need it."""
    text = duration.value if isinstance(duration.value, str) and len(duration.value) < 40 else ""
    parts = _GO_DURATION.findall(text)
    is_whole = "".join(map("".join, parts)) == text
    return round(sum((float(count) * _GO_UNITS[unit] for count, unit in parts), 0.0), 6) if is_whole else 0.0


def _headers(node: Node) -> Headers:
    return read_headers(
        (name, value)
        for name, values in node.members()
        for value in (values.items() if isinstance(values.value, list) else [values])
    )


def _body(message: Node, headers: Headers) -> bytes:
    if "parsed_body" in message:
        return _as_json(message["parsed_body"])
    body = message["body"] or message["content"]
    if isinstance(body.value, dict) and body.value.keys() <= _WRAPPER_KEYS:
        if "base64_string" in body:
            return body["base64_string"].base64()
        body = body["string"]
    if isinstance(body.value, dict) and headers.media_type == "application/x-www-form-urlencoded":
        return urlencode(body.value, doseq=True, errors="surrogatepass").encode()
    if isinstance(body.value, list) and all(isinstance(piece, bytes) for piece in body.value):
        # An upload that the client gave as an iterator.
        return b"".join(body.value)
    return _as_json(body) if isinstance(body.value, dict | list) else body.data()


def _as_json(node: Node) -> bytes:
    try:
        return jsonvalue.dump(node.value).encode()
    except TypeError as error:
        raise node.error("a JSON body cannot hold a binary value") from error
