"""Bedrock's Converse and ConverseStream. Amazon Nova takes the same shapes through InvokeModel."""

from collections.abc import Iterator
from typing import ClassVar

from replay.traffic.codecs.bedrock import Bedrock, action, asked_framing, exception_locations, model_id
from replay.traffic.codecs.content import block_items, declaration, options
from replay.traffic.codecs.fragments import (
    call_locations,
    prose_locations,
    usage_locations,
    without_block,
    without_empty_arguments,
)
from replay.traffic.codecs.history import remembering
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.conversation import Item, Prompt, Role, Stop, ToolCall, parse_arguments
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.eventstream import WRAPPED_CHUNKS
from replay.traffic.wire.framing import Frame, Framing

_CONTENT = ("output", "message", "content")
_INDEX = "contentBlockIndex"
_USAGE = {
    "inputTokens": Kind.INPUT_TOKENS,
    "cacheReadInputTokens": Kind.INPUT_TOKENS,
    "cacheWriteInputTokens": Kind.INPUT_TOKENS,
    "outputTokens": Kind.OUTPUT_TOKENS,
    "totalTokens": Kind.TOTAL_TOKENS,
}
_PROSE: dict[Path, Kind] = {
    ("text",): Kind.TEXT,
    ("reasoningContent", "text"): Kind.REASONING,
    ("reasoningContent", "reasoningText", "text"): Kind.REASONING,
}


class BedrockConverse(Bedrock):
    stop_words: ClassVar = {
        "end_turn": Stop.END,
        "tool_use": Stop.TOOLS,
        "max_tokens": Stop.LENGTH,
        "model_context_window_exceeded": Stop.LENGTH,
        "content_filtered": Stop.REFUSAL,
        "guardrail_intervened": Stop.REFUSAL,
    }
    failure_words = frozenset({"malformed_model_output", "malformed_tool_use"})

    def claims(self, request: Request) -> bool:
        verb = action(request)
        is_nova = bool(verb) and "amazon.nova" in request.path and b'"messages"' in request.body
        return verb.startswith("converse") or is_nova

    @remembering("messages")
    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        items = list(_items("system", get(asked, "system"), ("system",)))
        for index, message in enumerate(get_list(asked, "messages")):
            role: Role = "assistant" if get(message, "role") == "assistant" else "user"
            items += _items(role, get(message, "content"), ("messages", index, "content"))
        specs = [get(tool, "toolSpec") for tool in get_list(asked, "toolConfig", "tools")]
        schema = get(asked, "outputConfig", "textFormat", "structure", "jsonSchema", "schema")
        return Prompt(
            model=model_id(request),
            items=tuple(items),
            tools=tuple(declaration(spec, get(spec, "inputSchema", "json")) for spec in specs if spec),
            streamed=asked_framing(request).streamed,
            answer_schema=get_dict(parse_arguments(schema)) if schema else None,
            options=options(asked, "messages", "system", "toolConfig") | options(get(asked, "toolConfig")),
        )

    def locate(self, body: Body) -> list[Location]:
        places = _stream_locations(body) if body.streamed else _whole_locations(body)
        return [*without_empty_arguments(body, places), *exception_locations(body)]

    def blank(self, request: Request) -> Body:
        framing = asked_framing(request)
        ending = {"stopReason": "end_turn"}
        usage = {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}
        metadata = {"usage": usage, "metrics": {"latencyMs": 0}}
        if not framing.streamed:
            output = {"message": {"role": "assistant", "content": []}}
            return Body(framing, (framing.frame({"output": output, **ending, **metadata}),))
        events: dict[str, Json] = {"messageStart": {"role": "assistant"}, "messageStop": ending}
        events["metadata"] = metadata
        return Body(framing, tuple(_frame(framing, name, event) for name, event in events.items()))

    def add_text(self, body: Body, text: str) -> Body:
        return _add_block(body, {"text": text}, {"contentBlockDelta": {"delta": {"text": text}}})

    def add_call(self, body: Body, call: ToolCall) -> Body:
        head = {"toolUseId": call.id, "name": call.name}
        steps: dict[str, Json] = {
            "contentBlockStart": {"start": {"toolUse": head}},
            "contentBlockDelta": {"delta": {"toolUse": {"input": call.arguments_text}}},
        }
        return _add_block(body, {"toolUse": {**head, "input": call.arguments}}, steps)

    def remove_call(self, body: Body, slot: int) -> Body:
        name = next(p for p in self.locate(body) if p.kind is Kind.CALL_NAME and p.slot == slot)
        if not body.streamed:
            return body.without_value(0, name.path[:-2])
        removed = body.get(name.frame, (*name.path[:-3], _INDEX))
        for path in {path for _, kind, path in _events(body) if kind.startswith("contentBlock")}:
            body = without_block(body, (*path, _INDEX), removed)
        return body


