"""OpenAI's Responses API."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import ClassVar

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.content import OPENAI_ROLES, content_items, declaration, options, result_content
from replay.traffic.codecs.fragments import without_block, without_empty_arguments
from replay.traffic.codecs.history import remembering
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.codecs.openai_chat import error_body
from replay.traffic.codecs.openai_responses_locations import CALL_ARGUMENTS, FINAL_EVENTS, Locator
from replay.traffic.conversation import Item, Prompt, Stop, ToolCall, parse_arguments
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import WHOLE, Frame
from replay.traffic.wire.sse import SSE

_INCOMPLETE = {Stop.LENGTH: "max_output_tokens", Stop.REFUSAL: "content_filter"}
_INPUT_KEYS = (b'"input"', b'"prompt"', b'"previous_response_id"', b'"conversation"')


class OpenAIResponses(ModelCodec):
    protocol = "openai.responses"
    stop_words: ClassVar = {
        "completed": Stop.END,
        **{word: stop for stop, word in _INCOMPLETE.items()},
        "incomplete": Stop.LENGTH,
    }

    def claims(self, request: Request) -> bool:
        path = request.path.rstrip("/")
        if request.method != "POST" or not path.endswith("/responses"):
            return False
        # Survey and ticket services have /responses too, and a POST to those is an effect.
        has_input = any(key in request.body for key in _INPUT_KEYS)
        return has_input and (b'"model"' in request.body or path.endswith("/v1/responses"))

    def error(self, request: Request, failure: Failure) -> Response:
        return Response.of_json(failure.status, {"error": _error(failure)}, failure.headers)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        # The reference puts the fields at the top; the SDKs raise on an `error` member.
        error = _error(failure)
        event = {**error, "type": "error", "error": error, "sequence_number": len(body.frames)}
        return body.framing.frame(event, "error")

    @remembering("input")
    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        items = list(content_items("system", get(asked, "instructions"), ("instructions",)))
        items += content_items("user", get_text(asked, "input"), ("input",))
        for index, entry in enumerate(get_list(asked, "input")):
            items += _items(entry, ("input", index))
        tools = get_list(asked, "tools")
        wants_json = get_text(asked, "text", "format", "type").startswith("json")
        return Prompt(
            model=get_text(asked, "model"),
            items=tuple(items),
            tools=tuple(declaration(tool, get(tool, "parameters"), get_text(tool, "type")) for tool in tools),
            streamed=get(asked, "stream") is True,
            follows=get_text(asked, "previous_response_id"),
            answer_schema=get_dict(asked, "text", "format", "schema") if wants_json else None,
            options=options(asked, "input", "instructions", "previous_response_id"),
        )

    def locate(self, body: Body) -> list[Location]:
        return without_empty_arguments(body, Locator(body).locations())

    def blank(self, request: Request) -> Body:
        prompt = self.prompt(request)
        usage = {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 0,
        }
        head = {"id": "resp_replay", "object": "response", "created_at": 0, "model": prompt.model}
        settings: Json = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        ending = {"status": "completed", "error": None, "incomplete_details": None}
        final = {**head, **settings, **ending, "output": [], "usage": usage}
        if not prompt.streamed:
            return Body(WHOLE, (WHOLE.frame(final),))
        opening = {**final, "status": "in_progress", "usage": None}
        states = {"created": opening, "in_progress": opening, "completed": final}
        events = [_event(Body(SSE), name, response=response) for name, response in states.items()]
        return _renumbered(Body(SSE, tuple(events)))

    def add_text(self, body: Body, text: str) -> Body:
        item_id = _unused_id(body, "msg")
        part: Json = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
        item = {
            "id": item_id,
            "type": "message",
            "status": "completed",
            "role": "assistant",
            "content": [part],
        }
        steps: dict[str, Json] = {
            "content_part.added": {"part": {**part, "text": ""}},
            "output_text.delta": {"delta": text, "logprobs": []},
            "output_text.done": {"text": text, "logprobs": []},
            "content_part.done": {"part": part},
        }
        in_part = {name: {"content_index": 0, **fields} for name, fields in steps.items()}
        return _add_item(body, item, {"content": []}, in_part)

    def add_call(self, body: Body, call: ToolCall) -> Body:
        text = call.arguments_text
        head = {"id": _unused_id(body, "fc"), "type": "function_call", "status": "completed"}
        item = {**head, "call_id": call.id, "name": call.name, "arguments": text}
        steps = {
            "function_call_arguments.delta": {"delta": text},
            "function_call_arguments.done": {"name": call.name, "arguments": text},
        }
        return _add_item(body, item, {"arguments": ""}, steps)

    def remove_call(self, body: Body, slot: int) -> Body:
        places = [p for p in self.locate(body) if p.kind is Kind.CALL_NAME and p.slot == slot]
        removed = body.get(places[0].frame, ("output_index",))
        for place in reversed(places):
            if "output" in place.path:
                body = body.without_value(place.frame, place.path[:-1])
        return _renumbered(without_block(body, ("output_index",), removed))

    def stop(self, word: Json) -> Stop:
        """Every word but `completed` is a reason why the response is incomplete."""
        return self.stop_words.get(str(word), Stop.LENGTH)

    def with_stop(self, body: Body, places: Iterable[Location], stop: Stop) -> Body:
        status = "incomplete" if stop in _INCOMPLETE else "completed"
        details = {"reason": _INCOMPLETE[stop]} if stop in _INCOMPLETE else None
        for place in places:
            index, path = place.frame, ("response",) if body.streamed else ()
            ended = {**get_dict(body.get(index, path)), "status": status, "incomplete_details": details}
            body = body.with_value(index, path, ended)
            old, kind = body.frames[index], f"response.{status}"
            if body.streamed and get(old.value, "type") != kind:
                new = body.framing.frame({**old.value, "type": kind}, old.name and kind)
                body = body.splice(index, index + 1, [replace(new, at=old.at, delay=old.delay)])
        return body


def _error(failure: Failure) -> dict[str, Json]:
    error: dict[str, Json] = error_body(failure)["error"]
    if failure.cause is Cause.OVERFLOW:
        return {**error, "message": "Your input exceeds the context window of this model.", "param": "input"}
    return error


def _items(entry: Json, path: Path) -> Iterator[Item]:
    kind, call_id = get_text(entry, "type") or "message", get_text(entry, "call_id")
    if key := CALL_ARGUMENTS.get(kind):
        arguments = parse_arguments(get(entry, key))
        yield Item("assistant", "call", arguments, (*path, key), get_text(entry, "name"), call_id)
    elif kind.removesuffix("_output") in CALL_ARGUMENTS:
        yield Item("tool", "result", result_content(get(entry, "output")), (*path, "output"), call_id=call_id)
    elif kind == "message":
        role = OPENAI_ROLES.get(get_text(entry, "role"), "user")
        yield from content_items(role, get(entry, "content"), (*path, "content"))
    elif kind != "reasoning":
        yield Item("tool" if kind.endswith("_output") else "assistant", "other", entry, path)


def _event(body: Body, name: str, /, **fields: Json) -> Frame:
    kind = f"response.{name}"
    return body.framing.frame({"type": kind, "sequence_number": 0, **fields}, kind)


def _unused_id(body: Body, prefix: str) -> str:
    sent = b"".join(frame.raw for frame in body.frames)
    return next(name for n in count() if (name := f"{prefix}_replay{n}").encode() not in sent)


def _add_item(body: Body, item: Json, at_first: Json, steps: dict[str, Json]) -> Body:
    if not body.streamed:
        return body.with_appended(0, ("output",), item)
    taken = [index for _, event in body.values() if type(index := get(event, "output_index")) is int]
    finals = [frame for frame, event in body.values() if get(event, "type") in FINAL_EVENTS]
    listed = [len(get_list(body.get(frame), "response", "output")) for frame in finals]
    index = max([max(taken, default=-1) + 1, *listed])
    for frame in finals:
        body = body.with_appended(frame, ("response", "output"), item)
    opened = {**item, **at_first, "status": "in_progress"}
    events = [
        _event(body, "output_item.added", output_index=index, item=opened),
        *(_event(body, name, item_id=item["id"], output_index=index, **rest) for name, rest in steps.items()),
        _event(body, "output_item.done", output_index=index, item=item),
    ]
    return _renumbered(body.insert(finals[0] if finals else len(body.frames), events))


def _renumbered(body: Body) -> Body:
    numbers = [
        (frame, n) for frame, event in body.values() if type(n := get(event, "sequence_number")) is int
    ]
    due = enumerate(numbers, numbers[0][1] if numbers else 0)
    return body.with_values((frame, ("sequence_number",), new) for new, (frame, old) in due if new != old)
