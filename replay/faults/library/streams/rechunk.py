"""The same bytes in other pieces."""

from dataclasses import replace
from random import Random

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import Site
from replay.traffic.edit import Edit
from replay.traffic.http import Chunk

_MOST_CHUNKS = 4000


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
