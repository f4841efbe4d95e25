"""A stream that is slow, stops coming, or comes in other pieces."""

from dataclasses import replace
from random import Random

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.events import PositionFault, event_words
from replay.faults.parameters import Seconds
from replay.faults.registry import register
from replay.faults.site import Site
from replay.traffic.edit import Edit
from replay.traffic.http import Chunk, Ending

_USUAL_TOTAL = 3.0
_MOST_CHUNKS = 4000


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


@register("stream.rechunk")
class Rechunk(Fault):
    """Deliver the same bytes in other pieces, cut through events and through UTF-8 characters."""

    incident = "TCP, TLS and proxies split a body wherever they like."
    likelihood = Likelihood.COMMON
    noticeable = False
    harmless = True

    size: int | None = Field(None, ge=1, description="Bytes in each piece; by default it varies.")

    def apply(self, site: Site, rng: Random) -> Edit:
        body = b"".join(frame.raw for frame in site.body.frames)
        longest = max(24, 2 * len(body) // _MOST_CHUNKS)
        cuts = set(range(0, len(body), self.size)) if self.size else {0}
        if not self.size:
            position = 0
            while (position := position + rng.randint(1, min(longest, max(1, len(body) // 2)))) < len(body):
                cuts.add(position)
            # A continuation byte: cutting before it splits a character.
            cuts.update([at for at, byte in enumerate(body[:200_000]) if byte & 0xC0 == 0x80][:_MOST_CHUNKS])
        starts = sorted(cuts)
        chunks = [Chunk(body[start:end]) for start, end in zip(starts, [*starts[1:], len(body)], strict=True)]
        chunks[0] = replace(chunks[0], delay=sum(chunk.delay for chunk in site.response.chunks))
        return site.edit(
            f"the same bytes in {len(chunks)} pieces", replace(site.response, chunks=tuple(chunks))
        )
