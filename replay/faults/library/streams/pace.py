"""A stream that is slow, or stops coming."""

from dataclasses import replace
from random import Random

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.events import PositionFault, event_words
from replay.faults.parameters import Seconds
from replay.faults.registry import register
from replay.faults.site import Site
from replay.traffic.edit import Edit
from replay.traffic.http import Ending

_USUAL_TOTAL = 3.0


@register("stream.slow")
class SlowTokens(Fault):
    """Wait before each event of a stream."""

    incident = "Under load a model writes a few tokens a second, and its first takes longest."
    likelihood = Likelihood.COMMON

    seconds: Seconds | None = Field(None, description="Before each event; by default 3 s over all of them.")
    first: Seconds = Field(0, description="This much more before the first event.")
    jitter: Seconds = Field(0, description="Up to this much more or less each time, drawn from the seed.")

    def apply(self, site: Site, rng: Random) -> Edit:
        frames = site.stream.frames
        each = _USUAL_TOTAL / len(frames) if self.seconds is None else self.seconds
        waits = [round(max(0.0, each + rng.uniform(-self.jitter, self.jitter)), 4) for _ in frames]
        waits[0] += self.first
        slow = (replace(frame, delay=frame.delay + wait) for frame, wait in zip(frames, waits, strict=True))
        return site.edit(f"{len(frames)} events take {sum(waits):.3g} s", site.stream.with_frames(slow))


@register("stream.stall")
class StallStream(PositionFault):
    """Fall silent before one event of a stream, for a time or for good."""

    incident = "The model's worker dies, and the gateway keeps the connection open."

    seconds: Seconds | None = Field(None, description="How long; by default for good.")

    def apply(self, site: Site, rng: Random) -> Edit:
        stream, words = site.stream, event_words(site, self.index)
        if self.seconds is None:
            sent = stream.with_frames(stream.frames[: self.index]).into(site.response)
            return site.edit(f"stream stalls for good before {words}", replace(sent, ending=Ending.STALL))
        frame = stream.frames[self.index]
        late = stream.splice(self.index, self.index + 1, [replace(frame, delay=frame.delay + self.seconds)])
        return site.edit(f"stream stalls for {self.seconds:g} s before {words}", late)
