"""What a fault must provide."""

import inspect
from abc import abstractmethod
from collections.abc import Iterable
from enum import StrEnum
from random import Random
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from replay.faults.site import Site
from replay.model.edit import Edit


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
    replaces: ClassVar[bool] = False
    """It stands in for the response, rather than changing it. The upstream did not do the work,
    unless the fault has a `committed` parameter that says so."""
    default_target: ClassVar[str] = ""
    """Where it goes if the spec does not say; empty for the one most telling site."""
    default_schedule: ClassVar[str] = ""
    """Schedule parameters that hold unless the spec gives them, such as `times=always,p=0.3`."""
    is_preset: ClassVar[bool] = False
    """A known name for another fault with set parameters, so a campaign need not try it."""

    @classmethod
    def summary(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split("\n\n")[0].split())

    def choices(self, site: Site) -> Iterable[Self]:
        """The ways to fill in the open parameters here, most telling first. May raise NotApplicable."""
        return (self,)

    @abstractmethod
    def apply(self, site: Site, rng: Random) -> Edit:
        """Called on one of `choices`. Randomness comes from `rng` alone. May raise NotApplicable."""

    def weight(self, site: Site) -> int:
        """How telling the site is, for a spec that names none: damage near an effect tells most."""
        if site.asks_for_effect or site.is_effect:
            return 3 if site.asks_for_effect else 4
        return 2 if site.step.tool else int(site.is_final_answer)

    def given(self, **parameters: Any) -> Self:
        return self.model_copy(update=parameters)
