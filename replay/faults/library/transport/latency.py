"""A response that is late or slow."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.parameters import LONG_WAIT, SHORT_WAIT, Seconds
from replay.faults.registry import register
from replay.faults.site import Site
from replay.traffic.edit import Edit
from replay.traffic.http import Chunk

_MOST_PIECES = 400


@register("http.latency")
class Latency(Fault):
    """Hold the response back. The upstream does the work, even if the client gives up waiting."""

    incident = "An overloaded upstream answers after the client's timeout."
    likelihood = Likelihood.COMMON

    seconds: Seconds | None = Field(None, description="How long, such as `30s` or `250ms`; 2.5 s by default.")
    jitter: Seconds = Field(0, description="Up to this much more or less, drawn from the seed.")

    def choices(self, site: Site) -> Iterator[Self]:
        return self.each("seconds", [SHORT_WAIT, LONG_WAIT])

    def apply(self, site: Site, rng: Random) -> Edit:
        delay = round(max(0.0, (self.seconds or 0) + rng.uniform(-self.jitter, self.jitter)), 3)
        return site.edit(f"answered {delay:g} s late", site.response.delayed(delay))


@register("http.slowdown")
class Slowdown(Fault):
    """Answer each exchange later than the one before."""

    incident = "A queue builds up at the upstream, and it degrades bit by bit."
    default_target = "all"
    opt_in = True

    seconds: Seconds = Field(0.5, description="The delay that each exchange adds.")

    def apply(self, site: Site, rng: Random) -> Edit:
        delay = round(self.seconds * site.step.number, 3)
        return site.edit(f"answered {delay:g} s late", site.response.delayed(delay))


@register("http.bandwidth")
class Bandwidth(Fault):
    """Dribble the body out at a limited rate."""

    incident = "A congested link keeps bytes coming, so that no read timeout ever fires."
    likelihood = Likelihood.RARE

    rate: int | None = Field(
        None, ge=1, le=10**12, description="Bytes a second; by default so few that the body takes 3 s."
    )

    def choices(self, site: Site) -> Iterator[Self]:
        return self.each("rate", [max(1, sum(len(frame.raw) for frame in site.body.frames) // 3)])

    def apply(self, site: Site, rng: Random) -> Edit:
        body, rate = site.response.body, self.rate or 1
        size = max(1, rate // 10, len(body) // _MOST_PIECES)
        pieces = [body[start : start + size] for start in range(0, len(body), size)]
        chunks = [Chunk(piece, delay=len(piece) / rate) for piece in pieces]
        earlier = sum(chunk.delay for chunk in site.response.chunks)
        chunks[0] = replace(chunks[0], delay=chunks[0].delay + earlier)
        return site.edit(f"sent at {rate:,} bytes a second", replace(site.response, chunks=tuple(chunks)))


@register("http.slow_close")
class SlowClose(Fault):
    """Send the whole body, and wait before saying that it is over."""

    incident = "A proxy holds the last, empty chunk until its own upstream closes."
    likelihood = Likelihood.RARE

    seconds: Seconds = Field(SHORT_WAIT, description="How long.")

    def apply(self, site: Site, rng: Random) -> Edit:
        chunks = (*site.stream.into(site.response).chunks, Chunk(b"", site.response.duration, self.seconds))
        return site.edit(f"closed {self.seconds:g} s late", replace(site.response, chunks=chunks))
