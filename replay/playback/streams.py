"""The event streams on which one run's MCP servers reply to POSTs."""

from dataclasses import replace

from replay.codecs import mcp_sse
from replay.codecs.mcp_messages import awaits_reply, sent_messages
from replay.model.http import Ending, Request
from replay.playback.reply import Delivery, Reply


class ReplyStreams:
    def __init__(self) -> None:
        self._by_session: dict[str, int] = {}

    def as_stored(self, request: Request) -> Request:
        return request if self._stream_for(request) is None else mcp_sse.without_session(request)

    def routed(self, request: Request, reply: Reply) -> Reply:
        """The reply as its transport carries it. `request` is as the client sent it."""
        response = reply.response
        if (stream := self._stream_for(request)) is not None:
            if not response.accepted or not any(map(awaits_reply, sent_messages(request))):
                return reply
            delivery = Delivery(stream, mcp_sse.as_events(response))
            return replace(reply, response=mcp_sse.ACCEPTED, delivery=delivery)
        endpoint = mcp_sse.announced_endpoint(request, response)
        if not endpoint or response.ending is Ending.RESET:
            return reply
        if mcp_sse.session_key(request.url, endpoint) in self._by_session:
            # More sessions than were recorded, and each needs its own replies.
            endpoint += f"{'&' if '?' in endpoint else '?'}stream={reply.number}"
            response = mcp_sse.with_endpoint(response, endpoint)
        self._by_session[mcp_sse.session_key(request.url, endpoint)] = reply.number
        return replace(reply, response=response, stays_open=True)

    def _stream_for(self, request: Request) -> int | None:
        if not self._by_session or request.method != "POST":
            return None
        return self._by_session.get(mcp_sse.session_key(request.url))
