"""Cohere's chat, in version 2 of its API."""

from collections.abc import Iterator
from typing import ClassVar

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.content import options
from replay.traffic.codecs.fragments import prose_locations, usage_locations, without_empty_arguments
from replay.traffic.codecs.history import remembering
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.codecs.openai_chat import function_declarations, message_items
from replay.traffic.conversation import Item, Prompt, Stop, ToolCall
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import WHOLE, Frame
from replay.traffic.wire.sse import SSE

_USAGE = {"input_tokens": Kind.INPUT_TOKENS, "output_tokens": Kind.OUTPUT_TOKENS}
_PROSE: dict[Path, Kind] = {("text",): Kind.TEXT, ("thinking",): Kind.REASONING}
_MESSAGE = ("delta", "message")


class CohereChat(ModelCodec):
    protocol = "cohere.chat"
    stop_words: ClassVar = {"COMPLETE": Stop.END, "TOOL_CALL": Stop.TOOLS, "MAX_TOKENS": Stop.LENGTH}
    failure_words = frozenset({"ERROR", "TIMEOUT"})

    def claims(self, request: Request) -> bool:
        is_endpoint = request.method == "POST" and request.path.rstrip("/").endswith("/v2/chat")
        return is_endpoint and b'"model"' in request.body and b'"messages"' in request.body

    def error(self, request: Request, failure: Failure) -> Response:
        return error_response(failure)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        return _event(body, "message-end", delta={"error": failure.text, "finish_reason": "ERROR"})

    @remembering("messages")
    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        items = list(document_items(asked))
        for index, message in enumerate(get_list(asked, "messages")):
            read = message_items(message, ("messages", index))
            items += (item for item in read if item.kind != "other" or get(item.value, "type") != "thinking")
        wants_json = get(asked, "response_format", "type") == "json_object"
        return Prompt(
            model=get_text(asked, "model"),
            items=tuple(items),
            tools=function_declarations(asked),
            streamed=get(asked, "stream") is True,
            answer_schema=get_dict(asked, "response_format", "json_schema") if wants_json else None,
            options=options(asked, "messages", "documents"),
        )

    def locate(self, body: Body) -> list[Location]:
        places = _stream_locations(body) if body.streamed else _whole_locations(body)
        return without_empty_arguments(body, places)

    def blank(self, request: Request) -> Body:
        ending = {"finish_reason": "COMPLETE", "usage": blank_usage()}
        if not self.prompt(request).streamed:
            return Body(WHOLE, (WHOLE.frame({"id": "replay", "message": {"role": "assistant"}, **ending}),))
        opening = _event(Body(SSE), "message-start", id="replay", delta={"message": {"role": "assistant"}})
        done = Frame(SSE.wrap("[DONE]", "", None), "[DONE]")
        return Body(SSE, (opening, _event(Body(SSE), "message-end", delta=ending), done))

    def add_text(self, body: Body, text: str) -> Body:
        block = {"type": "text", "text": text}
        return _add(body, "content", "content", block, {**block, "text": ""}, {"text": text})

    def add_call(self, body: Body, call: ToolCall) -> Body:
        function = {"name": call.name, "arguments": call.arguments_text}
        entry = {"id": call.id, "type": "function", "function": function}
        opening = {**entry, "function": {**function, "arguments": ""}}
        return _add(
            body, "tool-call", "tool_calls", entry, opening, {"function": {"arguments": call.arguments_text}}
        )

    def remove_call(self, body: Body, slot: int) -> Body:
        name = next(p for p in self.locate(body) if p.kind is Kind.CALL_NAME and p.slot == slot)
        if not body.streamed:
            is_last = len(body.get(0, name.path[:2])) == 1
            return body.without_value(0, name.path[: 2 if is_last else 3])
        # Calls and content are numbered apart.
        removed = body.get(name.frame, ("index",))
        indexes = {
            frame: get(event, "index")
            for frame, event in body.values()
            if get_text(event, "type").startswith("tool-call-")
        }
        later = (
            (at, n) for at, n in indexes.items() if type(n) is int and type(removed) is int and n > removed
        )
        body = body.with_values((frame, ("index",), index - 1) for frame, index in later)
        return body.with_frames(
            frame for at, frame in enumerate(body.frames) if at not in indexes or indexes[at] != removed
        )


