"""Events of a stream repeated, lost, swapped, garbled or cut off."""

from dataclasses import replace
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Likelihood
from replay.faults.events import EventFault, ended_before
from replay.faults.registry import register
from replay.faults.site import Site
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.edit import Edit
from replay.traffic.http import Ending
from replay.traffic.jsonvalue import leaves, parse
from replay.traffic.wire.body import Body


class DeltaFault(EventFault):
    """Leaves every event well-formed, so that the damage may not show."""

    likelihood = Likelihood.RARE

    copies: Literal["one", "all"] = Field(
        "one", description="Where closing events repeat the value, change only the deltas (`one`), or `all`."
    )

    def variants(self, site: Site) -> list[Self]:
        answer = site.decoded.answer
        return self.also("copies", "all") if answer and any(p.is_copy for p in answer.locations) else []

    def apply(self, site: Site, rng: Random) -> Edit:
        edit = super().apply(site, rng)
        after = site.with_response(edit.response).decoded
        if self.copies == "all" and after.answer:
            edit = site.edit(f"{edit.summary}, in every copy", after.answer.with_copies_agreeing())
        return replace(edit, noticeable=_form(after) != _form(site.decoded))


@register("stream.duplicate")
class Duplicate(DeltaFault):
    """Send one event of a stream twice."""

    incident = "A gateway resumes a broken stream one event too early."

    def damage(self, stream: Body, index: int, fellows: list[int]) -> tuple[Body, str]:
        return stream.insert(index, [stream.frames[index]]), "{} sent twice"


@register("stream.drop")
class Drop(DeltaFault):
    """Leave one event out of a stream."""

    incident = "A proxy fails to parse one event and skips it."

    def damage(self, stream: Body, index: int, fellows: list[int]) -> tuple[Body, str]:
        return stream.splice(index, index + 1, []), "{} lost"


@register("stream.reorder")
class Reorder(DeltaFault):
    """Swap one event of a stream with the next of its kind."""

    incident = "A gateway relays events through a queue with several workers."

    def usable(self, fellows: list[int]) -> list[int]:
        return fellows[:-1]

    def damage(self, stream: Body, index: int, fellows: list[int]) -> tuple[Body, str]:
        other = fellows[fellows.index(index) + 1]
        frames = list(stream.frames)
        frames[index], frames[other] = frames[other], frames[index]
        return stream.with_frames(frames), "{} swapped with the next"


@register("stream.corrupt")
class Corrupt(EventFault):
    """Cut one event's payload in half, so that it is not JSON."""

    incident = "A relay with a fixed buffer clips a long event."
    likelihood = Likelihood.RARE

    def damage(self, stream: Body, index: int, fellows: list[int]) -> tuple[Body, str]:
        data = stream.frames[index].data or ""
        return stream.with_data(index, data[: len(data) // 2]), "{} garbled"


@register("stream.truncate")
class Truncate(EventFault):
    """End a stream just before one of its events."""

    incident = (
        "A load balancer's idle limit or a deploy closes the stream, and the HTTP body ends in good order."
    )
    likelihood = Likelihood.COMMON

    end: Literal["clean", "reset"] = Field(
        "clean", description="`clean` ends the body in good order; `reset` breaks it."
    )

    def damage(self, stream: Body, index: int, fellows: list[int]) -> tuple[Body, str]:
        if self.end == "clean":
            return ended_before(stream, index), "stream ends before {}"
        return stream.with_frames(stream.frames[:index]), "stream is reset before {}"

    def variants(self, site: Site) -> list[Self]:
        return self.also("end", "reset")

    def weight(self, site: Site) -> int:
        return 5 if self.part is None and site.is_final_answer else super().weight(site)

    def apply(self, site: Site, rng: Random) -> Edit:
        edit = super().apply(site, rng)
        ending = Ending.RESET if self.end == "reset" else Ending.COMPLETE
        # A tool's stream of events may have no last word whose absence would show.
        shows = self.end == "reset" or site.decoded.is_model or site.decoded.result is not None
        return replace(edit, response=replace(edit.response, ending=ending), noticeable=shows)


def _form(decoded: Decoded) -> object:
    """What a client can check without knowing the right answer."""
    if not decoded.answer:
        return decoded.result is None
    turn = decoded.turn
    calls = [(c.name, c.id, [(path, type(leaf)) for path, leaf in leaves(c.arguments)]) for c in turn.calls]
    return turn.stop, turn.complete, turn.error, bool(turn.text), parse(turn.text) is None, calls