def _items(role: Role, content: Json, path: Path) -> Iterator[Item]:
    for index, block in enumerate(get_list(content)):
        at = (*path, index)
        if call := _own_call(block):
            name, call_id = get_text(call, "name"), get_text(call, "toolUseId")
            yield Item("assistant", "call", call.get("input"), (*at, "toolUse", "input"), name, call_id)
        elif result := get_dict(block, "toolResult"):
            inner = _result_path(result)
            call_id, is_error = get_text(result, "toolUseId"), result.get("status") == "error"
            yield Item(
                "tool", "result", get(result, *inner), (*at, "toolResult", *inner), "", call_id, is_error
            )
        elif not get_dict(block).keys() & {"reasoningContent", "cachePoint"}:
            yield from block_items(role, block, at)


def _own_call(block: Json) -> dict[str, Json]:
    """Empty for a tool that Bedrock runs itself."""
    call = get_dict(block, "toolUse")
    return {} if call.get("type") == "server_tool_use" else call


def _result_path(result: Json) -> Path:
    """To the value itself where the result is one block of text or JSON, else to the list of blocks."""
    blocks = get_list(result, "content")
    keys = [key for key in ("text", "json") if len(blocks) == 1 and key in get_dict(blocks[0])]
    return ("content", 0, keys[0]) if keys else ("content",)


def _events(body: Body) -> Iterator[tuple[int, str, Path]]:
    """Each event's frame, type and path. InvokeModel gives the type as a key, ConverseStream in a header."""
    for frame, value in body.values():
        if body.framing is WRAPPED_CHUNKS:
            yield from ((frame, key, (key,)) for key in get_dict(value))
        else:
            yield frame, body.frames[frame].name, ()


def _frame(framing: Framing, name: str, event: Json) -> Frame:
    return framing.frame({name: event}, "chunk") if framing is WRAPPED_CHUNKS else framing.frame(event, name)


def _closing_locations(body: Body, frame: int, path: Path) -> Iterator[Location]:
    if body.get(frame, (*path, "stopReason")):
        yield Location(Kind.STOP, frame, (*path, "stopReason"))
    yield from usage_locations(body, frame, (*path, "usage"), _USAGE)


def _whole_locations(body: Body) -> Iterator[Location]:
    for frame, value in body.values():
        slot = 0
        for index, block in enumerate(get_list(value, *_CONTENT)):
            path = (*_CONTENT, index)
            yield from prose_locations(block, frame, path, _PROSE)
            if _own_call(block):
                yield from call_locations(frame, (*path, "toolUse"), slot, "toolUseId")
                yield Location(Kind.ARGUMENTS, frame, (*path, "toolUse", "input"), slot)
                slot += 1
        yield from _closing_locations(body, frame, ())


def _stream_locations(body: Body) -> Iterator[Location]:
    slots: dict[str, int] = {}
    count = 0
    for frame, kind, path in _events(body):
        event = body.get(frame, path)
        index = str(get(event, _INDEX))
        if kind == "contentBlockStart" and _own_call(get(event, "start")):
            slots[index], count = count, count + 1
            yield from call_locations(frame, (*path, "start", "toolUse"), slots[index], "toolUseId")
        elif kind == "contentBlockDelta":
            yield from prose_locations(get(event, "delta"), frame, (*path, "delta"), _PROSE)
            if index in slots and get(event, "delta", "toolUse", "input") is not None:
                yield Location(Kind.CALL_INDEX, frame, (*path, _INDEX), slots[index])
                yield Location(Kind.ARGUMENTS, frame, (*path, "delta", "toolUse", "input"), slots[index])
        elif kind in ("messageStop", "metadata"):
            yield from _closing_locations(body, frame, path)
        if kind == "messageStop":
            yield Location(Kind.TERMINAL, frame)


def _add_block(body: Body, block: Json, steps: dict[str, Json]) -> Body:
    if not body.streamed:
        return body.with_appended(0, _CONTENT, block)
    events = list(_events(body))
    taken = [n for frame, _, path in events if type(n := body.get(frame, (*path, _INDEX))) is int]
    index = {_INDEX: max(taken, default=-1) + 1}
    end = next((frame for frame, kind, _ in events if kind in ("messageStop", "metadata")), len(body.frames))
    added = {**steps, "contentBlockStop": {}}
    return body.insert(end, [_frame(body.framing, name, {**index, **event}) for name, event in added.items()])
