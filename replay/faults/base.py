"""What a fault must provide."""

import inspect
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from enum import StrEnum
from random import Random
from typing import Any, ClassVar, Self, get_args

from pydantic import BaseModel, ConfigDict

from replay.faults.site import Site
from replay.traffic.edit import Edit


class Likelihood(StrEnum):
    COMMON = "common"
    OCCASIONAL = "occasional"
    RARE = "rare"


class Fault(BaseModel):
    """Parameters are the fields. One that is None is left open, for `choices` to fill in.

    The first paragraph of the docstring is the summary in the catalogue.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    name: ClassVar[str]
    incident: ClassVar[str]
    """The real incident that it stands for."""
    likelihood: ClassVar[Likelihood] = Likelihood.OCCASIONAL
    noticeable: ClassVar[bool] = True
    """Whether a client could tell. `apply` may rule it out for one edit."""
    harmless: ClassVar[bool] = False
    """Whether it is legal, and so must not alter behaviour. `apply` may also say so of one edit."""
    replaces: ClassVar[bool] = False
    """It stands in for the response, rather than changing it. The upstream did not do the work,
    unless the fault has a `committed` parameter that says so."""
    default_target: ClassVar[str] = ""
    """Where it goes if the spec does not say; empty for the one most telling site."""
    default_schedule: ClassVar[str] = ""
    """Schedule parameters that hold unless the spec gives them, such as `times=always,p=0.3`."""
    is_preset: ClassVar[bool] = False
    """A known name for another fault with set parameters, so a campaign need not try it."""
    opt_in: ClassVar[bool] = False
    """A campaign tries it only if asked, or against a write: it needs a value, or its verdict is foregone."""

    @classmethod
    def summary(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split("\n\n")[0].split())

    def choices(self, site: Site) -> Iterable[Self]:
        """The ways to fill in the open parameters here, most telling first. May raise NotApplicable."""
        return self.ways()

    @abstractmethod
    def apply(self, site: Site, rng: Random) -> Edit:
        """Called on one of `choices`. Randomness comes from `rng` alone. May raise NotApplicable."""

    def weight(self, site: Site) -> int:
        """How telling the site is, for a spec that names none: damage near an effect tells most."""
        if site.asks_for_effect or site.is_effect:
            return 3 if site.asks_for_effect else 4
        return 2 if site.step.tool else int(site.is_final_answer)

    def least_tried(self, site: Site) -> int:
        """How many of its choices here a campaign must try, where a few cannot stand for the rest."""
        return 0

    def given(self, **parameters: Any) -> Self:
        return self.model_copy(update=parameters)

    def each(self, key: str, values: Iterable[Any]) -> Iterator[Self]:
        """The fault with each of the values for a parameter, if that is open."""
        if getattr(self, key) is not None:
            return iter([self])
        return (self.given(**{key: value}) for value in values)

    def ways(self) -> list[Self]:
        """The fault in each of its ways: the choices of an open parameter `how`, in their order."""
        field = type(self).model_fields.get("how")
        return list(self.each("how", fixed_choices(field.annotation))) if field else [self]

    def also(self, key: str, value: Any) -> list[Self]:
        """The variant with another value in place of a default, unless the user chose the value."""
        return [] if key in self.model_fields_set else [self.given(**{key: value})]


def fixed_choices(annotation: Any) -> list[str]:
    """The words that a `Literal`, or a union with one, allows."""
    if isinstance(annotation, str):
        return [annotation]
    members = get_args(getattr(annotation, "__value__", annotation))
    return [word for member in members for word in fixed_choices(member)]


def mixed[A, B](first: Iterable[A], second: Iterable[B]) -> Iterator[tuple[A, B]]:
    """Every pair from two ranked lists, in an order in which the first few differ in both."""
    rows, columns = list(first), list(second)
    for total in range(len(rows) + len(columns) - 1):
        for column in reversed(range(max(0, total - len(rows) + 1), min(total + 1, len(columns)))):
            yield rows[total - column], columns[column]
