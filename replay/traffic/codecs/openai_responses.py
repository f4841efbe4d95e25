"""OpenAI's Responses API."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import ClassVar

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.content import declaration
from replay.traffic.codecs.fetching import fetch_prompt
from replay.traffic.codecs.fragments import without_block, without_empty_arguments
from replay.traffic.codecs.history import remembering
from replay.traffic.codecs.location import CALL_PARTS, Location
from replay.traffic.codecs.openai_chat import error_body
from replay.traffic.codecs.openai_responses_calls import FUNCTION, call_item, kind_of, with_previews_agreeing
from replay.traffic.codecs.openai_responses_locations import FINAL_EVENTS, Locator
from replay.traffic.codecs.openai_responses_prompt import read_prompt, tool_declarations, unread_item
from replay.traffic.codecs.openai_responses_socket import TRANSPORT_HEADER
from replay.traffic.conversation import Item, Prompt, Stop, ToolCall
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, get, get_dict, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import WHOLE, Frame
from replay.traffic.wire.sse import SSE

_INCOMPLETE = {Stop.LENGTH: "max_output_tokens", Stop.REFUSAL: "content_filter"}
_INPUT_KEYS = (b'"input"', b'"prompt"', b'"previous_response_id"', b'"conversation"')
_FETCH = re.compile(r"/responses/(?P<id>resp_[^/]+)/?$")
_CLIENT = re.compile(r"(Async)?(Azure)?OpenAI/|Agents/")
_ACTS_FOR_THE_MODEL = ("mcp_call", "mcp_approval_request", "shell_call")


def is_openais(request: Request) -> bool:
    is_host = request.address.netloc.endswith(("api.openai.com", ".openai.azure.com"))
    return is_host or bool(_CLIENT.match(request.headers.get("user-agent")))


class OpenAIResponses(ModelCodec):
    protocol = "openai.responses"
    stop_words: ClassVar = {
        "completed": Stop.END,
        **{word: stop for stop, word in _INCOMPLETE.items()},
        "incomplete": Stop.LENGTH,
    }

    def claims(self, request: Request) -> bool:
        path = request.path.rstrip("/")
        if request.method == "GET":
            return bool(_FETCH.search(path)) and (is_openais(request) or "/v1/responses/" in path)
        if request.method != "POST" or not path.endswith("/responses"):
            return False
        # Survey and ticket services have /responses too, and a POST to those is an effect.
        has_input = any(key in request.body for key in _INPUT_KEYS)
        has_model = b'"model"' in request.body or b'"pmpt_' in request.body or path.endswith("/v1/responses")
        return (has_input and has_model) or bool(request.headers.get(TRANSPORT_HEADER))

    def error(self, request: Request, failure: Failure) -> Response:
        # An error on a socket has no headers, so no client could know how long to wait.
        headers = [] if request.headers.get(TRANSPORT_HEADER) else failure.headers
        return Response.of_json(failure.status, {"error": _error(failure)}, headers)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        # The reference puts the fields at the top; the SDKs raise on an `error` member.
        error = _error(failure)
        event = {**error, "type": "error", "error": error, "sequence_number": len(body.frames)}
        return body.framing.frame(event, "error")

    @remembering("input")
    def prompt(self, request: Request) -> Prompt:
        return fetch_prompt(_FETCH, request) if request.method == "GET" else read_prompt(request.json())

    def fetched(self, body: Body) -> Prompt:
        responses = (get_dict(value, "response") or value for _, value in body.values())
        response = next((each for each in responses if get(each, "model")), None)
        return Prompt(get_text(response, "model"), tools=tool_declarations(response))

    def for_keys(self) -> ModelCodec:
        return _FunctionsOnly()

    def whole_call(self, body: Body, places: Sequence[Location], call: ToolCall) -> ToolCall:
        items = (body.get(place.frame, place.path[:-1]) for place in reversed(places))
        item = next((each for each in items if kind_of(each)), None)
        name = kind.tool if (kind := kind_of(item)) else ""
        return replace(call, name=name or call.name, namespace=get_text(item, "namespace"), form=item)

    def with_previews_agreeing(self, body: Body) -> Body:
        return with_previews_agreeing(body)

    def unread(self, body: Body) -> Iterator[Json]:
        for _, value in body.values():
            done = [get(value, "item")] * (get(value, "type") == "response.output_item.done")
            for item in (*get_list(value, "output"), *done):
                if get(item, "type") in _ACTS_FOR_THE_MODEL and not kind_of(item):
                    yield [get(item, key) for key in ("server_label", "name", "arguments", "action")]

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
        tools = get_list(request.json(), "tools")
        settings: Json = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": tools}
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
        offered = (
            get_list(value, "tools") or get_list(value, "response", "tools") for _, value in body.values()
        )
        kind, item = call_item(call, next(filter(None, offered), []))
        prefix = get_text(item, "id").rpartition("_")[0] or "fc"
        item = {**item, "id": _unused_id(body, prefix), "status": "completed"}
        if kind.tool:
            return _add_item(body, item, {}, {})
        text, named = call.arguments_text, {"name": call.name} if kind is FUNCTION else {}
        steps = {
            f"{kind.subject}.delta": {"delta": text},
            f"{kind.subject}.done": {**named, kind.arguments: text},
        }
        return _add_item(body, item, {kind.arguments: ""}, steps)

    def remove_call(self, body: Body, slot: int) -> Body:
        places = [place for place in self.locate(body) if place.kind in CALL_PARTS and place.slot == slot]
        removed = body.get(places[0].frame, ("output_index",))
        for frame, path in dict.fromkeys((place.frame, place.path[:-1]) for place in places):
            if "output" in path:
                body = body.without_value(frame, path)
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


class _FunctionsOnly(OpenAIResponses):
    """Reads the API's own tools and namespaces as whole blocks."""

    def prompt(self, request: Request) -> Prompt:
        prompt, asked = super().prompt(request), request.json()

        def plain(item: Item) -> Item:
            entry = get(asked, *item.path[:2])
            is_own = get_text(entry, "type").startswith(("function_call", "custom_tool_call"))
            return (
                item if is_own or item.kind not in ("call", "result") else unread_item(entry, item.path[:2])
            )

        tools = (declaration(t, get(t, "parameters"), get_text(t, "type")) for t in get_list(asked, "tools"))
        return replace(prompt, items=tuple(map(plain, prompt.items)), tools=tuple(tools))


def _error(failure: Failure) -> dict[str, Json]:
    error: dict[str, Json] = error_body(failure)["error"]
    if failure.cause is Cause.OVERFLOW:
        return {**error, "message": "Your input exceeds the context window of this model.", "param": "input"}
    return error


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
