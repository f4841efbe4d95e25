"""A tool that fails, or whose success is never heard of."""

from collections.abc import Iterator
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.edit import Edit
from replay.traffic.failure import Failure
from replay.traffic.http import Ending, Response


@register("tool.error")
class ToolError(Fault):
    """Make the tool say that it failed: by `isError`, `errors` or a flag under 200, or as its vendor does."""

    incident = "The transport works and the tool does not, so an agent that checks the status goes on."
    likelihood = Likelihood.COMMON
    replaces = True

    message: str | None = Field(None, min_length=1, description="What it says; `disk full` by default.")

    def choices(self, site: Site) -> Iterator[Self]:
        return self.each("message", ["disk full", "permission denied", "no such file or directory"])

    def apply(self, site: Site, rng: Random) -> Edit:
        _, message = site.result, self.message or ""
        response = site.tool_codec.tool_failure(site.decoded.request, message)
        response = response or Response.of_json(200, {"ok": False, "error": message})
        return site.refusal(f"reports {message!r} under status {response.status}", response)


@register("tool.lost_reply")
class LostReply(Fault):
    """Let a write succeed, and lose its response."""

    incident = "The payment goes through and the answer does not, so a blind retry pays twice."
    likelihood = Likelihood.COMMON

    how: Literal["gateway", "reset"] | None = Field(
        None, description="A 504 comes, or the connection breaks."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        if not site.is_effect or not site.step.committed:
            raise NotApplicable("it is not a write that succeeded")
        if self.how == "reset":
            return site.edit("connection reset after the write was done", Response(0, ending=Ending.RESET))
        return site.edit("answered 504 after the write was done", site.error(Failure(504)))


@register("tool.broken_chain")
class BrokenChain(Fault):
    """Fail, at every try, a step that follows a write, so that the work is left half done."""

    incident = "The card is charged, and the service that books the order is down."
    replaces = True
    default_schedule = "times=always"

    code: int = Field(503, ge=400, le=599, description="The status.")

    def apply(self, site: Site, rng: Random) -> Edit:
        if not (site.is_effect or site.step.tool) or not 0 < site.around.first_effect < site.step.number:
            raise NotApplicable("it is not a tool call that follows a write")
        response = site.tool_error(Failure(self.code))
        return site.refusal(f"answered {self.code} after an earlier write was done", response)
