"""Where a chat completion says each value, on OpenAI and on the servers that copy it loosely."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from replay.traffic.codecs.content import content_items
from replay.traffic.codecs.fragments import error_locations, first_choice, usage_locations
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.jsonvalue import Json, Path, get, get_list, get_text, parse
from replay.traffic.wire.body import Body

DONE = "[DONE]"

_USAGE = {
    "prompt_tokens": Kind.INPUT_TOKENS,
    "completion_tokens": Kind.OUTPUT_TOKENS,
    "total_tokens": Kind.TOTAL_TOKENS,
}
_LLAMA_CPP_TIMINGS = {"prompt_n": Kind.INPUT_TOKENS, "predicted_n": Kind.OUTPUT_TOKENS}


def chat_locations(body: Body) -> Iterator[Location]:
    slots = _Slots()
    ends = {index for index, frame in enumerate(body.frames) if (frame.data or "").strip() == DONE}
    if body.streamed and not ends:
        # Some servers never send the terminator, and their answers are whole all the same.
        stops = [at for at, value in body.values() if get(value, *first_choice(value), "finish_reason")]
        ends = set(stops[-1:])
    for index, frame in enumerate(body.frames):
        if choice := first_choice(frame.value):
            yield from _message_locations(body, index, choice, slots)
            if reason := get(frame.value, *choice, "finish_reason"):
                kind = Kind.ERROR if reason == "error" else Kind.STOP
                yield Location(kind, index, (*choice, "finish_reason"))
            yield from error_locations(get(frame.value, *choice), index, choice)
        # The last count found is the one that holds, so the standard place comes last.
        yield from usage_locations(body, index, ("timings",), _LLAMA_CPP_TIMINGS)
        for path in (("x_groq", "usage"), ("usage",)):
            yield from usage_locations(body, index, path, _USAGE)
        is_bare_error = "error" in (frame.name, get(frame.value, "object")) and not get(frame.value, "error")
        if is_bare_error and frame.value:
            yield Location(Kind.ERROR, index, ("message",) if get(frame.value, "message") else ())
        yield from error_locations(frame.value, index)
        if index in ends:
            yield Location(Kind.TERMINAL, index)


def call_keys(entry: Json) -> tuple[str, str]:
    """The member that holds a call's name, and the key of its arguments there."""
    return ("custom", "input") if get(entry, "custom") else ("function", "arguments")


@dataclass
class _Call:
    id: str = ""
    has_id: bool = False
    is_named: bool = False
    fragments: list[str] = field(default_factory=list)

    def is_over(self) -> bool:
        """Whether its arguments are a whole object already."""
        last = self.fragments[-1] if self.fragments else ""
        return last.rstrip().endswith("}") and parse("".join(self.fragments)) is not None


@dataclass
class _Slots:
    """Tells which call a delta belongs to, also on servers that omit or repeat the index."""

    calls: list[_Call] = field(default_factory=list)
    by_index: dict[int | None, int] = field(default_factory=dict)

    def of(self, entry: Json) -> int:
        index, call_id = get(entry, "index"), get_text(entry, "id")
        key = index if type(index) is int else None
        slot = len(self.calls) - 1 if key is None and self.calls else self.by_index.get(key)
        if slot is None or _starts_another(entry, self.calls[slot]):
            slot = self.by_index[key] = self.add()
        call = self.calls[slot]
        call.id = call.id or call_id
        if fragment := get_text(entry, "function", "arguments"):
            call.fragments.append(fragment)
        return slot

    def add(self) -> int:
        self.calls.append(_Call())
        return len(self.calls) - 1


def _starts_another(entry: Json, call: _Call) -> bool:
    call_id, has_name = get_text(entry, "id"), bool(get_text(entry, "function", "name"))
    is_new_id = bool(call_id and call.id) and call_id != call.id
    if type(get(entry, "index")) is int:
        # Under one index, a new id in the middle of the arguments is only a server being careless.
        return is_new_id and has_name and (not call.fragments or call.is_over())
    has_arguments = bool(get(entry, "function", "arguments"))
    return is_new_id or (has_name and (not call_id or (has_arguments and call.is_over())))


def _message_locations(body: Body, frame: int, choice: Path, slots: _Slots) -> Iterator[Location]:
    path = (*choice, "delta" if body.streamed else "message")
    message = body.get(frame, path)
    # Some servers send the same reasoning under both names.
    if key := next((key for key in ("reasoning", "reasoning_content") if get_text(message, key)), ""):
        yield Location(Kind.REASONING, frame, (*path, key))
    for item in content_items("assistant", get(message, "content"), (*path, "content")):
        if item.kind == "text":
            yield Location(Kind.TEXT, frame, item.path)
        for thought in content_items("assistant", get(item.value, "thinking"), (*item.path, "thinking")):
            if thought.kind == "text":
                yield Location(Kind.REASONING, frame, thought.path)
    if get_text(message, "refusal"):
        yield Location(Kind.TEXT, frame, (*path, "refusal"))
    for position, entry in enumerate(get_list(message, "tool_calls")):
        slot = slots.of(entry) if body.streamed else slots.add()
        at = (*path, "tool_calls", position)
        if type(get(entry, "index")) is int:
            yield Location(Kind.CALL_INDEX, frame, (*at, "index"), slot)
        # Some servers say the id and the name again in every delta.
        call = slots.calls[slot]
        inner, arguments = call_keys(entry)
        has_name = bool(get_text(entry, inner, "name"))
        if get_text(entry, "id") or (get(entry, "id") == "" and has_name and not call.has_id):
            yield Location(Kind.CALL_ID, frame, (*at, "id"), slot, call.has_id)
            call.has_id = True
        if has_name:
            yield Location(Kind.CALL_NAME, frame, (*at, inner, "name"), slot, call.is_named)
            call.is_named = True
        if get(entry, inner, arguments) is not None:
            yield Location(Kind.ARGUMENTS, frame, (*at, inner, arguments), slot)
