"""What a stream may hold besides its message."""

from dataclasses import replace
from random import Random

from replay.faults.base import Fault, Likelihood
from replay.faults.events import PositionFault
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.codecs.location import Kind
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import Json, get_dict
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import Frame
from replay.traffic.wire.ndjson import NDJSON
from replay.traffic.wire.sse import LINE_END, SSE


@register("stream.comments")
class Comments(Fault):
    """Put a keep-alive comment before each server-sent event."""

    incident = "Gateways send comment lines to keep a waiting connection open."
    likelihood = Likelihood.COMMON
    noticeable = False
    harmless = True

    def apply(self, site: Site, rng: Random) -> Edit:
        stream, comment = _server_sent(site), Frame(b": waiting\n\n")
        frames = [each for frame in stream.frames for each in (comment, frame)]
        return site.edit("a comment before each event", stream.with_frames(frames))


@register("stream.crlf")
class LineEnds(Fault):
    """End a stream's lines with CRLF, or with LF where it had CRLF."""

    incident = "Both are legal, and servers differ."
    noticeable = False
    harmless = True

    def apply(self, site: Site, rng: Random) -> Edit:
        stream = site.stream
        if not isinstance(stream.framing, (type(SSE), type(NDJSON))):
            raise NotApplicable("its stream is not made of lines")
        name, end = ("LF", b"\n") if stream.frames[0].raw.endswith(b"\r\n") else ("CRLF", b"\r\n")
        frames = (replace(frame, raw=LINE_END.sub(end, frame.raw)) for frame in stream.frames)
        return site.edit(f"lines end with {name}", stream.with_frames(frames))


@register("stream.unknown_event")
class UnknownEvent(Fault):
    """Put an event of a new type into a stream whose events have names."""

    incident = "Providers add event types, and ask clients to skip those that they do not know."
    noticeable = False
    harmless = True

    def apply(self, site: Site, rng: Random) -> Edit:
        stream = _server_sent(site)
        named = [index for index, frame in enumerate(site.answer.body.frames) if frame.name]
        if len(named) < 2:
            raise NotApplicable("its events have no names")
        event = stream.framing.frame({"type": "service_notice"}, "service_notice")
        return site.edit("an event of an unknown type", stream.insert(named[len(named) // 2], [event]))


@register("stream.no_choices")
class NoChoices(PositionFault):
    """Put in a chunk that has usage figures and an empty list of choices."""

    incident = "Usage reports and content-filter notes come in chunks of their own."
    likelihood = Likelihood.COMMON

    def apply(self, site: Site, rng: Random) -> Edit:
        stream, answer = site.stream, site.answer
        said = [*answer.find(Kind.TEXT), *answer.find(Kind.ARGUMENTS)]
        place = next((place for place in said if place.path[1:2] == (0,)), None)
        if place is None:
            raise NotApplicable("its chunks have no list of choices")
        usage = {p.path[0]: stream.get(p.frame, p.path[:1]) for p in answer.find(Kind.INPUT_TOKENS)}
        chunk: Json = {**get_dict(stream.get(place.frame)), **usage, place.path[0]: []}
        frame = stream.framing.frame(chunk, stream.frames[place.frame].name)
        return site.edit(f"a chunk with no choices as event {self.at}", stream.insert(self.index, [frame]))


def _server_sent(site: Site) -> Body:
    if not isinstance(site.stream.framing, type(SSE)):
        raise NotApplicable("it is not a stream of server-sent events")
    return site.stream
