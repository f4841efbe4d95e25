"""An answer that says it is another."""

from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import leaves

_KEYS = {"model": ("model", "modelVersion"), "id": ("id", "responseId")}


@register("model.identity")
class Identity(Fault):
    """Make the response name another model, or carry another id."""

    incident = "An alias moves to a new snapshot, or a gateway puts in names of its own."
    likelihood = Likelihood.RARE
    noticeable = False

    how: Literal["model", "id"] | None = Field(None, description="Which of the two.")
    value: str = Field("other-2", description="What it says instead.")

    def apply(self, site: Site, rng: Random) -> Edit:
        body, keys = site.answer.body, _KEYS[self.how or "model"]
        call_ids = {call.id for call in site.answer.turn.calls}
        found = [
            (frame, path, value)
            for frame, document in body.values()
            for path, value in leaves(document)
            if 0 < len(path) <= 2 and path[-1] in keys and isinstance(value, str) and value not in call_ids
        ]
        if not found:
            raise NotApplicable(f"it states no {self.how}")
        changes = ((frame, path, self.value) for frame, path, value in found if value == found[0][2])
        return site.edit(f"{self.how} is {self.value} (was {found[0][2]})", body.with_values(changes))
