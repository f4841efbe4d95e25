"""Events of a stream repeated, lost, swapped or cut off."""

from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Likelihood
from replay.faults.events import EventFault
from replay.faults.registry import register
from replay.faults.site import Site
from replay.model.edit import Edit
from replay.model.http import Ending
from replay.wire.body import Body


@register("stream.duplicate")
class Duplicate(EventFault):
    """Send one event of a stream twice."""

    incident = "A gateway resumes a broken stream one event too early."
    likelihood = Likelihood.RARE

    def damage(self, stream: Body, index: int, fellows: list[int]) -> Body:
        return stream.insert(index, [stream.frames[index]])

    def describe(self, event: str) -> str:
        return f"{event} sent twice"


@register("stream.drop")
class Drop(EventFault):
    """Leave one event out of a stream."""

    incident = "A proxy fails to parse one event and skips it."
    likelihood = Likelihood.RARE

    def damage(self, stream: Body, index: int, fellows: list[int]) -> Body:
        return stream.splice(index, index + 1, [])

    def describe(self, event: str) -> str:
        return f"{event} lost"


@register("stream.reorder")
class Reorder(EventFault):
    """Swap one event of a stream with the next of its kind."""

    incident = "A gateway relays events through a queue with several workers."
    likelihood = Likelihood.RARE

    def usable(self, fellows: list[int]) -> list[int]:
        return fellows[:-1]

    def damage(self, stream: Body, index: int, fellows: list[int]) -> Body:
        other = fellows[fellows.index(index) + 1]
        frames = list(stream.frames)
        frames[index], frames[other] = frames[other], frames[index]
        return stream.with_frames(frames)

    def describe(self, event: str) -> str:
        return f"{event} swapped with the next"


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

    def damage(self, stream: Body, index: int, fellows: list[int]) -> Body:
        return stream.with_frames(stream.frames[:index])

    def describe(self, event: str) -> str:
        return f"stream {'ends' if self.end == 'clean' else 'is reset'} before {event}"

    def weight(self, site: Site) -> int:
        return 5 if self.part is None and site.is_final_answer else super().weight(site)

    def apply(self, site: Site, rng: Random) -> Edit:
        edit = super().apply(site, rng)
        ending = Ending.RESET if self.end == "reset" else Ending.COMPLETE
        return replace(edit, response=replace(edit.response, ending=ending), noticeable=True)
