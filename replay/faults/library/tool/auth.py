"""Credentials that a tool no longer takes."""

from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.edit import Edit
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Ending, Response


@register("auth.expired")
class ExpiredToken(Fault):
    """Answer a tool's request with 401 and `invalid_token`. A retry, as after a refresh, succeeds."""

    incident = "An access token runs out in the middle of a long task."
    likelihood = Likelihood.COMMON
    replaces = True

    def apply(self, site: Site, rng: Random) -> Edit:
        return _unauthorised(site, Cause.EXPIRED, "The access token expired")


@register("auth.revoked")
class RevokedKey(Fault):
    """Answer every try with 401: the key is gone, and no refresh helps."""

    incident = "A key is rotated or revoked while the agent runs."
    replaces = True
    default_schedule = "times=always"

    def apply(self, site: Site, rng: Random) -> Edit:
        return _unauthorised(site, Cause.STATUS, "The key was revoked")


@register("auth.stalled")
class StalledGrant(Fault):
    """Never finish an OAuth token grant."""

    incident = "Nobody approves a device code, or the identity provider hangs."
    replaces = True
    default_schedule = "times=always"

    how: Literal["pending", "silent"] | None = Field(
        None, description="Answer `authorization_pending` each time, or nothing."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        if site.step.classed.why != "a token grant":
            raise NotApplicable("it is not a token grant")
        if self.how == "silent":
            return site.refusal("token grant is never answered", Response(0, ending=Ending.STALL))
        return site.refusal(
            "token grant stays pending", Response.of_json(400, {"error": "authorization_pending"})
        )


def _unauthorised(site: Site, cause: Cause, reason: str) -> Edit:
    response = site.tool_error(Failure(401, cause, reason))
    challenge = f'Bearer error="invalid_token", error_description="{reason}"'
    headers = response.headers.with_value("www-authenticate", challenge)
    return site.refusal(f"answered 401, {reason.lower()}", replace(response, headers=headers))
