"""A tool call made twice."""

from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Likelihood
from replay.faults.calls import CallFault, fresh_id
from replay.faults.registry import register
from replay.faults.site import Site
from replay.model.edit import Edit


@register("call.duplicate")
class DuplicateCall(CallFault):
    """Make the model ask for the same tool call twice in one answer."""

    incident = "With parallel tool calls on, models do repeat a call."
    likelihood = Likelihood.COMMON

    id: Literal["fresh", "same"] = Field("fresh", description="Whether the repeat has an id of its own.")

    def apply(self, site: Site, rng: Random) -> Edit:
        _, call = self.chosen(site)
        repeat = replace(call, id=fresh_id(call.id, rng)) if self.id == "fresh" else call
        return site.edit(f"{call.name} asked for twice", site.answer.with_call(repeat))