def error_response(failure: Failure) -> Response:
    message = failure.text
    if failure.cause is Cause.OVERFLOW:
        message = (
            "too many tokens: total number of tokens in the prompt cannot exceed "
            f"{failure.window} - received {failure.tokens}."
        )
    return Response.of_json(failure.status, {"id": "replay", "message": message}, failure.headers)


def document_items(asked: Json) -> Iterator[Item]:
    for index, document in enumerate(get_list(asked, "documents")):
        yield Item("system", "other", document, ("documents", index))


def blank_usage() -> Json:
    return {name: dict.fromkeys(_USAGE, 0) for name in ("billed_units", "tokens")}


def token_locations(body: Body, frame: int, path: Path) -> Iterator[Location]:
    """The last count found is the one that holds, and `tokens` has those that are not billed too."""
    for name in ("billed_units", "tokens"):
        yield from usage_locations(body, frame, (*path, name), _USAGE)


def _call_locations(frame: int, path: Path, slot: int) -> Iterator[Location]:
    yield Location(Kind.CALL_ID, frame, (*path, "id"), slot)
    yield Location(Kind.CALL_NAME, frame, (*path, "function", "name"), slot)


def _closing_locations(body: Body, frame: int, path: Path) -> Iterator[Location]:
    yield from token_locations(body, frame, (*path, "usage"))
    for kind, key in ((Kind.STOP, "finish_reason"), (Kind.ERROR, "error")):
        if body.get(frame, (*path, key)):
            yield Location(kind, frame, (*path, key))


def _whole_locations(body: Body) -> Iterator[Location]:
    for frame, value in body.values():
        yield from prose_locations(value, frame, (), {("message", "tool_plan"): Kind.REASONING})
        for index, block in enumerate(get_list(value, "message", "content")):
            yield from prose_locations(block, frame, ("message", "content", index), _PROSE)
        for slot in range(len(get_list(value, "message", "tool_calls"))):
            path = ("message", "tool_calls", slot)
            yield from _call_locations(frame, path, slot)
            yield Location(Kind.ARGUMENTS, frame, (*path, "function", "arguments"), slot)
        yield from _closing_locations(body, frame, ())


def _stream_locations(body: Body) -> Iterator[Location]:
    slots: dict[str, int] = {}
    count, call = 0, (*_MESSAGE, "tool_calls")
    for frame, event in body.values():
        kind, index = get(event, "type"), str(get(event, "index"))
        yield from prose_locations(event, frame, (), {(*_MESSAGE, "tool_plan"): Kind.REASONING})
        yield from prose_locations(get(event, *_MESSAGE, "content"), frame, (*_MESSAGE, "content"), _PROSE)
        if kind == "tool-call-start":
            slots[index], count = count, count + 1
            yield from _call_locations(frame, call, slots[index])
        if index in slots and isinstance(get(event, *call, "function", "arguments"), (str, dict)):
            if kind == "tool-call-delta" and "index" in event:
                yield Location(Kind.CALL_INDEX, frame, ("index",), slots[index])
            yield Location(Kind.ARGUMENTS, frame, (*call, "function", "arguments"), slots[index])
        if kind == "message-end":
            yield from _closing_locations(body, frame, ("delta",))
            yield from [Location(Kind.TERMINAL, frame)] * (not get(event, "delta", "error"))


def _event(body: Body, name: str, /, **fields: Json) -> Frame:
    return body.framing.frame({"type": name, **fields}, name)


def _add(body: Body, subject: str, key: str, whole: Json, opening: Json, rest: Json) -> Body:
    if not body.streamed:
        return body.with_appended(0, ("message", key), whole)
    kinds = [get(frame.value, "type") for frame in body.frames]
    index = kinds.count(f"{subject}-start")
    events = [
        _event(body, f"{subject}-start", index=index, delta={"message": {key: opening}}),
        _event(body, f"{subject}-delta", index=index, delta={"message": {key: rest}}),
        _event(body, f"{subject}-end", index=index),
    ]
    return body.insert(kinds.index("message-end") if "message-end" in kinds else len(kinds), events)
