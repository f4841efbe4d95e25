"""Gemini's Interactions API, on Google AI and on Vertex AI."""

import re
from collections.abc import Iterator
from typing import ClassVar

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.content import block_items, content_items, declaration, options, result_content
from replay.traffic.codecs.fetching import fetch_prompt
from replay.traffic.codecs.fragments import (
    call_locations,
    error_locations,
    usage_locations,
    without_block,
    without_empty_arguments,
)
from replay.traffic.codecs.history import remembering
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.conversation import Item, Prompt, Role, Stop, ToolCall
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import WHOLE, Frame
from replay.traffic.wire.sse import SSE

_FETCH = re.compile(r"/interactions/(?P<id>[^/]+)/?$")
_READ = ("input", "system_instruction", "previous_interaction_id", "agent")
_USAGE = {
    "total_input_tokens": Kind.INPUT_TOKENS,
    "total_tool_use_tokens": Kind.INPUT_TOKENS,
    "total_output_tokens": Kind.OUTPUT_TOKENS,
    "total_thought_tokens": Kind.OUTPUT_TOKENS,
    "total_tokens": Kind.TOTAL_TOKENS,
}
_CODES = {
    401: "authentication",
    402: "payment_required",
    403: "permission_denied",
    404: "not_found",
    429: "rate_limit_exceeded",
    503: "service_unavailable",
    504: "deadline_exceeded",
}
_ROLES: dict[str, Role] = {"user_input": "user", "system_input": "system", "model_output": "assistant"}
_PROSE = {"model_output": ("content", Kind.TEXT), "thought": ("summary", Kind.REASONING)}
_PENDING = (None, "queued", "in_progress")
_COMPLETED = "interaction.completed"


def is_googles(request: Request) -> bool:
    is_host = request.address.netloc.endswith(
        ("generativelanguage.googleapis.com", "aiplatform.googleapis.com")
    )
    return is_host or bool(request.headers.get("x-goog-api-key")) or "/v1beta/interactions" in request.path


