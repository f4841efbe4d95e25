"""What a recorded reply adds to the class of a call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from replay.trace.nature import Classed, Nature
from replay.trace.verbs import words
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, get_dict, leaves, walk

# As they are without case or punctuation.
_ASKS_FOR_PART = frozenset(
    """q query filter filters where sort sorts orderby limit offset cursor startcursor page pagesize pagetoken
    perpage maxresults topk""".split()  # noqa: SIM905
)
_HAS_MORE = frozenset(
    """hasmore nextcursor nextpage nextpagetoken nexttoken totalpages totalresults pageinfo
    pagination""".split()  # noqa: SIM905
)
# A `request_id` comes with reads as well.
_OWN_ID = re.compile(r"(?!request|trace|correlation)(\w+ )*(id|sid|uuid)")


@dataclass(frozen=True, slots=True)
class Answered:
    """A call that succeeded. One that is plain HTTP has its request and response too."""

    arguments: Json
    result: Json
    request: Request | None = None
    response: Response | None = None


def by_replies(classed: Classed, calls: Sequence[Answered]) -> Classed:
    """For calls that look alike, so that one which failed or found nothing is classed with the others."""
    if not calls or classed.nature not in (Nature.READ, Nature.EFFECT):
        return classed
    method = calls[0].request.method if calls[0].request else ""
    if method == "GET":
        is_document = classed.is_by_name and all(_is_document(each) for each in calls)
        return Classed(Nature.READ, "GET") if is_document else classed
    if classed.nature is Nature.READ:
        # Some frameworks answer every POST with 201, and many searches have an id, so it takes both.
        is_creating = any(_says_created(each) and (_location(each) or _has_new_id(each)) for each in calls)
        return Classed(Nature.EFFECT, "201 Created") if classed.is_by_name and is_creating else classed
    if all(_shows_fields_set(each) for each in calls):
        return replace(classed, why="the reply holds each field as sent", is_guess=False, is_idempotent=True)
    if classed.is_guess:
        if any(map(_is_page, calls)) and not any(map(_location, calls)):
            return Classed(Nature.READ, "a page of results")
        if any(_has_new_id(each) or _location(each) for each in calls):
            return replace(classed, why="a new id in the reply", is_guess=False)
        if any(map(_says_created, calls)):
            return replace(classed, why="201 Created", is_guess=False)
    return classed


def _says_created(call: Answered) -> bool:
    return call.response is not None and call.response.status == 201


def _location(call: Answered) -> str:
    return call.response.headers.get("location") if call.response and call.response.status < 303 else ""


def _record(result: Json) -> dict[str, Json]:
    """The reply's members, out of any envelope."""
    outer = get_dict(result)
    inner = get_dict(outer, "data") or get_dict(outer, "result")
    return {**{key: outer[key] for key in outer if key != "id" or "jsonrpc" not in outer}, **inner}


def _has_new_id(call: Answered) -> bool:
    sent = {str(value) for _, value in leaves(call.arguments)}
    sent.update(call.request.path.split("/") if call.request else ())
    ids = (value for key, value in _record(call.result).items() if _OWN_ID.fullmatch(" ".join(words(key))))
    return any(isinstance(value, (str, int)) and value and str(value) not in sent for value in ids)


def _is_page(call: Answered) -> bool:
    """A list, where the call asked for a part of something or the reply says that there is more."""
    record = _record(call.result)
    if "id" in record or not any(isinstance(each, list) for each in (call.result, *record.values())):
        return False
    asked = {"".join(words(key)): value for key, value in get_dict(call.arguments).items()}
    # A bulk write also has a filter, and lists what it changed. But it brings the change too.
    others = (value for key, value in asked.items() if key not in _ASKS_FOR_PART)
    if any(isinstance(node, dict) for value in others for _, node in walk(value)):
        return False
    return bool(_ASKS_FOR_PART & asked.keys() or _HAS_MORE & {"".join(words(key)) for key in record})


def _is_document(call: Answered) -> bool:
    """A form, a manual or a listing, which is what `GET /users/7/edit` brings."""
    is_html = call.response is not None and call.response.headers.media_type == "text/html"
    return (is_html and "</" in str(call.result)) or isinstance(call.result, list) or _is_page(call)


def _shows_fields_set(call: Answered) -> bool:
    """An update of one record, which then has the very values that were sent: they were set, not added."""
    sent, record = get_dict(call.arguments), _record(call.result)
    if (
        not call.request
        or not sent
        or any(key not in record or str(record[key]) != str(sent[key]) for key in sent)
    ):
        return False
    return str(record.get("id")) == call.request.path.rstrip("/").rpartition("/")[2]
