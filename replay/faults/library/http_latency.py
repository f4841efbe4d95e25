"""A response that is late."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.parameters import Seconds
from replay.faults.registry import register
from replay.faults.site import Site
from replay.model.edit import Edit


@register("http.latency")
class Latency(Fault):
    """Hold the response back. The upstream does the work, even if the client gives up waiting."""

    incident = "An overloaded upstream answers after the client's timeout."
    likelihood = Likelihood.COMMON

    seconds: Seconds | None = Field(None, description="How long, such as `30s` or `250ms`; 2 s by default.")
    jitter: Seconds = Field(0, description="Up to this much more or less, drawn from the seed.")

    def choices(self, site: Site) -> Iterator[Self]:
        yield from (
            self.given(seconds=seconds) for seconds in ([2, 30] if self.seconds is None else [self.seconds])
        )

    def apply(self, site: Site, rng: Random) -> Edit:
        delay = round(max(0.0, (self.seconds or 0) + rng.uniform(-self.jitter, self.jitter)), 3)
        return site.edit(
            f"answered {delay:g} s late", replace(site.response, delay=site.response.delay + delay)
        )