class GeminiInteractions(ModelCodec):
    protocol = "gemini.interactions"
    stop_words: ClassVar = {
        "completed": Stop.END,
        "requires_action": Stop.TOOLS,
        **dict.fromkeys(("incomplete", "budget_exceeded", "requires_continuation"), Stop.LENGTH),
    }
    failure_words = frozenset({"failed", "cancelled"})

    def claims(self, request: Request) -> bool:
        if request.method == "GET":
            return bool(_FETCH.search(request.path)) and is_googles(request)
        if request.method != "POST" or not request.path.rstrip("/").endswith("/interactions"):
            return False
        # A CRM has interactions too, and a POST to those is an effect.
        return is_googles(request) or (b'"model"' in request.body and b'"input"' in request.body)

    def error(self, request: Request, failure: Failure) -> Response:
        return Response.of_json(failure.status, {"error": _error(failure)}, failure.headers)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        return _event(body, "error", error=_error(failure))

    @remembering("input")
    def prompt(self, request: Request) -> Prompt:
        if request.method == "GET":
            return fetch_prompt(_FETCH, request)
        asked = request.json()
        items = list(content_items("system", get(asked, "system_instruction"), ("system_instruction",)))
        items += _items("user", get(asked, "input"), ("input",))
        tools = get_list(asked, "tools")
        built_in = [tool for tool in tools if get(tool, "type") != "function"]
        return Prompt(
            model=get_text(asked, "model") or get_text(asked, "agent"),
            items=tuple(items),
            tools=tuple(declaration(tool, get(tool, "parameters")) for tool in tools if tool not in built_in),
            streamed=get(asked, "stream") is True,
            follows=get_text(asked, "previous_interaction_id"),
            answer_schema=_answer_schema(asked),
            options=options(asked, *_READ) | ({"tools": built_in} if built_in else {}),
        )

    def fetched(self, body: Body) -> Prompt:
        said = (get_dict(value, "interaction") or value for _, value in body.values())
        return Prompt(
            next(filter(None, (get_text(each, "model") or get_text(each, "agent") for each in said)), "")
        )

    def locate(self, body: Body) -> list[Location]:
        places = _stream_locations(body) if body.streamed else _whole_locations(body)
        return without_empty_arguments(body, places)

    def unread(self, body: Body) -> Iterator[Json]:
        for _, value in body.values():
            # Before it had steps, the API answered with `outputs`, and streamed them as `content`.
            yield from get_list(value, "outputs")
            if get(value, "event_type") == "content.delta":
                yield get(value, "delta")
            for part in (*get_list(value, "steps"), get(value, "step"), get(value, "delta")):
                if get(part, "type") == "mcp_server_tool_call":
                    yield [get(part, key) for key in ("server_name", "name", "arguments")]

    def blank(self, request: Request) -> Body:
        prompt = self.prompt(request)
        usage = {"total_input_tokens": 0, "total_output_tokens": 0, "total_tokens": 0}
        head = {"id": "v1_replay", "object": "interaction", "model": prompt.model}
        final = {**head, "status": "completed", "usage": usage}
        if not prompt.streamed:
            return Body(WHOLE, (WHOLE.frame({**final, "steps": []}),))
        opening = _event(Body(SSE), "interaction.created", interaction={**head, "status": "in_progress"})
        done = Frame(SSE.wrap("[DONE]", "done", None), "[DONE]", name="done")
        return Body(SSE, (opening, _event(Body(SSE), _COMPLETED, interaction=final), done))

    def add_text(self, body: Body, text: str) -> Body:
        part = {"type": "text", "text": text}
        return _add_step(body, {"type": "model_output", "content": [part]}, {"content": []}, part)

    def add_call(self, body: Body, call: ToolCall) -> Body:
        step = {"type": "function_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        delta = {"type": "arguments_delta", "arguments": call.arguments_text}
        return _add_step(body, step, {"arguments": {}}, delta)

    def remove_call(self, body: Body, slot: int) -> Body:
        names = [place for place in self.locate(body) if place.kind is Kind.CALL_NAME and place.slot == slot]
        index = body.get(names[0].frame, ("index",))
        for place in names:
            if "steps" in place.path:
                body = body.without_value(place.frame, place.path[:-1])
        return without_block(body, ("index",), index)


def _error(failure: Failure) -> dict[str, str]:
    code = _CODES.get(failure.status, "api_error" if failure.status >= 500 else "invalid_request")
    message = failure.text
    if failure.cause is Cause.OVERFLOW:
        message = (
            f"The input token count ({failure.tokens}) exceeds "
            f"the maximum number of tokens allowed ({failure.window})."
        )
    return {"code": "quota_exceeded" if failure.cause is Cause.QUOTA else code, "message": message}


def _answer_schema(asked: Json) -> Json:
    wanted = get(asked, "response_format")
    for each in get_list(wanted) or [wanted]:
        if get(each, "schema") or get(each, "mime_type") == WHOLE.media_type:
            return get_dict(each, "schema")
    return get_dict(wanted) if get(asked, "response_mime_type") == WHOLE.media_type else None


def _items(role: Role, entry: Json, path: Path) -> Iterator[Item]:
    """`entry` is a text, a piece of content, a step, a turn, or a list of those."""
    kind = get_text(entry, "type")
    if isinstance(entry, list):
        for index, each in enumerate(entry):
            yield from _items(role, each, (*path, index))
    elif not isinstance(entry, dict):
        yield from content_items(role, entry, path)
    elif kind == "function_call":
        name, call_id = get_text(entry, "name"), get_text(entry, "id")
        yield Item("assistant", "call", get_dict(entry, "arguments"), (*path, "arguments"), name, call_id)
    elif kind == "function_result":
        value, is_error = result_content(entry.get("result")), entry.get("is_error") is True
        names = get_text(entry, "name"), get_text(entry, "call_id")
        yield Item("tool", "result", value, (*path, "result"), *names, is_error)
    elif kind in _ROLES or "role" in entry:
        role = _ROLES.get(kind, "assistant" if entry.get("role") == "model" else "user")
        yield from _items(role, entry.get("content"), (*path, "content"))
    elif kind != "thought":
        yield from block_items("assistant" if kind.endswith(("_call", "_result")) else role, entry, path)


def _step_locations(step: Json, frame: int, path: Path, slot: int) -> Iterator[Location]:
    """`slot` is that of a call, or of a text."""
    if get(step, "type") == "function_call":
        yield from call_locations(frame, path, slot, "id")
        yield Location(Kind.ARGUMENTS, frame, (*path, "arguments"), slot)
    elif prose := _PROSE.get(get_text(step, "type")):
        for index, part in enumerate(get_list(step, prose[0])):
            if get_text(part, "text"):
                yield Location(prose[1], frame, (*path, prose[0], index, "text"), slot)
        yield from error_locations(step, frame, path)


def _listed_locations(interaction: Json, frame: int, path: Path) -> Iterator[Location]:
    """A fetched interaction lists what it was asked, too."""
    steps, calls = get_list(interaction, "steps"), 0
    asked = (at for at, step in enumerate(steps, 1) if get(step, "type") in ("user_input", "function_result"))
    first = max(asked, default=0)
    for index, step in enumerate(steps[first:], first):
        is_call = get(step, "type") == "function_call"
        yield from _step_locations(step, frame, (*path, "steps", index), calls if is_call else index - first)
        calls += is_call


def _closing_locations(body: Body, frame: int, path: Path) -> Iterator[Location]:
    holder = body.get(frame, path)
    yield from usage_locations(body, frame, (*path, "usage"), _USAGE)
    if get(holder, "status") not in _PENDING:
        yield Location(Kind.STOP, frame, (*path, "status"))
    if get(holder, "status") == "failed" and get(holder, "errors", 0, "message"):
        yield Location(Kind.ERROR, frame, (*path, "errors", 0, "message"))
    yield from error_locations(holder, frame, path)


def _whole_locations(body: Body) -> Iterator[Location]:
    for frame, interaction in body.values():
        yield from _listed_locations(interaction, frame, ())
        yield from _closing_locations(body, frame, ())


def _stream_locations(body: Body) -> Iterator[Location]:
    calls: dict[str, int] = {}
    spelled = {str(get(event, "index")) for _, event in body.values() if get(event, "delta", "arguments")}
    has_steps = any(get(event, "event_type") == "step.start" for _, event in body.values())
    for frame, event in body.values():
        index, delta = get(event, "index"), get(event, "delta")
        block = index if type(index) is int else 0
        match get(event, "event_type"), get(delta, "type"):
            case "step.start", _:
                is_call = get(event, "step", "type") == "function_call"
                slot = calls.setdefault(str(index), len(calls)) if is_call else block
                for place in _step_locations(get(event, "step"), frame, ("step",), slot):
                    if place.kind is not Kind.ARGUMENTS or str(index) not in spelled:
                        yield place
            case "step.delta", "text" if get_text(delta, "text"):
                yield Location(Kind.TEXT, frame, ("delta", "text"), block)
            case "step.delta", "thought_summary" if get_text(delta, "content", "text"):
                yield Location(Kind.REASONING, frame, ("delta", "content", "text"), block)
            case "step.delta", "arguments_delta" if str(index) in calls and get_text(delta, "arguments"):
                yield Location(Kind.CALL_INDEX, frame, ("index",), calls[str(index)])
                yield Location(Kind.ARGUMENTS, frame, ("delta", "arguments"), calls[str(index)])
            case "interaction.completed" | "interaction.complete", _:
                for place in _listed_locations(get(event, "interaction"), frame, ("interaction",)):
                    # A text in several parts is no copy of the whole.
                    if (
                        not has_steps
                        or place.path[-1] != "text"
                        or len(body.get(frame, place.path[:-2])) == 1
                    ):
                        yield Location(place.kind, frame, place.path, place.slot, has_steps)
                yield from _closing_locations(body, frame, ("interaction",))
                yield Location(Kind.TERMINAL, frame)
            case "interaction.status_update" | "error", _:
                yield from _closing_locations(body, frame, ())


def _event(body: Body, name: str, /, **fields: Json) -> Frame:
    return body.framing.frame({**fields, "event_type": name}, name)


def _add_step(body: Body, step: Json, at_first: Json, delta: Json) -> Body:
    if not body.streamed:
        return body.with_appended(0, ("steps",), step)
    kinds = [get(frame.value, "event_type") for frame in body.frames]
    end = kinds.index(_COMPLETED) if _COMPLETED in kinds else len(kinds)
    if end < len(kinds) and body.get(end, ("interaction", "steps")):
        body = body.with_appended(end, ("interaction", "steps"), step)
        if "step.start" not in kinds:
            return body
    index = 1 + max((n for _, event in body.values() if type(n := get(event, "index")) is int), default=-1)
    events = [
        _event(body, "step.start", index=index, step={**step, **at_first}),
        _event(body, "step.delta", index=index, delta=delta),
        _event(body, "step.stop", index=index),
    ]
    return body.insert(end, events)
