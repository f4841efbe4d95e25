"""Headers that do not describe the bytes that follow them."""

import zlib
from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import Site
from replay.traffic.edit import Edit

_GZIP = 31
_GZIP_HEADER_BYTES = 10


@register("http.length")
class WrongLength(Fault):
    """State a Content-Length that the body does not have."""

    incident = "Middleware rewrites a body and keeps its length, or counts characters for bytes."
    likelihood = Likelihood.RARE

    how: Literal["short", "long"] | None = Field(None, description="Half the true length, or more than it.")

    def apply(self, site: Site, rng: Random) -> Edit:
        size = sum(len(frame.raw) for frame in site.body.frames)
        stated = size // 2 if self.how == "short" else size + 100
        headers = site.response.headers.with_value("content-length", str(stated))
        response = replace(site.response, headers=headers, coding="")
        return site.edit(f"Content-Length says {stated:,} for {size:,} bytes", response)


@register("http.compression")
class BadCompression(Fault):
    """Announce gzip, and send a body that does not unpack."""

    incident = "A proxy unpacks a body and keeps its header, or a cache stores it damaged."
    likelihood = Likelihood.RARE

    how: Literal["corrupt", "plain"] | None = Field(
        None, description="Damaged gzip, or the plain body under a gzip header."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        body = b"".join(frame.raw for frame in site.body.frames)
        if self.how == "corrupt":
            packed = zlib.compress(body, wbits=_GZIP)
            # Every bit set names a type of block that does not exist.
            body = packed[:_GZIP_HEADER_BYTES] + b"\xff" + packed[_GZIP_HEADER_BYTES + 1 :]
        headers = site.response.headers.with_value("content-encoding", "gzip")
        response = replace(site.response.with_body(body), headers=headers, coding="")
        return site.edit(f"{self.how} body under a gzip header", response)
