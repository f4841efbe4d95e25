"""What Amazon Bedrock's APIs share: the model in the URL, the event stream, and errors."""

import re
from collections.abc import Iterator

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.codecs.urlmodel import model_in_url, with_model_in_url
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import get
from replay.traffic.wire.body import Body
from replay.traffic.wire.eventstream import EVENT_STREAM, WRAPPED_CHUNKS, is_exception
from replay.traffic.wire.framing import WHOLE, Frame, Framing

_FRAMINGS: dict[str, Framing] = {
    "converse": WHOLE,
    "converse-stream": EVENT_STREAM,
    "invoke": WHOLE,
    "invoke-with-response-stream": WRAPPED_CHUNKS,
}
_PATH = re.compile(rf"/model/(?P<model>.{{1,4096}})/(?P<action>{'|'.join(_FRAMINGS)})/?$")
_EXCEPTIONS = {
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
    529: "ServiceUnavailableException",
}
_STREAM_EXCEPTIONS = {
    400: "validationException",
    429: "throttlingException",
    500: "internalServerException",
    503: "serviceUnavailableException",
    529: "serviceUnavailableException",
}


class Bedrock(ModelCodec):
    protocol = "bedrock"

    def framing(self, request: Request, response: Response) -> Framing:
        sniffed = super().framing(request, response)
        is_stream = sniffed is EVENT_STREAM or (response.accepted and not response.body.startswith(b"{"))
        return asked_framing(request) if is_stream and asked_framing(request).streamed else sniffed

    def error(self, request: Request, failure: Failure) -> Response:
        fallback = "InternalServerException" if failure.status >= 500 else "ValidationException"
        name = _EXCEPTIONS.get(failure.status, fallback)
        if failure.cause is Cause.QUOTA and failure.status != 429:
            name = "ServiceQuotaExceededException"
        headers = [("x-amzn-errortype", name), ("x-amzn-requestid", "replay"), *failure.headers]
        if failure.retry_after is not None:
            headers.append(("x-amz-retry-after", str(round(failure.retry_after * 1000))))
        return Response.of_json(failure.status, {"message": _message(failure)}, headers)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        name = _STREAM_EXCEPTIONS.get(failure.status, "modelStreamErrorException")
        return body.framing.frame({"message": _message(failure)}, name)

    def with_model(self, request: Request, model: str) -> Request:
        return with_model_in_url(_PATH, request, model)


def action(request: Request) -> str:
    """The last part of a Bedrock request's path; empty for any other request."""
    found = _PATH.search(request.path) if request.method == "POST" else None
    return found["action"] if found else ""


def model_id(request: Request) -> str:
    return model_in_url(_PATH, request)


def asked_framing(request: Request) -> Framing:
    return _FRAMINGS.get(action(request), WHOLE)


def exception_locations(body: Body) -> Iterator[Location]:
    for frame, value in body.values():
        if is_exception(body.frames[frame].name):
            yield Location(Kind.ERROR, frame, tuple(key for key in ("message",) if get(value, key)))


def _message(failure: Failure) -> str:
    if failure.cause is Cause.OVERFLOW:
        return "Input is too long for requested model."
    if failure.message or failure.status != 429:
        return failure.text
    spent = "tokens per day" if failure.cause is Cause.QUOTA else "requests"
    return f"Too many {spent}, please wait before trying again."
