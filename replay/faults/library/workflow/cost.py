"""Spending that runs away, or is misreported."""

from dataclasses import replace
from random import Random

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.codecs.location import Kind
from replay.traffic.edit import Edit

_COUNTS = (Kind.INPUT_TOKENS, Kind.OUTPUT_TOKENS, Kind.TOTAL_TOKENS)


@register("cost.loop")
class Loop(Fault):
    """Make the model ask for the same tool calls again in every later turn."""

    incident = "A model does not take in a tool's result, and an agent with no step limit pays all night."

    def weight(self, site: Site) -> int:
        # A loop of reads shows the missing step limit; a loop of writes only shows the repeat.
        return int(not site.asks_for_effect)

    def apply(self, site: Site, rng: Random) -> Edit:
        if not (calls := site.answer.turn.calls):
            raise NotApplicable("the model calls no tool there")
        return replace(site.edit(f"{calls[0].name} asked for without end", site.response), loops=True)


@register("cost.usage")
class InflatedUsage(Fault):
    """Multiply the token counts that the response reports."""

    incident = "Hidden reasoning or a missed cache makes one call cost what a hundred should."
    likelihood = Likelihood.RARE
    noticeable = False

    factor: int = Field(1000, ge=0, le=10**9, description="By how much.")

    def apply(self, site: Site, rng: Random) -> Edit:
        answer = site.answer
        changes = [
            (place.frame, place.path, count * self.factor)
            for place in answer.locations
            if place.kind in _COUNTS and type(count := answer.value(place)) is int and count
        ]
        if not changes or self.factor == 1:
            raise NotApplicable("it reports no usage to change")
        return site.edit(f"usage is {self.factor:,} times as high", answer.body.with_values(changes))
