"""A connection that closes, breaks or falls silent."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.parameters import JsonText, Seconds
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.edit import Edit
from replay.traffic.http import Chunk, Ending, Response


@register("http.refused")
class Refused(Fault):
    """Close the connection unanswered, before the upstream has seen the request."""

    incident = "The service is down, or between two deploys."
    likelihood = Likelihood.COMMON
    replaces = True

    def apply(self, site: Site, rng: Random) -> Edit:
        return site.refusal("connection refused", Response(0, ending=Ending.RESET))


class Broken(Fault):
    """The upstream has the request, and the response stops at some point."""

    how: Literal["head", "body"] | None = Field(
        None, description="Before the response's head, or within its body."
    )
    bytes: int | None = Field(None, ge=0, description="How much of the body arrives; by default half.")
    committed: bool = Field(True, description="Whether the upstream did the work.")

    def choices(self, site: Site) -> Iterator[Self]:
        return self.each("how", ["head", "body"] if self.bytes is None else ["body"])

    def stopped(self, site: Site, ending: Ending, verb: str, size: int | None) -> Edit:
        if self.how == "head":
            summary, response = "before any answer", Response(0, ending=ending, delay=site.response.delay)
        else:
            whole = sum(len(frame.raw) for frame in site.body.frames)
            size = whole // 2 if size is None else size
            if size >= whole:
                raise NotApplicable(f"its body is over after {whole:,} bytes")
            summary = f"after {size:,} of {whole:,} bytes"
            response = replace(site.response, chunks=_first_bytes(site.response, size), ending=ending)
        if site.is_effect and site.step.committed and self.committed:
            summary += ", but the work was done"
        edit = site.edit(f"connection {verb} {summary}", response)
        return replace(edit, committed=edit.committed and self.committed)


@register("http.reset")
class Reset(Broken):
    """Break the connection before the response or within it. The upstream has done the work."""

    incident = "A pod is evicted, or a NAT forgets the connection, while the answer is on its way."
    likelihood = Likelihood.COMMON

    seconds: Seconds | None = Field(None, description="Send what had arrived by then in the recording.")

    def choices(self, site: Site) -> Iterator[Self]:
        return super().choices(site) if self.seconds is None else self.each("how", ["body"])

    def apply(self, site: Site, rng: Random) -> Edit:
        size = self.bytes
        if size is None and self.seconds is not None:
            size = sum(len(chunk.data) for chunk in site.response.chunks if chunk.at <= self.seconds)
        return self.stopped(site, Ending.RESET, "reset", size)


@register("http.stall")
class Stall(Broken):
    """Fall silent for good on an open connection, before the response or within it."""

    incident = "A worker deadlocks, or a firewall drops packets without a word."

    def apply(self, site: Site, rng: Random) -> Edit:
        return self.stopped(site, Ending.STALL, "silent", self.bytes)


@register("http.garbage")
class Garbage(Fault):
    """Send bytes that are not HTTP, and close."""

    incident = "Another service has taken the port."
    likelihood = Likelihood.RARE
    replaces = True

    text: JsonText = Field("-ERR unknown command\r\n\r\n", description="What to send.")

    def apply(self, site: Site, rng: Random) -> Edit:
        chunks = (Chunk(self.text.encode("utf-8", "replace")),)
        return site.refusal("answered in another protocol", Response(0, chunks=chunks, ending=Ending.RESET))


def _first_bytes(response: Response, size: int) -> tuple[Chunk, ...]:
    chunks = []
    for chunk in response.chunks:
        if size > 0:
            chunks.append(replace(chunk, data=chunk.data[:size]))
        size -= len(chunk.data)
    return tuple(chunks)
