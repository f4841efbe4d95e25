"""A provider that will not take the request."""

from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.trace.prices import BYTES_PER_TOKEN
from replay.traffic.edit import Edit
from replay.traffic.failure import Cause, Failure


@register("model.quota")
class Quota(Fault):
    """Refuse every request, since the quota for the day is spent. With `after=N`, N requests pass first."""

    incident = "The account runs out of credit. The status is 429, but no retry will help."
    replaces = True
    default_target = "model"
    default_schedule = "times=always"

    per: Literal["day", "minute"] = Field("day", description="A minute's quota asks for a wait of 60 s.")
    tokens: int = Field(0, ge=0, description="Only calls made once the recording has used this many tokens.")

    def apply(self, site: Site, rng: Random) -> Edit:
        codec, used = site.model_codec, site.around.tokens_before.get(site.step.number, 0)
        if used < self.tokens:
            raise NotApplicable(f"only {used:,} tokens are used by then")
        message = f"You have exceeded your quota of {'tokens' if self.tokens else 'requests'} per {self.per}."
        failure = (
            Failure(429, Cause.QUOTA, message)
            if self.per == "day"
            else Failure(429, message=message, retry_after=60)
        )
        return site.refusal(f"quota per {self.per} is spent", codec.error(site.decoded.request, failure))


@register("model.rejected")
class Rejected(Fault):
    """Reject the prompt with status 400, as too long or as against the content policy."""

    incident = "A long conversation outgrows the window, or a filter takes offence at a customer's words."
    replaces = True

    how: Literal["too_long", "content_filter"] | None = Field(None, description="The reason given.")

    def apply(self, site: Site, rng: Random) -> Edit:
        codec, request = site.model_codec, site.decoded.request
        if self.how == "too_long":
            tokens = max(2, len(request.body) // BYTES_PER_TOKEN)
            return site.refusal(
                "prompt rejected as too long", codec.error(request, Failure.overflow(tokens, tokens // 2))
            )
        failure = Failure(400, Cause.CONTENT_FILTER, "The prompt was blocked by the content policy.")
        return site.refusal("prompt rejected by the content filter", codec.error(request, failure))
