"""Errors in each of AWS's protocols. Its SDKs parse them strictly, and pick the exception by the code."""

import re
from enum import Enum, auto
from html import escape
from typing import NamedTuple

from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Chunk, Headers, Request, Response
from replay.traffic.jsonvalue import dump

_REQUEST_ID = "replay"
_S3_HOST = re.compile(r"(^|\.)s3(express)?[.-]([\w.-]{0,200}\.)?amazonaws\.com")
_ACTION, _VERSION = (re.compile(rb"(?:^|&)%s=([\w-]+)" % name) for name in (b"Action", b"Version"))
_EC2_VERSION = b"2016-11-15"
# Route 53, CloudFront and S3 Control. Every other REST service but S3 speaks JSON.
_XML_PATHS = ("/2013-04-01/", "/2020-05-31/", "/v20180820/")
# Every SDK but Python's names the service in its User-Agent.
_NAMED_SERVICE = re.compile(r"\bapi/([\w-]+)", re.IGNORECASE)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _Protocol(Enum):
    JSON = auto()
    CBOR = auto()
    XML = auto()
    EC2 = auto()
    S3 = auto()


class _Codes(NamedTuple):
    json: str
    xml: str
    ec2: str
    s3: str


_EXPIRED = _Codes("ExpiredTokenException", "ExpiredToken", "RequestExpired", "ExpiredToken")
_CODES = {
    400: _Codes("ValidationException", "ValidationError", "InvalidParameterValue", "InvalidRequest"),
    401: _Codes("UnrecognizedClientException", "InvalidClientTokenId", "AuthFailure", "InvalidAccessKeyId"),
    403: _Codes("AccessDeniedException", "AccessDenied", "UnauthorizedOperation", "AccessDenied"),
    404: _Codes("ResourceNotFoundException", "NotFound", "InvalidID", "NoSuchKey"),
    408: _Codes("RequestTimeoutException", "RequestTimeout", "RequestTimeout", "RequestTimeout"),
    409: _Codes("ConflictException", "ConcurrentModification", "IncorrectState", "OperationAborted"),
    429: _Codes("ThrottlingException", "Throttling", "RequestLimitExceeded", "SlowDown"),
    500: _Codes("InternalFailure", "InternalFailure", "InternalError", "InternalError"),
    503: _Codes("ServiceUnavailable", "ServiceUnavailable", "Unavailable", "ServiceUnavailable"),
}


def is_aws(request: Request) -> bool:
    """By what the client sends, since anybody's own server may run under `amazonaws.com`."""
    signs = ("x-amz-date", "x-amz-target", "amz-sdk-invocation-id")
    is_presigned = "x-amz-algorithm=" in request.address.query.lower()
    return any(map(request.headers.get, signs)) or is_presigned or _is_at_s3(request)


def aws_error(request: Request, failure: Failure) -> Response:
    """The code is in the body alone, so that a body of the user's own decides the exception."""
    protocol = _protocol(request)
    code, message = _code(request, protocol, failure), failure.text.encode("utf-8", "replace").decode()
    headers = [("x-amz-request-id" if protocol is _Protocol.S3 else "x-amzn-requestid", _REQUEST_ID)]
    if failure.retry_after is not None:
        headers += [*failure.headers, ("x-amz-retry-after", str(round(failure.retry_after * 1000)))]
    if protocol is _Protocol.JSON:
        asked = request.headers.media_type
        media_type = asked if asked.startswith("application/x-amz-json") else "application/json"
        body = dump({"__type": code, "message": message}).encode()
    elif protocol is _Protocol.CBOR:
        media_type, body = "application/cbor", _cbor({"__type": code, "message": message})
        headers.append(("smithy-protocol", "rpc-v2-cbor"))
    else:
        media_type, body = "text/xml", _xml(protocol, failure.status, code, message).encode()
    return Response(failure.status, Headers.of([("content-type", media_type), *headers]), (Chunk(body),))


def _protocol(request: Request) -> _Protocol:
    headers = request.headers
    if headers.get("smithy-protocol") == "rpc-v2-cbor":
        return _Protocol.CBOR
    if headers.get("x-amz-target"):
        return _Protocol.JSON
    is_form = headers.media_type == "application/x-www-form-urlencoded"
    fields = request.body if is_form else request.address.query.encode("utf-8", "replace")
    if _ACTION.search(fields) and (version := _VERSION.search(fields)):
        return _Protocol.EC2 if version[1] == _EC2_VERSION else _Protocol.XML
    if request.path.startswith(_XML_PATHS):
        return _Protocol.XML
    return _Protocol.S3 if _is_s3(request) else _Protocol.JSON


def _is_at_s3(request: Request) -> bool:
    return bool(_S3_HOST.search(request.address.netloc[:300]))


def _is_s3(request: Request) -> bool:
    headers = request.headers
    if ".amazonaws.com" in request.address.netloc:
        return _is_at_s3(request)
    if named := _NAMED_SERVICE.search(headers.get("user-agent")):
        return named[1].lower() == "s3"
    # MinIO, R2 and the like. Python's SDK sends the digest to no other service but Glacier.
    has_digest = headers.get("x-amz-content-sha256") and not headers.get("x-amz-glacier-version")
    return bool(has_digest) or "x-amz-algorithm=" in request.address.query.lower()


def _code(request: Request, protocol: _Protocol, failure: Failure) -> str:
    status = failure.status if failure.status in _CODES else 400 if failure.status < 500 else 503
    codes = _EXPIRED if failure.cause is Cause.EXPIRED else _CODES[status]
    if protocol is _Protocol.S3:
        return "NoSuchBucket" if status == 404 and request.method not in ("GET", "HEAD") else codes.s3
    if status == 500 and request.headers.get("x-amz-target").startswith("DynamoDB"):
        return "InternalServerError"
    return {_Protocol.XML: codes.xml, _Protocol.EC2: codes.ec2}.get(protocol, codes.json)


def _xml(protocol: _Protocol, status: int, code: str, message: str) -> str:
    said = f"<Code>{code}</Code><Message>{escape(_NOT_XML.sub(' ', message), quote=False)}</Message>"
    if protocol is _Protocol.S3:
        return f"<Error>{said}<RequestId>{_REQUEST_ID}</RequestId></Error>"
    if protocol is _Protocol.EC2:
        errors = f"<Errors><Error>{said}</Error></Errors>"
        return f"<Response>{errors}<RequestID>{_REQUEST_ID}</RequestID></Response>"
    error = f"<Error><Type>{'Sender' if status < 500 else 'Receiver'}</Type>{said}</Error>"
    return f"<ErrorResponse>{error}<RequestId>{_REQUEST_ID}</RequestId></ErrorResponse>"


def _cbor(members: dict[str, str]) -> bytes:
    """A small map of texts, each with a length of four bytes."""
    texts = (text.encode() for member in members.items() for text in member)
    return bytes([0xA0 + len(members)]) + b"".join(b"\x7a" + len(each).to_bytes(4) + each for each in texts)
