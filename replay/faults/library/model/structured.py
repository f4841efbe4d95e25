"""An answer that should be JSON of a given shape, and is not."""

from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.faults.values import retyped
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import dump, get_list, parse, without


@register("model.bad_json")
class BadAnswer(Fault):
    """Break an answer that is JSON: its syntax, or its schema."""

    incident = "Without constrained decoding, models wrap JSON in prose, stop short, or miss a field."
    likelihood = Likelihood.COMMON

    how: Literal["cut", "missing", "fenced", "retyped"] | None = Field(
        None,
        description="Without its end, without a field, in a code fence, or with a field of another type.",
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        text = site.answer.turn.text.strip()
        if not isinstance(value := parse(text), (dict, list)):
            raise NotApplicable("its answer is not JSON")
        if self.how == "cut":
            return site.edit("JSON answer lacks its end", site.answer.with_text(text[:-1]))
        if self.how == "fenced":
            fenced = f"Here is the JSON:\n```json\n{text}\n```"
            return site.edit("JSON answer comes in a code fence", site.answer.with_text(fenced))
        if not isinstance(value, dict) or not value:
            raise NotApplicable("its answer has no fields")
        required = get_list(site.decoded.prompt().answer_schema, "required")
        key = next((key for key in value if key in required), next(iter(value)))
        changed = without(value, (key,)) if self.how == "missing" else {**value, key: retyped(value[key])}
        edit = site.edit(f"{key} of the JSON answer is {self.how}", site.answer.with_text(dump(changed)))
        return replace(edit, noticeable=self.how == "retyped" or key in required)
