"""The VCR family: vcrpy in its several forms, and Ruby's VCR. None of them keeps timing."""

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


def is_vcr(root: Node) -> bool:
    return any(key in root for key in _LISTS) or ("requests" in root and "responses" in root)


def read_vcr(root: Node) -> Cassette:
    return Cassette(plain_exchanges(_entries(root)))


def _entries(root: Node) -> Iterator[tuple[Exchange, Node]]:
    if key := next((key for key in _LISTS if key in root), None):
        for item in exchange_nodes(root[key]):
            yield Exchange(_request(item["request"]), _response(item["response"])), item
        return
    requests, responses = exchange_nodes(root["requests"]), exchange_nodes(root["responses"])
    if len(requests) != len(responses):
        raise root["responses"].error(f"there are {len(responses)} for {len(requests)} requests")
    for request, response in zip(requests, responses, strict=True):
        yield Exchange(_request(request), _response(response)), response


def _request(node: Node) -> Request:
    headers = _headers(node["headers"])
    return Request(node["method"].method(), node["uri"].text(), headers, _body(node, headers))


def _response(node: Node) -> Response:
    status = node["status_code"] or node["status"]
    headers = _headers(node["headers"])
    body = _body(node, headers)
    code = (status["code"] if isinstance(status.value, dict) else status).status()
    return Response(code, headers, (Chunk(body),) if body else ())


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
