"""Anthropic messages, also as Vertex AI serves them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.content import block_items, content_items, declaration, options, result_content
from replay.traffic.codecs.fragments import (
    call_locations,
    prose_locations,
    usage_locations,
    without_block,
    without_empty_arguments,
)
from replay.traffic.codecs.history import remembering
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.codecs.urlmodel import model_in_url, with_model_in_url
from replay.traffic.conversation import Item, Prompt, Role, Stop, ToolCall
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, Path, get, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import WHOLE, Frame
from replay.traffic.wire.sse import SSE

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_VERTEX_PATH = re.compile(r"/models/(?P<model>[^/:]+):(?:rawPredict|streamRawPredict)")
_USAGE = {
    "input_tokens": Kind.INPUT_TOKENS,
    "cache_creation_input_tokens": Kind.INPUT_TOKENS,
    "cache_read_input_tokens": Kind.INPUT_TOKENS,
    "output_tokens": Kind.OUTPUT_TOKENS,
}
_PROSE: dict[Path, Kind] = {("text",): Kind.TEXT, ("thinking",): Kind.REASONING}


class AnthropicMessages(ModelCodec):
    protocol = "anthropic.messages"
    stop_words: ClassVar = {
        "end_turn": Stop.END,
        "tool_use": Stop.TOOLS,
        "max_tokens": Stop.LENGTH,
        "model_context_window_exceeded": Stop.LENGTH,
        "refusal": Stop.REFUSAL,
    }
    failure_words = frozenset({"schema_enforcement_failed"})

    def claims(self, request: Request) -> bool:
        path = request.path.rstrip("/")
        if request.method != "POST" or not path.endswith(("/messages", ":rawPredict", ":streamRawPredict")):
            return False
        # Mail and chat services have a /v1/messages too, and a POST to those is an effect.
        is_declared = request.headers.get("anthropic-version") or b'"anthropic_version"' in request.body
        return bool(is_declared) or (b'"messages"' in request.body and b'"max_tokens"' in request.body)

    def error(self, request: Request, failure: Failure) -> Response:
        return Response.of_json(failure.status, _error_body(failure), failure.headers)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        return body.framing.frame(_error_body(failure), "error")

    @remembering("messages")
    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        items = list(content_items("system", get(asked, "system"), ("system",)))
        for index, message in enumerate(get_list(asked, "messages")):
            items += _items(message, ("messages", index, "content"))
        return Prompt(
            model=model_in_url(_VERTEX_PATH, request) or get_text(asked, "model"),
            items=tuple(items),
            tools=tuple(declaration(tool, get(tool, "input_schema")) for tool in get_list(asked, "tools")),
            streamed=get(asked, "stream") is True,
            follows=get_text(asked, "thread", "previous_message_id"),
            answer_schema=get(asked, "output_config", "format", "schema")
            or get(asked, "output_format", "schema"),
            options=options(asked, "messages", "system", "thread"),
        )

    def keeps_tools(self, request: Request) -> bool:
        asked = request.json() if b'"previous_message_id"' in request.body else None
        return get(asked, "thread", "type") == "continue" and get(asked, "tools") is None

    def for_keys(self) -> ModelCodec:
        return _WithoutThreads()

    def unread(self, body: Body) -> Iterator[Json]:
        hosted = set()
        for _, value in body.values():
            for block in (*get_list(value, "content"), get(value, "content_block")):
                if get(block, "type") == "mcp_tool_use":
                    hosted.add(str(get(value, "index")))
                    yield [get(block, key) for key in ("server_name", "name", "input")]
        deltas = (event for _, event in body.values() if str(get(event, "index")) in hosted)
        if arguments := "".join(get_text(event, "delta", "partial_json") for event in deltas):
            yield arguments

    def with_model(self, request: Request, model: str) -> Request:
        if model_in_url(_VERTEX_PATH, request):
            return with_model_in_url(_VERTEX_PATH, request, model)
        return super().with_model(request, model)

    def locate(self, body: Body) -> list[Location]:
        places = _stream_locations(body) if body.streamed else _whole_locations(body)
        return without_empty_arguments(body, places)

    def blank(self, request: Request) -> Body:
        prompt = self.prompt(request)
        usage = {"input_tokens": 0, "output_tokens": 0}
        ending = {"stop_reason": "end_turn", "stop_sequence": None}
        head = {"id": "msg_replay", "type": "message", "role": "assistant", "model": prompt.model}
        message: Json = {**head, "content": [], **ending, "usage": usage}
        if not prompt.streamed:
            return Body(WHOLE, (WHOLE.frame(message),))
        events: list[Json] = [
            {"type": "message_start", "message": {**message, "stop_reason": None}},
            {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 0}},
            {"type": "message_stop"},
        ]
        return Body(SSE, tuple(SSE.frame(event, event["type"]) for event in events))

    def add_text(self, body: Body, text: str) -> Body:
        return _add_block(
            body, {"type": "text", "text": text}, {"text": ""}, {"type": "text_delta", "text": text}
        )

    def add_call(self, body: Body, call: ToolCall) -> Body:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        delta = {"type": "input_json_delta", "partial_json": call.arguments_text}
        return _add_block(body, block, {"input": {}}, delta)

    def remove_call(self, body: Body, slot: int) -> Body:
        name = next(p for p in self.locate(body) if p.kind is Kind.CALL_NAME and p.slot == slot)
        if not body.streamed:
            return body.without_value(0, name.path[:-1])
        return without_block(body, ("index",), body.get(name.frame, ("index",)))


class _WithoutThreads(AnthropicMessages):
    def prompt(self, request: Request) -> Prompt:
        return replace(super().prompt(request), follows="")


def _error_body(failure: Failure) -> dict[str, Json]:
    fallback = "api_error" if failure.status >= 500 else "invalid_request_error"
    message = failure.text
    if failure.cause is Cause.OVERFLOW:
        message = f"prompt is too long: {failure.tokens} tokens > {failure.window} maximum"
    error = {"type": _ERROR_TYPES.get(failure.status, fallback), "message": message}
    return {"type": "error", "error": error, "request_id": "req_replay"}


def _items(message: Json, path: Path) -> Iterator[Item]:
    role: Role = "assistant" if get(message, "role") == "assistant" else "user"
    content = get(message, "content")
    if isinstance(content, str):
        yield from content_items(role, content, path)
    for index, block in enumerate(get_list(content)):
        at = (*path, index)
        match get(block, "type"):
            case "tool_use":
                name, call_id = get_text(block, "name"), get_text(block, "id")
                yield Item("assistant", "call", get(block, "input"), (*at, "input"), name, call_id)
            case "tool_result":
                value, call_id = result_content(get(block, "content")), get_text(block, "tool_use_id")
                is_error = get(block, "is_error") is True
                yield Item("tool", "result", value, (*at, "content"), call_id=call_id, is_error=is_error)
            case "thinking" | "redacted_thinking":
                pass
            case _:
                yield from block_items(role, block, at)


def _closing_locations(body: Body, frame: int, path: Path) -> Iterator[Location]:
    holder = body.get(frame, path)
    yield from usage_locations(body, frame, (*path, "usage"), _USAGE)
    if get(holder, "stop_reason"):
        yield Location(Kind.STOP, frame, (*path, "stop_reason"))
    if get(holder, "type") == "error":
        said = ("error", "message") if get(holder, "error", "message") else ("type",)
        yield Location(Kind.ERROR, frame, (*path, *said))


def _whole_locations(body: Body) -> Iterator[Location]:
    for frame, message in body.values():
        slot = 0
        for index, block in enumerate(get_list(message, "content")):
            path = ("content", index)
            yield from prose_locations(block, frame, path, _PROSE)
            if get(block, "type") == "tool_use":
                yield from call_locations(frame, path, slot, "id")
                yield Location(Kind.ARGUMENTS, frame, (*path, "input"), slot)
                slot += 1
        yield from _closing_locations(body, frame, ())


def _stream_locations(body: Body) -> Iterator[Location]:
    slots: dict[str, int] = {}
    count = 0
    with_deltas = {str(get(event, "index")) for _, event in body.values() if get(event, "delta")}
    for frame, event in body.values():
        index = str(get(event, "index"))
        match get(event, "type"):
            case "message_start":
                yield from _closing_locations(body, frame, ("message",))
            case "content_block_start":
                block = get(event, "content_block")
                yield from prose_locations(block, frame, ("content_block",), _PROSE)
                if get(block, "type") == "tool_use":
                    slots[index], count = count, count + 1
                    yield from call_locations(frame, ("content_block",), slots[index], "id")
                    if get(block, "input") or index not in with_deltas:
                        yield Location(Kind.ARGUMENTS, frame, ("content_block", "input"), slots[index])
            case "content_block_delta":
                yield from prose_locations(get(event, "delta"), frame, ("delta",), _PROSE)
                if index in slots and isinstance(get(event, "delta", "partial_json"), str):
                    yield Location(Kind.CALL_INDEX, frame, ("index",), slots[index])
                    yield Location(Kind.ARGUMENTS, frame, ("delta", "partial_json"), slots[index])
            case "message_delta" | "error":
                if get(event, "delta", "stop_reason"):
                    yield Location(Kind.STOP, frame, ("delta", "stop_reason"))
                yield from _closing_locations(body, frame, ())
            case "message_stop":
                yield Location(Kind.TERMINAL, frame)


def _add_block(body: Body, block: Json, at_first: Json, delta: Json) -> Body:
    if not body.streamed:
        return body.with_appended(0, ("content",), block)
    kinds = [get(frame.value, "type") for frame in body.frames]
    index = kinds.count("content_block_start")
    closing = (position for position, kind in enumerate(kinds) if kind in ("message_delta", "message_stop"))
    events: list[Json] = [
        {"type": "content_block_start", "index": index, "content_block": {**block, **at_first}},
        {"type": "content_block_delta", "index": index, "delta": delta},
        {"type": "content_block_stop", "index": index},
    ]
    frames = [body.framing.frame(event, event["type"]) for event in events]
    return body.insert(next(closing, len(kinds)), frames)
