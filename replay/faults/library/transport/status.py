"""An error in place of the response."""

from collections.abc import Iterator
from dataclasses import replace
from email.utils import formatdate
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.parameters import JsonText, Seconds
from replay.faults.registry import register
from replay.faults.site import Site
from replay.traffic.edit import Edit
from replay.traffic.failure import Failure, status_phrase
from replay.traffic.http import Headers, Response
from replay.traffic.jsonvalue import Json, get_dict, has_turned_false, parse


@register("http.status")
class Status(Fault):
    """Answer with an error status, in the provider's own format."""

    incident = "Any upstream fails now and then, sometimes after it has done the work."
    likelihood = Likelihood.COMMON
    replaces = True

    code: int | None = Field(None, ge=200, le=599, description="The status; 500 by default.")
    committed: bool | None = Field(
        None, description="Whether the upstream did the work first; by default not."
    )
    retry_after: Seconds | None = Field(None, description="The wait that the response asks for.")
    body: JsonText | None = Field(None, description="A body to send in place of the provider's own.")

    def choices(self, site: Site) -> Iterator[Self]:
        codes = [500, 400, 529, 401, 503] if site.decoded.is_model else [500, 404, 503, 403, 400]
        for fault in self.each("code", codes):
            yield fault
            if self.committed is None and site.is_effect and fault.code == 500:
                yield fault.given(committed=True)

    def apply(self, site: Site, rng: Random) -> Edit:
        failure = Failure(self.code or 500, retry_after=self.retry_after)
        response = site.error(failure)
        if self.body is not None:
            media_type = "text/plain" if parse(self.body) is None else "application/json"
            headers = response.headers.with_value("content-type", media_type)
            response = replace(response.with_body(self.body.encode("utf-8", "replace")), headers=headers)
        summary = f"answered {failure.status}" + (" after the work was done" if self.committed else "")
        is_success = failure.status < 300 and not _denies(parse(self.body or ""), site.decoded.result)
        committed = is_success if self.committed is None else self.committed
        return replace(site.edit(summary, response), committed=committed)


def _denies(body: Json, recorded: Json) -> bool:
    """Slack and GraphQL refuse under status 200: by a flag that was true, or an error that was not there."""
    before, after = get_dict(recorded), get_dict(body)
    has_new_error = any(after.get(name) and not before.get(name) for name in ("error", "errors"))
    return has_new_error or has_turned_false(before, after)


@register("http.rate_limit")
class RateLimit(Fault):
    """Answer 429, as the provider does when it throttles, with its rate-limit counters at zero."""

    incident = "Several workers share one key, and a burst goes over its limit."
    likelihood = Likelihood.COMMON
    replaces = True

    how: Literal["seconds", "bare", "date"] | None = Field(
        None, description="Retry-After in seconds, left out, or as a date."
    )
    retry_after: Seconds = Field(2, description="The wait that the response asks for.")

    def apply(self, site: Site, rng: Random) -> Edit:
        response = site.error(Failure(429, retry_after=None if self.how == "bare" else self.retry_after))
        counters = [
            (name, "0" if "remaining" in name.lower() else value)
            for name, value in site.response.headers
            if "ratelimit" in name.lower() and "reset" not in name.lower()
        ]
        headers = Headers.of([*response.headers, *counters])
        if self.how == "date":
            # Only the distance counts: both dates move to the present when they are served.
            headers = headers.with_value("date", formatdate(0, usegmt=True))
            headers = headers.with_value("retry-after", formatdate(self.retry_after, usegmt=True))
        wait = {"bare": "no Retry-After", "date": f"Retry-After as a date {self.retry_after:g} s ahead"}
        summary = f"answered 429 with {wait.get(self.how or '', f'Retry-After: {self.retry_after:g}')}"
        return site.refusal(summary, replace(response, headers=headers))


@register("http.gateway")
class Gateway(Fault):
    """Answer with a gateway's HTML page."""

    incident = "A load balancer, a CDN or a sign-in portal answers in the upstream's place."
    likelihood = Likelihood.COMMON
    replaces = True

    code: int | None = Field(None, ge=200, le=599, description="The status; 502 by default.")

    def choices(self, site: Site) -> Iterator[Self]:
        return self.each("code", [502, 200])

    def apply(self, site: Site, rng: Random) -> Edit:
        return site.refusal(f"answered {self.code} with an HTML page", html_page(self.code or 502))


def html_page(status: int) -> Response:
    title = f"{status} {status_phrase(status)}" if status >= 400 else "Sign in to continue"
    page = f"<!doctype html>\n<html><head><title>{title}</title></head><body><h1>{title}</h1></body></html>\n"
    return Response(status, Headers.of([("content-type", "text/html")])).with_body(page.encode())
