"""JSON-RPC messages as MCP uses them: alone or in a batch, in a JSON body or in events."""

from collections.abc import Iterator
from dataclasses import dataclass

from replay.traffic.codecs.base import STRAY_ID
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_text, is_number
from replay.traffic.wire.body import Body

_VERSION_KEYS = "io.modelcontextprotocol/"
_PER_REQUEST_KEYS = ("progressToken", "traceparent", "tracestate", "baggage")
_SUBSCRIPTION = ("_meta", "io.modelcontextprotocol/subscriptionId")
# Their parameters name the client, or an id of its own, and never decide the answer.
_KNOWN_BY_METHOD = ("initialize", "server/discover", "notifications/cancelled")


@dataclass(frozen=True, slots=True)
class Placed:
    """A message, and where it sits in a body."""

    frame: int
    path: Path
    message: dict[str, Json]


def messages_in(value: Json) -> list[dict[str, Json]]:
    return [each for each in (value if isinstance(value, list) else [value]) if get(each, "jsonrpc")]


def sent_messages(request: Request) -> list[dict[str, Json]]:
    return messages_in(request.json())


def awaits_reply(message: Json) -> bool:
    return bool(get_text(message, "method")) and get(message, "id") is not None


def is_reply(message: dict[str, Json]) -> bool:
    return "method" not in message and ("result" in message or "error" in message)


def placed_messages(body: Body) -> Iterator[Placed]:
    for frame, value in body.values():
        members = enumerate(value) if isinstance(value, list) else [(None, value)]
        for index, member in members:
            if get(member, "jsonrpc"):
                yield Placed(frame, () if index is None else (index,), member)


def replies(body: Body) -> list[Placed]:
    return [placed for placed in placed_messages(body) if is_reply(placed.message)]


def meaning(message: dict[str, Json]) -> Json:
    """The message without its id, its tracing and what it says of the client."""
    if not (method := get_text(message, "method")):
        return {key: value for key, value in message.items() if key not in ("jsonrpc", "id")}
    if method in _KNOWN_BY_METHOD:
        return {"method": method}
    params = {key: value for key, value in get_dict(message, "params").items() if value not in (None, {})}
    meta = {
        key: value
        for key, value in get_dict(params.pop("_meta", None)).items()
        if key not in _PER_REQUEST_KEYS and not key.startswith(_VERSION_KEYS)
    }
    return {"method": method, "params": {**params, "_meta": meta} if meta else params}


def answering(request: Request, recorded: Response, body: Body) -> Response:
    fitted = with_ids_of([each for each in sent_messages(request) if awaits_reply(each)], body)
    return recorded if fitted == body else fitted.into(recorded)


def with_ids_of(asked: list[dict[str, Json]], body: Body) -> Body:
    """A recorded body, with the ids and the progress token of these requests."""
    answers = [placed for placed in replies(body) if placed.message.get("id") not in (None, STRAY_ID)]
    old = list({repr(placed.message["id"]): placed.message["id"] for placed in answers}.values())
    new = [message["id"] for message in asked]
    # A batch may be answered in any order, but clients count their ids upwards.
    if all(map(is_number, old + new)):
        old, new = sorted(old), sorted(new)
    elif len(old) == len(new) and all(each in new for each in old):
        new = old
    ids = {repr(before): after for before, after in zip(old, new, strict=False)}
    wanted: list[tuple[Placed, Path, Json]] = [(p, ("id",), ids.get(repr(p.message["id"]))) for p in answers]
    if len(asked) == 1:
        token = get(asked[0], "params", "_meta", "progressToken")
        for placed in placed_messages(body):
            wanted.append((placed, ("params", "progressToken"), token))
            wanted += [(placed, (part, *_SUBSCRIPTION), asked[0]["id"]) for part in ("params", "result")]
    return body.with_values(
        (placed.frame, (*placed.path, *path), value)
        for placed, path, value in wanted
        if value is not None and get(placed.message, *path) not in (None, value)
    )
