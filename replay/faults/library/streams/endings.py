"""A stream that fails, or never says that it is whole."""

from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.events import PositionFault, ended_before, event_words
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.codecs.location import Kind
from replay.traffic.edit import Edit
from replay.traffic.failure import Failure


@register("stream.error")
class ErrorEvent(PositionFault):
    """End a stream, whose status is already 200, with the provider's own error event."""

    incident = "The provider is overloaded after the head has gone out, so no SDK retries."
    likelihood = Likelihood.COMMON

    code: int = Field(529, ge=400, le=599, description="The status that the error stands for.")

    def apply(self, site: Site, rng: Random) -> Edit:
        event = site.model_codec.stream_error(site.answer.body, Failure(self.code))
        ended = ended_before(site.stream.insert(self.index, [event]), self.index + 1)
        return site.edit(f"error event in place of {event_words(site, self.index)}", ended)


@register("stream.unfinished")
class Unfinished(Fault):
    """Leave out the events by which a stream says that it is whole."""

    incident = "A compatible server or a gateway closes the stream without its last words."

    how: Literal["stop", "terminator"] | None = Field(
        None, description="End before the stop reason, or lose only the terminator that follows it."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        stream, answer = site.stream, site.answer
        stops, ends = answer.find(Kind.STOP), answer.find(Kind.TERMINAL)
        if self.how == "stop" and (stops or ends):
            summary, body = "ends before its stop reason", ended_before(stream, (stops or ends)[0].frame)
        elif ends and all(place.frame != ends[-1].frame for place in stops):
            summary, body = "lacks its terminator", stream.splice(ends[-1].frame, ends[-1].frame + 1, [])
        else:
            raise NotApplicable("it has no terminator of its own")
        return site.edit(f"stream {summary}", body, noticeable=not answer.with_body(body).turn.complete)
