"""MCP's older transport, where a POST gets an empty 202 and its reply comes on a standing GET stream.

A cassette holds each POST with its reply, and without the query that names its session.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import unquote, urljoin

from replay.traffic.codecs.mcp_messages import awaits_reply, is_reply, messages_in, sent_messages
from replay.traffic.exchange import Exchange
from replay.traffic.http import Ending, Request, Response
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import Frame
from replay.traffic.wire.sniff import sniff
from replay.traffic.wire.sse import SSE

ACCEPTED = Response(202)


def announced_endpoint(request: Request, response: Response) -> str:
    """Where the stream tells its client to POST, as it says it. Empty for any other response."""
    if request.method != "GET" or response.status != 200 or response.headers.media_type != SSE.media_type:
        return ""
    return next((frame.data or "" for frame in SSE.split(response.body) if frame.name == "endpoint"), "")


def with_endpoint(response: Response, endpoint: str) -> Response:
    body = Body.read(response, SSE)
    index = next(index for index, frame in enumerate(body.frames) if frame.name == "endpoint")
    return body.with_data(index, endpoint).into(response)


def session_key(url: str, endpoint: str = "") -> str:
    """Equal for a stream's URL with its endpoint, and for the URL of a POST to that."""
    try:
        address = Request("POST", urljoin(url, endpoint)).address
    except ValueError:
        return url
    return unquote(f"{address.path}?{address.query}")


def without_session(request: Request) -> Request:
    return replace(request, url=request.url.partition("?")[0])


def as_events(response: Response) -> Response:
    """A reply as the stream carries it, one chunk an event."""
    body = Body.read(response, sniff(response.headers.media_type, response.body))
    if body.framing is not SSE:
        events = [replace(f, raw=SSE.wrap(f.data or "", "message", None)) for f in body.frames]
        body = Body(SSE, tuple(events))
    return body.into(response)


def with_replies_joined(exchanges: Sequence[Exchange]) -> tuple[Exchange, ...]:
    """Moves each reply from its stream to the POST that asked for it. Doing so twice changes nothing."""
    joined = list(exchanges)
    posts: dict[str, list[int]] = defaultdict(list)
    streams: dict[int, list[int]] = {}
    for index, exchange in enumerate(exchanges):
        request = exchange.request
        if endpoint := announced_endpoint(request, exchange.response):
            streams[index] = posts[session_key(request.url, endpoint)] = []
        elif posts and request.method == "POST" and (key := session_key(request.url)) in posts:
            posts[key].append(index)
    for index, its_posts in streams.items():
        _join(joined, index, its_posts)
    return tuple(joined)


def _join(exchanges: list[Exchange], stream_index: int, posts: list[int]) -> None:
    stream = exchanges[stream_index]
    asked: dict[str, list[int]] = defaultdict(list)
    moved: dict[int, list[Frame]] = {}
    for index in posts:
        post = exchanges[index] = replace(exchanges[index], request=without_session(exchanges[index].request))
        if post.response.accepted and post.response.headers.media_type != SSE.media_type:
            for message in filter(awaits_reply, sent_messages(post.request)):
                asked[repr(message["id"])].append(index)
                moved[index] = []
    kept: list[Frame] = []
    leading: list[Frame] = []
    for frame in Body.read(stream.response, SSE).frames:
        messages = messages_in(frame.value)
        ids = [repr(message.get("id")) for message in messages if is_reply(message)]
        if waiting := next((asked[each] for each in ids if asked[each]), None):
            # Progress, logs and the server's own requests go with the reply that they lead up to.
            moved[waiting.pop(0)] += [*leading, frame]
            leading = []
        else:
            (leading if messages else kept).append(frame)
    for index, frames in moved.items():
        exchanges[index] = _answered(exchanges[index], frames, stream)
    if moved:
        rest = Body(SSE, (*kept, *leading)).into(stream.response)
        exchanges[stream_index] = replace(stream, response=replace(rest, ending=Ending.STALL))


def _answered(post: Exchange, frames: list[Frame], stream: Exchange) -> Exchange:
    shift = stream.started - post.started
    body = Body(SSE, tuple(replace(frame, at=max(frame.at + shift, post.response.at)) for frame in frames))
    silence = Ending.RESET if stream.response.ending is Ending.RESET else Ending.STALL
    headers = post.response.headers.with_value("content-type", SSE.media_type)
    response = replace(post.response, headers=headers, ending=Ending.COMPLETE if frames else silence)
    return replace(post, response=body.into(response))
