"""JSON that is written otherwise, well or badly.

A tool's result often reaches the model as text, so only a model's response is harmless to respell.
"""

import json
from collections.abc import Callable, Collection
from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.faults.values import with_note
from replay.traffic.codecs.location import Kind
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import Json, Path, dump
from replay.traffic.wire.body import Body


@register("json.malformed")
class Malformed(Fault):
    """Send a body, or a stream's last message, that is not JSON."""

    incident = "A server dies in mid-write, prints a warning into its output, or writes its answer twice."

    how: Literal["cut", "text", "twice", "comma"] | None = Field(
        None, description="Cut in half, plain text, the document twice, or a trailing comma."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        documents = _documents(site.body)
        if site.decoded.is_model and site.body.streamed:
            raise NotApplicable("it is streamed; see stream.corrupt")
        data = (site.body.frames[documents[-1]].data or "").strip()
        summary, broken = {
            "cut": ("is cut in half", data[: len(data) // 2]),
            "text": ("is plain text", "Warning: the connection pool is exhausted"),
            "twice": ("comes twice", data + data),
            "comma": ("has a trailing comma", f"{data[:-1]},{data[-1:]}"),
        }[self.how or "cut"]
        return site.edit(f"JSON {summary}", site.body.with_data(documents[-1], broken))


@register("json.key_order")
class KeyOrder(Fault):
    """Write the members of each object in reverse order. Harmless in a model's response."""

    incident = "Many serialisers keep no order."
    likelihood = Likelihood.COMMON
    noticeable = False

    def apply(self, site: Site, rng: Random) -> Edit:
        # Arguments are what the model said, and agents pass them on and print them.
        answer = site.decoded.answer
        kept = {(p.frame, *p.path) for p in answer.locations if p.kind is Kind.ARGUMENTS} if answer else set()
        return _respelled(
            site, "keys in reverse order", lambda at, value: dump(_reversed(value, (at,), kept))
        )


@register("json.whitespace")
class Whitespace(Fault):
    """Write the JSON with other white space. Harmless in a model's response."""

    incident = "A gateway parses a response and writes it out again."
    noticeable = False

    def apply(self, site: Site, rng: Random) -> Edit:
        indent = None if site.body.streamed else 3
        return _respelled(
            site,
            "other white space",
            lambda _, value: json.dumps(value, indent=indent, separators=(" , ", " : ")),
        )


@register("json.extra")
class ExtraField(Fault):
    """Add an unknown field. Harmless in a model's response; in a tool's result it reaches the model."""

    incident = "APIs add fields without notice, and do not count that as a breaking change."
    likelihood = Likelihood.COMMON
    noticeable = False

    def apply(self, site: Site, rng: Random) -> Edit:
        summary = "an unknown field, served_by"
        if site.decoded.is_model:
            return _respelled(site, summary, lambda _, value: dump(_with_extra(value)))
        if not isinstance(site.result, (dict, list)):
            raise NotApplicable("it holds no JSON object or array")
        return site.edit_result(summary, _with_extra(site.result))


def _with_extra(value: Json) -> Json:
    record = value[0] if isinstance(value, list) and value else value
    return with_note(value, "served_by", "edge-7") if isinstance(record, dict) else value


def _documents(body: Body) -> list[int]:
    if not (found := [index for index, value in body.values() if isinstance(value, (dict, list))]):
        raise NotApplicable("it holds no JSON object or array")
    return found


def _respelled(site: Site, summary: str, spell: Callable[[int, Json], str]) -> Edit:
    body, frames = site.body, list(site.body.frames)
    for at in _documents(body):
        frames[at] = body.framing.rewrite(frames[at], spell(at, frames[at].value))
    return replace(site.edit(summary, body.with_frames(frames)), harmless=site.decoded.is_model)


def _reversed(value: Json, path: Path, kept: Collection[Path]) -> Json:
    if isinstance(value, dict) and path not in kept:
        return {key: _reversed(value[key], (*path, key), kept) for key in reversed(value)}
    if isinstance(value, list):
        return [_reversed(member, (*path, index), kept) for index, member in enumerate(value)]
    return value
