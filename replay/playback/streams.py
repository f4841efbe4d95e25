"""MCP replies that do not simply follow their POST: they travel on another stream, or wait for the client."""

from dataclasses import replace
from functools import cached_property

from replay.playback.reply import Delivery, Reply
from replay.trace.steps import Trace
from replay.traffic.codecs import mcp_sse
from replay.traffic.codecs.mcp import Mcp
from replay.traffic.codecs.mcp_messages import awaits_reply, is_reply, placed_messages, sent_messages
from replay.traffic.http import Ending, Request

_MCP = Mcp()


class ReplyStreams:
    """Follows one run."""

    def __init__(self, recorded: Trace) -> None:
        self._recorded = recorded
        self._by_session: dict[str, int] = {}
        self._held: dict[tuple[str, str, str], Delivery] = {}
        """The rest of a reply, under the server's own request that the client has yet to answer."""

    def as_stored(self, request: Request) -> Request:
        return request if self._stream_for(request) is None else mcp_sse.without_session(request)

    def routed(self, request: Request, reply: Reply) -> Reply:
        """The reply as its transport carries it. `request` is as the client sent it."""
        if request.method == "GET":
            return self._opened(request, reply)
        if not reply.response.accepted or not _MCP.claims(request):
            return reply
        messages = sent_messages(request)
        for message in filter(is_reply, messages):
            if held := self._held.pop(_question(request, message.get("id")), None):
                return replace(reply, delivery=self._until_question(request, held))
        if not any(map(awaits_reply, messages)):
            return reply
        if (stream := self._stream_for(request)) is not None:
            delivery = self._until_question(request, Delivery(stream, mcp_sse.as_events(reply.response)))
            return replace(reply, response=mcp_sse.ACCEPTED, delivery=delivery)
        first = self._until_question(request, Delivery(reply.number, reply.response, closes=True))
        return replace(reply, response=first.response, stays_open=not first.closes)

    def _opened(self, request: Request, reply: Reply) -> Reply:
        response = reply.response
        endpoint = mcp_sse.announced_endpoint(request, response)
        if not endpoint or response.ending is Ending.RESET:
            return reply
        if mcp_sse.session_key(request.url, endpoint) in self._by_session:
            # More sessions than were recorded, and each needs its own replies.
            endpoint += f"{'&' if '?' in endpoint else '?'}stream={reply.number}"
            response = mcp_sse.with_endpoint(response, endpoint)
        self._by_session[mcp_sse.session_key(request.url, endpoint)] = reply.number
        return replace(reply, response=response, stays_open=True)

    def _until_question(self, request: Request, delivery: Delivery) -> Delivery:
        """Holds back whatever follows the server's first request, such as an elicitation."""
        response = delivery.response
        body = _MCP.body(request, response)
        for placed in placed_messages(body):
            if awaits_reply(placed.message) and repr(asked := placed.message["id"]) in self._answered:
                now, later = (
                    body.with_frames(frames).into(response)
                    for frames in (body.frames[: placed.frame + 1], body.frames[placed.frame + 1 :])
                )
                self._held[_question(request, asked)] = replace(delivery, response=replace(later, delay=0.0))
                return Delivery(delivery.stream, replace(now, ending=Ending.STALL))
        return delivery

    @cached_property
    def _answered(self) -> frozenset[str]:
        """A client that ignored a request while recording is not waited for."""
        requests = (step.request for step in self._recorded.steps if isinstance(step.decoded.codec, Mcp))
        return frozenset(repr(m.get("id")) for each in requests for m in sent_messages(each) if is_reply(m))

    def _stream_for(self, request: Request) -> int | None:
        if not self._by_session or request.method != "POST":
            return None
        return self._by_session.get(mcp_sse.session_key(request.url))


def _question(request: Request, asked: object) -> tuple[str, str, str]:
    return request.url, request.headers.get("mcp-session-id"), repr(asked)
