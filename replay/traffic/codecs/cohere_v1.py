"""Cohere's chat, in version 1 of its API, which `cohere.Client` speaks. Its calls have no ids."""

from collections.abc import Iterator
from typing import ClassVar

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.cohere import blank_usage, document_items, error_response, token_locations
from replay.traffic.codecs.content import content_items, declaration, options
from replay.traffic.codecs.fragments import without_block, without_empty_arguments
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.conversation import Item, Prompt, Role, Stop, ToolCall
from replay.traffic.failure import Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import WHOLE, Frame, Framing
from replay.traffic.wire.ndjson import NDJSON

_READ = ("preamble", "documents", "chat_history", "message", "tool_results")
_ROLES: dict[str, Role] = {"CHATBOT": "assistant", "SYSTEM": "system"}
_DELTA = "tool_call_delta"


class CohereChatV1(ModelCodec):
    protocol = "cohere.v1"
    stop_words: ClassVar = {"COMPLETE": Stop.END, "MAX_TOKENS": Stop.LENGTH, "ERROR_TOXIC": Stop.REFUSAL}
    failure_words = frozenset({"ERROR", "ERROR_LIMIT", "TIMEOUT", "USER_CANCEL"})

    def claims(self, request: Request) -> bool:
        if request.method != "POST" or not request.path.rstrip("/").endswith("/v1/chat"):
            return False
        # Any service may have this path and take a message, so the client or the model must be Cohere's.
        signs = (
            request.address.netloc,
            request.headers.get("x-fern-sdk-name"),
            request.headers.get("user-agent"),
        )
        return "cohere" in "".join(signs) or get_text(request.json(), "model").startswith("command")

    def framing(self, request: Request, response: Response) -> Framing:
        # A stream cut after one line looks like a whole document.
        sniffed = super().framing(request, response)
        return (
            NDJSON if sniffed is WHOLE and response.accepted and b'"event_type"' in response.body else sniffed
        )

    def error(self, request: Request, failure: Failure) -> Response:
        return error_response(failure)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        ending = {"finish_reason": "ERROR"}
        return _event(body, "stream-end", **ending, response={"text": "", **ending})

    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        items = [*content_items("system", get(asked, "preamble"), ("preamble",)), *document_items(asked)]
        for index, message in enumerate(get_list(asked, "chat_history")):
            items += _items(message, ("chat_history", index))
        wants_json = get(asked, "response_format", "type") == "json_object"
        return Prompt(
            model=get_text(asked, "model"),
            items=(*items, *_items(asked, ())),
            tools=tuple(declaration(tool, _schema(tool)) for tool in get_list(asked, "tools")),
            streamed=get(asked, "stream") is True,
            answer_schema=get_dict(asked, "response_format", "schema") if wants_json else None,
            options=options(asked, *_READ),
        )

    def locate(self, body: Body) -> list[Location]:
        return without_empty_arguments(body, _locations(body))

    def blank(self, request: Request) -> Body:
        ending = {"finish_reason": "COMPLETE"}
        final = {
            "response_id": "replay",
            "generation_id": "replay",
            "text": "",
            **ending,
            "meta": blank_usage(),
        }
        if not self.prompt(request).streamed:
            return Body(WHOLE, (WHOLE.frame(final),))
        opening = _event(Body(NDJSON), "stream-start", generation_id="replay")
        return Body(NDJSON, (opening, _event(Body(NDJSON), "stream-end", **ending, response=final)))

    def add_text(self, body: Body, text: str) -> Body:
        if not body.streamed:
            return body.with_value(0, ("text",), get_text(body.get(0), "text") + text)
        end = _end(body)
        if end < len(body.frames):
            body = body.with_value(
                end, ("response", "text"), get_text(body.get(end), "response", "text") + text
            )
        return body.insert(end, [_event(body, "text-generation", text=text)])

    def add_call(self, body: Body, call: ToolCall) -> Body:
        entry = {"name": call.name, "parameters": call.arguments}
        if not body.streamed:
            return body.with_appended(0, ("tool_calls",), entry)
        index, end = len({p.slot for p in self.locate(body) if p.kind is Kind.CALL_NAME}), _end(body)
        if end < len(body.frames):
            body = body.with_appended(end, ("response", "tool_calls"), entry)
        listed = next((at for at, event in body.values() if get(event, "tool_calls") is not None), None)
        if listed is None:
            body, listed = body.insert(end, [_event(body, "tool-calls-generation", tool_calls=[])]), end
        deltas = ({"index": index, "name": call.name}, {"index": index, "parameters": call.arguments_text})
        chunks = [_event(body, "tool-calls-chunk", tool_call_delta=delta) for delta in deltas]
        return body.with_appended(listed, ("tool_calls",), entry).insert(listed, chunks)

    def remove_call(self, body: Body, slot: int) -> Body:
        for place in self.locate(body):
            if place.kind is Kind.CALL_NAME and place.slot == slot and "tool_calls" in place.path:
                body = body.without_value(place.frame, place.path[:-1])
        return without_block(body, (_DELTA, "index"), slot)


