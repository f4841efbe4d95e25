"""Plain HTTP tools: whatever no other codec claims."""

import hashlib
import re
from urllib.parse import parse_qsl

from replay.traffic import jsonvalue
from replay.traffic.codecs.base import ToolCodec
from replay.traffic.codecs.errors.services import plain_error, reported_failure, service_error
from replay.traffic.codecs.mcp_messages import answering, messages_in
from replay.traffic.failure import Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json
from replay.traffic.wire.body import Body

_NOT_JSON = object()
_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)
_PART_NAME = re.compile(rb'[; ]name="([^"]*)"', re.IGNORECASE)


class PlainHttp(ToolCodec):
    protocol = "http"

    def claims(self, request: Request) -> bool:
        return True

    def error(self, request: Request, failure: Failure) -> Response:
        return service_error(request, self.payload(request), failure) or plain_error(failure)

    def tool_failure(self, request: Request, message: str) -> Response | None:
        return reported_failure(request, self.payload(request), message)

    def payload(self, request: Request) -> Json:
        if not request.body:
            return None
        # Before the content type, since curl labels JSON as a form unless told otherwise.
        if (value := jsonvalue.parse(request.body, _NOT_JSON)) is not _NOT_JSON:
            # A JSON-RPC client numbers its calls, so a retry has a new id.
            calls = [{key: each[key] for key in each if key != "id"} for each in messages_in(value)]
            return value if not calls else calls if isinstance(value, list) else calls[0]
        if boundary := _BOUNDARY.search(request.headers.get("content-type")):
            return _multipart(request.body, boundary.group(1).encode())
        if request.headers.media_type == "application/x-www-form-urlencoded":
            return form_fields(request.body.decode("utf-8", "replace"))
        return _text_or_digest(request.body)

    def reply(self, request: Request, recorded: Response) -> Response:
        if b'"jsonrpc"' not in request.body:
            return recorded
        return answering(request, recorded, self.body(request, recorded))

    def result(self, body: Body) -> Json:
        if body.streamed or not body.frames:
            return None
        frame = body.frames[0]
        is_text = frame.data is not None and frame.data.encode() == frame.raw
        return frame.value if frame.value is not None or not is_text else frame.data

    def with_result(self, body: Body, result: Json) -> Body:
        if isinstance(result, str) and body.frames[0].value is None:
            return body.with_data(0, result)
        return body.with_value(0, (), result)


def form_fields(encoded: str) -> dict[str, Json]:
    """A query or form as an object. A repeated name keeps its values in order."""
    return _grouped(parse_qsl(encoded, keep_blank_values=True))


def _grouped(pairs: list[tuple[str, str]]) -> dict[str, Json]:
    fields: dict[str, list[str]] = {}
    for name, value in pairs:
        fields.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _multipart(body: bytes, boundary: bytes) -> dict[str, Json]:
    pairs = []
    for part in body.split(b"--" + boundary)[1:-1]:
        head, _, content = part.partition(b"\r\n\r\n")
        name = _PART_NAME.search(head)
        label = name.group(1).decode("utf-8", "replace") if name else ""
        pairs.append((label, _text_or_digest(content.removesuffix(b"\r\n"))))
    return _grouped(pairs)


def _text_or_digest(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"<{len(data)} bytes, sha256 {hashlib.sha256(data).hexdigest()}>"
