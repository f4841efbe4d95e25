"""An error in place of the response."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.parameters import Seconds
from replay.faults.registry import register
from replay.faults.site import Site
from replay.model.edit import Edit
from replay.model.failure import Failure
from replay.model.jsonvalue import parse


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
    body: str | None = Field(None, description="A body to send in place of the provider's own.")

    def choices(self, site: Site) -> Iterator[Self]:
        for code in [self.code] if self.code else [500, 503, 400, 404]:
            yield self.given(code=code)
            if self.committed is None and site.is_effect and code == 500:
                yield self.given(code=code, committed=True)

    def apply(self, site: Site, rng: Random) -> Edit:
        failure = Failure(self.code or 500, retry_after=self.retry_after)
        response = site.decoded.codec.error(site.decoded.request, failure)
        if self.body is not None:
            media_type = "text/plain" if parse(self.body) is None else "application/json"
            headers = response.headers.with_value("content-type", media_type)
            response = replace(response.with_body(self.body.encode()), headers=headers)
        summary = f"answered {failure.status}" + (" after the work was done" if self.committed else "")
        committed = failure.status < 300 if self.committed is None else self.committed
        return replace(site.edit(summary, response), committed=committed)