def _schema(tool: Json) -> Json:
    defined = get_dict(tool, "parameter_definitions")
    return {"properties": defined, "required": [name for name in defined if get(defined, name, "required")]}


def _items(message: Json, path: Path) -> Iterator[Item]:
    """The request itself is its last message."""
    role = _ROLES.get(get_text(message, "role").upper(), "user")
    yield from content_items(role, get_text(message, "message"), (*path, "message"))
    for index, call in enumerate(get_list(message, "tool_calls")):
        at = (*path, "tool_calls", index, "parameters")
        yield Item("assistant", "call", get_dict(call, "parameters"), at, get_text(call, "name"))
    for index, result in enumerate(get_list(message, "tool_results")):
        at = (*path, "tool_results", index, "outputs")
        # Nearly always a list of one, whose fields say whether the call failed.
        outputs, name = get(result, "outputs"), get_text(result, "call", "name")
        is_one = len(get_list(outputs)) == 1
        yield Item("tool", "result", outputs[0] if is_one else outputs, (*at, 0) if is_one else at, name)


def _locations(body: Body) -> Iterator[Location]:
    """A stream says each value up to three times: in fragments, in a list of calls, and at its end."""
    said: set[tuple[Kind, int]] = set()

    def whole(kind: Kind, frame: int, path: Path, slot: int = 0) -> Location:
        place = Location(kind, frame, path, slot, (kind, slot) in said)
        said.add((kind, slot))
        return place

    for frame, event in body.values():
        kind, slot = get(event, "event_type"), get(event, _DELTA, "index")
        if kind == "text-generation" and isinstance(get(event, "text"), str):
            said.add((Kind.TEXT, 0))
            yield from [Location(Kind.TEXT, frame, ("text",))] * bool(event["text"])
        elif kind == "tool-calls-chunk" and type(slot) is int:
            if get(event, _DELTA, "name"):
                yield whole(Kind.CALL_NAME, frame, (_DELTA, "name"), slot)
            if get(event, _DELTA, "parameters") is not None:
                said.add((Kind.ARGUMENTS, slot))
                yield Location(Kind.CALL_INDEX, frame, (_DELTA, "index"), slot)
                yield Location(Kind.ARGUMENTS, frame, (_DELTA, "parameters"), slot)
        path: Path = ("response",) if kind == "stream-end" else ()
        holder = get(event, *path)
        if kind in (None, "stream-end") and (get_text(holder, "text") or (Kind.TEXT, 0) in said):
            yield from [whole(Kind.TEXT, frame, (*path, "text"))] * isinstance(get(holder, "text"), str)
        for index in range(len(get_list(holder, "tool_calls"))):
            yield whole(Kind.CALL_NAME, frame, (*path, "tool_calls", index, "name"), index)
            yield whole(Kind.ARGUMENTS, frame, (*path, "tool_calls", index, "parameters"), index)
        yield from token_locations(body, frame, (*path, "meta"))
        for at in dict.fromkeys((path, ())):
            yield from [Location(Kind.STOP, frame, (*at, "finish_reason"))] * bool(
                get(event, *at, "finish_reason")
            )
        if kind == "stream-end":
            yield Location(Kind.TERMINAL, frame)


def _event(body: Body, name: str, /, **fields: Json) -> Frame:
    return body.framing.frame({"is_finished": name == "stream-end", "event_type": name, **fields})


def _end(body: Body) -> int:
    ends = (frame for frame, event in body.values() if get(event, "event_type") == "stream-end")
    return next(ends, len(body.frames))
