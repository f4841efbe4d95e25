"""A field of a JSON response with another value."""

from collections.abc import Iterator
from random import Random
from typing import Self

from pydantic import Field

from replay.faults.base import Likelihood
from replay.faults.fields import FieldFault, ResultFieldFault
from replay.faults.parameters import JsonText
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.faults.values import Edge, Wrong, edge, wrong
from replay.traffic.jsonvalue import Json, Path, brief, get, parse, with_value


@register("json.wrong")
class WrongValue(ResultFieldFault):
    """Give a field of a tool's result a value that is plausible but wrong."""

    incident = "Cents come for dollars, a credit for a debit, or a value from the neighbouring record."
    noticeable = False

    how: Wrong | None = Field(
        None,
        description="Times 100, another of the result's values, negated, one more, or a boolean turned over.",
    )

    def suits(self, value: Json) -> bool:
        return value is not None and not isinstance(value, (dict, list))

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        return _changed(document, path, wrong(get(document, *path), self.how, document, rng))


@register("json.edge")
class EdgeValue(ResultFieldFault):
    """Give a field of a tool's result a value at the edge of its type."""

    incident = "Real records hold empty strings, quotes, emoji, zeros and numbers too large for a double."
    likelihood = Likelihood.RARE
    # The tool may well mean it, and an agent that passes it on has done nothing wrong.
    noticeable = False

    how: Edge | None = Field(None, description="Which edge.")

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        return _changed(document, path, edge(get(document, *path), self.how))


@register("json.set")
class SetValue(FieldFault):
    """Give a field of a JSON response a value of your choice."""

    incident = "Whatever you have seen: a moderation flag, a low confidence, a status that is new."
    noticeable = False
    opt_in = True

    value: JsonText | None = Field(None, description="The value: JSON, or else text.")

    def choices(self, site: Site) -> Iterator[Self]:
        if self.path is None or self.value is None:
            raise NotApplicable("it needs path= and value=")
        return super().choices(site)

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        return _changed(document, path, parse(self.value or "", self.value))


def _changed(document: Json, path: Path, new: Json) -> tuple[Json, str]:
    old = get(document, *path)
    if new == old and type(new) is type(old):
        raise NotApplicable("it has that value already")
    return with_value(document, path, new), f"is {brief(new, 40)} (was {brief(old, 40)})"
