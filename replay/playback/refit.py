"""A recorded response, fitted to this run: its ids, its clock, the form that it asked for."""

import re
from collections.abc import Mapping
from dataclasses import replace
from email.utils import formatdate
from itertools import accumulate
from random import Random

from replay.cassette.redact.placeholders import PLACEHOLDER
from replay.faults.calls import fresh_id
from replay.trace.waits import asked_wait
from replay.traffic.codecs.answer import Answer
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.codecs.location import Kind
from replay.traffic.http import Chunk, Headers, Response
from replay.traffic.jsonvalue import Json, leaves, map_leaves

_ID_KEYS = ("id", "item_id", "responseId")


def with_run_ids(decoded: Decoded, renamed: Mapping[str, str]) -> Response:
    """Where the response repeats an id that the agent made up, it gets the one made up this time."""
    pattern = re.compile("|".join(map(_whole, sorted(renamed, key=len, reverse=True))))

    def rename(value: Json) -> Json:
        if type(value) is int and renamed.get(str(value), "").isdecimal():
            return int(renamed[str(value)])
        return pattern.sub(lambda found: renamed[found.group()], value) if isinstance(value, str) else value

    response = decoded.response
    if answer := decoded.answer:
        # Through the locations, since an id may be split across deltas.
        slots = {(p.kind, p.slot) for p in answer.locations if p.kind in (Kind.TEXT, Kind.ARGUMENTS)}
        for kind, slot in slots:
            if (new := map_leaves(old := answer.joined(kind, slot), rename)) != old:
                answer = answer.with_joined(kind, new, slot).with_copies_agreeing()
        return response if answer is decoded.answer else answer.body.into(response)
    response = replace(
        response, headers=Headers.of((name, rename(value)) for name, value in response.headers)
    )
    body = response.body
    new_body = rename(body.decode("utf-8", "surrogateescape")).encode("utf-8", "surrogateescape")
    return response if new_body == body else response.with_body(new_body)


def _whole(name: str) -> str:
    """A number is not renamed inside a longer one."""
    if PLACEHOLDER.fullmatch(name):
        return rf"{name}(?!\d)"
    return rf"(?<![\d.]){name}(?!\.?\d)" if name.isdecimal() else re.escape(name)


def with_fresh_ids(answer: Answer, rng: Random) -> Answer:
    """Of its calls, and of the message and its parts: frameworks merge messages that share an id."""
    arguments = {(each.frame, each.path) for each in answer.locations if each.kind is Kind.ARGUMENTS}
    places = {(each.frame, each.path): None for each in answer.locations if each.kind is Kind.CALL_ID}
    for frame, value in answer.body.values():
        for path, _ in leaves(value):
            above = ((frame, path[:depth]) for depth in range(len(path)))
            if path and path[-1] in _ID_KEYS and arguments.isdisjoint(above):
                places[frame, path] = None
    olds = {place: old for place in places if isinstance(old := answer.body.get(*place), str)}
    fresh = {old: fresh_id(old, rng) for old in dict.fromkeys(olds.values())}
    return answer.with_body(answer.body.with_values((*place, fresh[old]) for place, old in olds.items()))


def with_current_dates(response: Response, now: float) -> Response:
    """A Retry-After date keeps its distance from the present, or it would always lie in the past."""
    if response.accepted or ":" not in response.headers.get("retry-after"):
        return response
    if (wait := asked_wait(response)) is None:
        return response
    sent = int(now + response.delay)
    headers = response.headers.with_value("date", formatdate(sent, usegmt=True))
    return replace(response, headers=headers.with_value("retry-after", formatdate(sent + wait, usegmt=True)))


def as_timed(response: Response) -> Response:
    """With the times of this run, in which only injected delays take any."""
    times = list(accumulate((chunk.delay for chunk in response.chunks), initial=response.delay))
    chunks = tuple(Chunk(chunk.data, at) for chunk, at in zip(response.chunks, times[1:], strict=True))
    return replace(response, chunks=chunks, at=response.delay, delay=0.0)
