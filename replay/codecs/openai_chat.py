"""OpenAI chat completions, and the many servers that copy them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import MappingProxyType

from replay.codecs.base import ModelCodec
from replay.codecs.content import content_items, result_content
from replay.codecs.location import Kind, Location
from replay.codecs.openai_errors import error_body
from replay.model.conversation import Item, Prompt, Role, Stop, ToolCall, ToolDeclaration, parse_arguments
from replay.model.failure import Failure
from replay.model.http import Request, Response
from replay.model.jsonvalue import Json, Path, dump, get, get_dict, get_list, get_text
from replay.wire.body import Body
from replay.wire.framing import WHOLE, Frame
from replay.wire.sse import SSE

_DONE = "[DONE]"
_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}
_USAGE = {"prompt_tokens": Kind.INPUT_TOKENS, "completion_tokens": Kind.OUTPUT_TOKENS}


class OpenAIChat(ModelCodec):
    protocol = "openai.chat"
    stop_words = MappingProxyType(
        {"stop": Stop.END, "tool_calls": Stop.TOOLS, "length": Stop.LENGTH, "content_filter": Stop.REFUSAL}
    )

    def claims(self, request: Request) -> bool:
        return request.method == "POST" and request.path.rstrip("/").endswith("/chat/completions")

    def error(self, request: Request, failure: Failure) -> Response:
        return Response.of_json(failure.status, error_body(failure), failure.headers)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        return body.framing.frame(error_body(failure))

    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        messages = enumerate(get_list(asked, "messages"))
        functions = [get(tool, "function") for tool in get_list(asked, "tools")]
        wants_json = get_text(asked, "response_format", "type").startswith("json")
        return Prompt(
            model=get_text(asked, "model"),
            items=tuple(item for index, message in messages for item in _items(message, ("messages", index))),
            tools=tuple(
                ToolDeclaration(
                    get_text(tool, "name"), get_text(tool, "description"), get(tool, "parameters")
                )
                for tool in functions
            ),
            streamed=get(asked, "stream") is True,
            answer_schema=get_dict(asked, "response_format", "json_schema", "schema") if wants_json else None,
        )

    def locate(self, body: Body) -> Iterator[Location]:
        slots = _Slots()
        for index, frame in enumerate(body.frames):
            if frame.data is not None and frame.data.strip() == _DONE:
                yield Location(Kind.TERMINAL, index)
            if (choice := _first_choice(frame.value)) is not None:
                yield from _choice_locations(body, index, choice, slots)
            for key, kind in _USAGE.items():
                if get(frame.value, "usage", key) is not None:
                    yield Location(kind, index, ("usage", key))
            if error := get(frame.value, "error"):
                yield Location(
                    Kind.ERROR, index, ("error", "message") if get(error, "message") else ("error",)
                )

    def blank(self, request: Request) -> Body:
        asked = request.json()
        head = {"id": "chatcmpl-replay", "created": 0, "model": get_text(asked, "model")}
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        if get(asked, "stream") is not True:
            choice = {"index": 0, "message": {"role": "assistant", "content": None}, "finish_reason": "stop"}
            whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
            return Body(WHOLE, (WHOLE.frame(whole),))
        head["object"] = "chat.completion.chunk"
        last = {**_chunk(head, {}, "stop"), "usage": usage}
        done = Frame(SSE.wrap(_DONE, "", None), _DONE)
        return Body(SSE, (SSE.frame(_chunk(head, {"role": "assistant"})), SSE.frame(last), done))

    def add_text(self, body: Body, text: str) -> Body:
        if body.streamed:
            return self._add_deltas(body, [{"content": text}])
        return body.with_value(0, ("choices", 0, "message", "content"), text)

    def add_call(self, body: Body, call: ToolCall) -> Body:
        arguments = call.arguments if isinstance(call.arguments, str) else dump(call.arguments)
        entry = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
        if not body.streamed:
            path = ("choices", 0, "message", "tool_calls")
            return body.with_value(0, path, [*get_list(body.get(0, path)), entry])
        places = list(self.locate(body))
        taken = [body.get(place.frame, place.path) for place in places if place.kind is Kind.CALL_INDEX]
        taken += [place.slot for place in places if place.kind is Kind.CALL_NAME]
        index = max(taken, default=-1) + 1
        opening = {"index": index, **entry, "function": {"name": call.name, "arguments": ""}}
        rest = {"index": index, "function": {"arguments": arguments}}
        return self._add_deltas(body, [{"tool_calls": [opening]}, {"tool_calls": [rest]}])

    def remove_call(self, body: Body, slot: int) -> Body:
        places = [place for place in self.locate(body) if "tool_calls" in place.path]
        for place in places:
            # SDKs use the index as a position in a list, so it must have no gaps.
            if place.kind is Kind.CALL_INDEX and place.slot > slot:
                body = body.with_value(place.frame, place.path, max(0, body.get(place.frame, place.path) - 1))
        entries = dict.fromkeys((place.frame, place.path[:5]) for place in places if place.slot == slot)
        for frame, path in reversed(entries):
            is_last = len(body.get(frame, path[:-1])) == 1
            body = body.without_value(frame, path[:-1] if is_last else path)
        return body

    def _add_deltas(self, body: Body, deltas: list[Json]) -> Body:
        """Puts them before the finish reason, but after any content that shares its chunk."""
        places = list(self.locate(body))
        ends = [place for place in places if place.kind in (Kind.STOP, Kind.TERMINAL)]
        first = next((get_dict(value) for _, value in body.values() if get(value, "choices")), {})
        head = {key: value for key, value in first.items() if key not in ("choices", "usage")}
        chunks = [_chunk(head, delta) for delta in deltas]
        position = ends[0].frame if ends else len(body.frames)
        content = (Kind.TEXT, Kind.CALL_NAME, Kind.ARGUMENTS)
        if any(place.frame == position and place.kind in content for place in places):
            chunks.append(_chunk(head, {}, body.get(position, ends[0].path)))
            body = body.with_value(position, ends[0].path, None)
            position += 1
        return body.insert(position, map(body.framing.frame, chunks))


@dataclass
class _Slots:
    """Tells which call a delta belongs to, also on servers that omit or repeat the index."""

    count: int = 0
    by_index: dict[int | None, int] = field(default_factory=dict)
    ids: dict[int, str] = field(default_factory=dict)
    named: set[int] = field(default_factory=set)

    def of(self, entry: Json) -> int:
        index, call_id = get(entry, "index"), get_text(entry, "id")
        key = index if type(index) is int else None
        slot = self.by_index.get(key)
        if key is None and self.count:
            slot = self.count - 1
        has_name = bool(get_text(entry, "function", "name"))
        is_new_id = bool(call_id) and slot is not None and self.ids.get(slot, call_id) != call_id
        if (
            slot is None
            or (is_new_id and (has_name or key is None))
            or (key is None and has_name and not call_id)
        ):
            slot = self.by_index[key] = self.add()
        if call_id:
            self.ids.setdefault(slot, call_id)
        return slot

    def add(self) -> int:
        self.count += 1
        return self.count - 1


def _first_choice(value: Json) -> int | None:
    choices = enumerate(get_list(value, "choices"))
    return next((position for position, choice in choices if not get(choice, "index")), None)


def _choice_locations(body: Body, frame: int, choice: int, slots: _Slots) -> Iterator[Location]:
    path: Path = ("choices", choice, "delta" if body.streamed else "message")
    message = body.get(frame, path)
    for key in ("reasoning", "reasoning_content"):
        if get_text(message, key):
            yield Location(Kind.REASONING, frame, (*path, key))
    for item in content_items("assistant", get(message, "content"), (*path, "content")):
        if item.kind == "text":
            yield Location(Kind.TEXT, frame, item.path)
    for position, entry in enumerate(get_list(message, "tool_calls")):
        slot = slots.of(entry) if body.streamed else slots.add()
        at = (*path, "tool_calls", position)
        if type(get(entry, "index")) is int:
            yield Location(Kind.CALL_INDEX, frame, (*at, "index"), slot)
        # Some servers say the id and the name again in every delta.
        is_repeat = slot in slots.named
        if get_text(entry, "id"):
            yield Location(Kind.CALL_ID, frame, (*at, "id"), slot, is_repeat)
        if get_text(entry, "function", "name"):
            yield Location(Kind.CALL_NAME, frame, (*at, "function", "name"), slot, is_repeat)
            slots.named.add(slot)
        if get(entry, "function", "arguments") not in (None, ""):
            yield Location(Kind.ARGUMENTS, frame, (*at, "function", "arguments"), slot)
    if body.get(frame, ("choices", choice, "finish_reason")):
        yield Location(Kind.STOP, frame, ("choices", choice, "finish_reason"))


def _chunk(head: dict[str, Json], delta: Json, finish_reason: str | None = None) -> dict[str, Json]:
    return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _items(message: Json, path: Path) -> Iterator[Item]:
    role, content = get_text(message, "role"), get(message, "content")
    if role in ("tool", "function"):
        name, call_id = get_text(message, "name"), get_text(message, "tool_call_id")
        yield Item("tool", "result", result_content(content), (*path, "content"), name, call_id)
        return
    yield from content_items(_ROLES.get(role, "user"), content, (*path, "content"))
    for position, call in enumerate(get_list(message, "tool_calls")):
        yield Item(
            "assistant",
            "call",
            parse_arguments(get(call, "function", "arguments")),
            (*path, "tool_calls", position, "function", "arguments"),
            get_text(call, "function", "name"),
            get_text(call, "id"),
        )
