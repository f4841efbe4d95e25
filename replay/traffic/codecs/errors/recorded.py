"""A new error in the shape of one that the same service gave in the recording."""

import re
from collections.abc import Mapping

from replay.traffic.failure import Failure, status_phrase
from replay.traffic.http import Response
from replay.traffic.jsonvalue import Json, is_number, parse

_MOST_BYTES = 64 * 1024
# Their codes tell of that one request, as `already_refunded` does, and would be a lie about another.
_PARTICULAR = (400, 402, 409, 410, 412, 422)
_MESSAGE_KEY = re.compile(r"(message|msg|detail|title|description|summary)s?$")
_CODE_KEY = re.compile(r"(code|type|status|reason|error|kind|tag)s?$")
_WAIT_KEY = re.compile(r"retry[-_]?after")
# The same in every error of a service.
_CONSTANTS = ("", "error", "fail", "failed", "failure")


def is_pattern(response: Response) -> bool:
    """Whether it is an error of the service's own, and not the page of a gateway in front of it."""
    if response.status < 400 or len(body := response.body) > _MOST_BYTES:
        return False
    return isinstance(value := parse(body), dict | list) and bool(value)


def error_like(patterns: Mapping[int, Response], failure: Failure) -> Response | None:
    """`patterns` are by status. The nearest keeps its members, and says this failure in them."""
    if not patterns or failure.status < 400:
        return None
    status = min(patterns, key=lambda each: (each != failure.status, each // 100 != failure.status // 100))
    pattern = patterns[status]
    body = _reworded(parse(pattern.body), "", status, failure)
    response = Response.of_json(failure.status, body, failure.headers)
    if "json" not in pattern.headers.media_type:
        return response
    headers = response.headers.with_value("content-type", pattern.headers.get("content-type"))
    return Response(failure.status, headers, response.chunks)


def _reworded(value: Json, key: str, status: int, failure: Failure) -> Json:
    if isinstance(value, dict):
        return {name: _reworded(member, name.lower(), status, failure) for name, member in value.items()}
    if isinstance(value, list):
        return [_reworded(first, key, status, failure) for first in value[:1]]
    if value in (status, str(status)):
        return str(failure.status) if isinstance(value, str) else failure.status
    if is_number(value) and _WAIT_KEY.match(key) and failure.retry_after is not None:
        return failure.retry_after * (1000 if key.endswith("ms") else 1)
    if not isinstance(value, str) or value.lower() in _CONSTANTS:
        return value
    if " " in value or _MESSAGE_KEY.search(key):
        return failure.text
    if not _CODE_KEY.search(key) or (status == failure.status and status not in _PARTICULAR):
        return value
    return "about:blank" if "/" in value else _spelled_like(value, status_phrase(failure.status))


def _spelled_like(code: str, phrase: str) -> str:
    words = re.findall(r"\w+", phrase)
    if code.isupper() or code.islower():
        joined = ("-" if "-" in code else "_").join(words)
        return joined.upper() if code.isupper() else joined.lower()
    joined = "".join(word.capitalize() for word in words)
    return joined if code[0].isupper() else joined[0].lower() + joined[1:]
