"""What faults on the events of a stream share: choosing the event."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Literal, Self

from pydantic import Field
from pydantic_core import from_json

from replay.faults.base import Fault
from replay.faults.site import NotApplicable, Site
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.codecs.location import Kind
from replay.traffic.conversation import ToolCall
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import Json, Path, brief, is_number, leaves
from replay.traffic.wire.body import Body
from replay.traffic.wire.jsonarray import TRAILER

type Part = Literal["text", "arguments"]

_KINDS = {"text": Kind.TEXT, "arguments": Kind.ARGUMENTS}
_MOST_TRIED = 48


class EventFault(Fault):
    part: Part | None = Field(None, description="Which deltas: `text` or `arguments`.")
    at: int | None = Field(
        None, ge=1, description="Which event of the stream, from 1; see `replay show --events`."
    )

    @abstractmethod
    def damage(self, stream: Body, index: int, fellows: list[int]) -> tuple[Body, str]:
        """The stream with the frame at `index` damaged, and a summary in which `{}` stands for the event.

        `fellows` are the frames of the same part.
        """

    def usable(self, fellows: list[int]) -> list[int]:
        return fellows

    def choices(self, site: Site) -> Iterator[Self]:
        count = len(site.stream.frames)
        if self.at is not None:
            if self.at > count:
                raise NotApplicable(f"it has only {count} events")
            if self.at - 1 not in (usable := self.usable(_frames(site, self.part))):
                listed = ", ".join(str(index + 1) for index in usable[:20]) or "none"
                raise NotApplicable(
                    f"event {self.at} does not suit; the {self.part or 'other'} events are: {listed}"
                )
            yield self
            return
        parts: list[Part | None] = [self.part] if self.part else ["arguments", "text"]
        if not site.decoded.is_model and not self.part:
            parts = [None]
        options = [self.given(part=part, at=at) for part in parts for at in self._positions(site, part)]
        if not options:
            raise NotApplicable(f"it streams too few {self.part or 'text or argument'} deltas")
        ranked = sorted(options, key=lambda option: -option._tells(site))
        # The best of each part come first, then what the fault offers besides, then the other positions.
        leaders = sorted({option.part: option for option in reversed(ranked)}.values(), key=ranked.index)
        yield from leaders
        yield from leaders[0].variants(site)
        yield from (option for option in ranked if option not in leaders)

    def variants(self, site: Site) -> list[Self]:
        """Other kinds of the same damage at the same event."""
        return []

    def weight(self, site: Site) -> int:
        if self.part == "text":
            return site.text_weight
        return super().weight(site)

    def apply(self, site: Site, rng: Random) -> Edit:
        index = (self.at or 1) - 1
        damaged, summary = self.damage(site.stream, index, _frames(site, self.part))
        return site.edit(summary.format(event_words(site, index)), damaged)

    def _positions(self, site: Site, part: Part | None) -> list[int]:
        """From the middle outward, and no more than a long stream can afford."""
        usable = self.usable(_frames(site, part))
        middle = len(usable) // 2
        ranks = sorted(range(len(usable)), key=lambda rank: abs(rank - middle))
        if part == "arguments":
            answer = site.answer
            numeric = {p.frame for p in answer.find(Kind.ARGUMENTS) if re.search(r"\d", str(answer.value(p)))}
            ranks.sort(key=lambda rank: usable[rank] not in numeric)
        return [usable[rank] + 1 for rank in ranks[:_MOST_TRIED]]

    def _tells(self, site: Site) -> int:
        """Arguments that can be read but say another number tell most: nothing stops the agent."""
        if self.part != "arguments":
            return 1
        damaged, _ = self.damage(site.stream, (self.at or 1) - 1, _frames(site, self.part))
        before = dict(leaves([call.arguments for call in site.answer.turn.calls]))
        calls = site.answer.with_body(damaged).turn.calls
        after = dict(leaves([call.arguments for call in calls]))
        if after == before:
            return 0
        if any(is_number(new) and new != before.get(path, new) for path, new in _leniently(calls)):
            return 4
        return 3 if after.keys() == before.keys() else 2


def _leniently(calls: Sequence[ToolCall]) -> Iterator[tuple[Path, Json]]:
    """The arguments as read by a client that closes unfinished JSON: 72.5, cut short, is 72."""
    for index, call in enumerate(calls):
        arguments = call.arguments
        if isinstance(arguments, str):
            with suppress(ValueError, TypeError):
                arguments = from_json(arguments, allow_partial=True)
        yield from (((index, *path), leaf) for path, leaf in leaves(arguments))


def _frames(site: Site, part: Part | None) -> list[int]:
    if part is None:
        return [index for index, frame in enumerate(site.stream.frames) if frame.data is not None]
    return list(dict.fromkeys(place.frame for place in site.answer.find(_KINDS[part])))


def delta_in(decoded: Decoded, index: int) -> tuple[str, Json] | None:
    """The piece of arguments or of text that an event carries, and which of the two it is."""
    answer = decoded.answer
    for part, kind in (("argument", Kind.ARGUMENTS), ("text", Kind.TEXT)):
        for place in answer.find(kind) if answer else ():
            if answer and place.frame == index:
                return part, answer.value(place)
    return None


def event_words(site: Site, index: int) -> str:
    delta = delta_in(site.decoded, index)
    return f"{delta[0]} delta {brief(delta[1], 40)}" if delta else f"event {index + 1}"


def ended_before(stream: Body, index: int) -> Body:
    """The stream cut in good order: an array is still closed."""
    closing = [frame for frame in stream.frames[index:] if frame.name == TRAILER.name]
    return stream.with_frames([*stream.frames[:index], *closing])


class PositionFault(Fault):
    """Puts something into a stream, before one of its events."""

    at: int | None = Field(None, ge=1, description="Before which event, from 1; by default midway.")

    def choices(self, site: Site) -> Iterator[Self]:
        count = len(site.stream.frames)
        deltas = {*_frames(site, "text"), *_frames(site, "arguments")} if site.decoded.is_model else ()
        frames = sorted(deltas) or _frames(site, None)
        if (self.at or 0) > count:
            raise NotApplicable(f"it has only {count} events")
        if not frames:
            raise NotApplicable("its stream has no events")
        last = _frames(site, None)[-1]
        return self.each("at", dict.fromkeys([frames[len(frames) // 2] + 1, 1, last + 1]))

    @property
    def index(self) -> int:
        return (self.at or 1) - 1
