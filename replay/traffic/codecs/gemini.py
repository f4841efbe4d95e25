"""Gemini's generateContent, on Google AI and on Vertex AI. Any key may also be in snake_case."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from math import ceil
from typing import ClassVar
from urllib.parse import parse_qsl

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.content import block_items, content_items, declaration, options
from replay.traffic.codecs.fragments import error_locations, first_choice, usage_locations
from replay.traffic.codecs.history import remembering
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.codecs.urlmodel import model_in_url, with_model_in_url
from replay.traffic.conversation import Item, Prompt, Role, Stop, ToolCall, parse_arguments
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import WHOLE, Frame, Framing
from replay.traffic.wire.jsonarray import JSON_ARRAY, TRAILER
from replay.traffic.wire.sse import SSE

_PATH = re.compile(r"/(?P<model>[^/:]+)(?::|%3A)(?P<stream>stream)?generateContent/?$", re.IGNORECASE)
_USAGE = {
    "promptTokenCount": Kind.INPUT_TOKENS,
    "toolUsePromptTokenCount": Kind.INPUT_TOKENS,
    "candidatesTokenCount": Kind.OUTPUT_TOKENS,
    "thoughtsTokenCount": Kind.OUTPUT_TOKENS,
    "totalTokenCount": Kind.TOTAL_TOKENS,
}
_BLOCKED = """SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY IMAGE_RECITATION
    IMAGE_PROHIBITED_CONTENT ESCALATION PUP_LIMITED_DISABLED MODEL_ARMOR JAILBREAK""".split()  # noqa: SIM905
_FAILED = """OTHER IMAGE_OTHER NO_IMAGE MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL
    TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE""".split()  # noqa: SIM905
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    504: "DEADLINE_EXCEEDED",
}
_RPC = "type.googleapis.com/google.rpc"


class Gemini(ModelCodec):
    protocol = "gemini"
    stop_words: ClassVar = {
        "STOP": Stop.END,
        "MAX_TOKENS": Stop.LENGTH,
        "CONTINUATION": Stop.LENGTH,
        **dict.fromkeys(_BLOCKED, Stop.REFUSAL),
    }
    failure_words = frozenset(_FAILED)

    def claims(self, request: Request) -> bool:
        return request.method == "POST" and _PATH.search(request.path) is not None

    def framing(self, request: Request, response: Response) -> Framing:
        sniffed = super().framing(request, response)
        may_be_array = sniffed is WHOLE and response.accepted and _asked_framing(request).streamed
        return JSON_ARRAY if may_be_array and not response.body.lstrip().startswith(b"{") else sniffed

    def error(self, request: Request, failure: Failure) -> Response:
        body = _error_body(failure)
        is_array = _asked_framing(request) is JSON_ARRAY
        return Response.of_json(failure.status, [body] if is_array else body, failure.headers)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        return body.framing.frame(_error_body(failure))

    @remembering("contents")
    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        key = _key(asked, "systemInstruction")
        items = list(_items("system", get(asked, key), (key,)))
        for path, content in _members(asked, "contents"):
            items += _items("assistant" if get(content, "role") == "model" else "user", content, path)
        config = _field(asked, "generationConfig")
        schema = _field(config, "responseJsonSchema") or _field(config, "responseSchema") or {}
        built_in = [tool for _, tool in _members(asked, "tools") if not _field(tool, "functionDeclarations")]
        return Prompt(
            model=model_in_url(_PATH, request),
            items=tuple(items),
            tools=tuple(
                declaration(function, _field(function, "parametersJsonSchema") or get(function, "parameters"))
                for _, tool in _members(asked, "tools")
                for _, function in _members(tool, _key(tool, "functionDeclarations"))
            ),
            streamed=_asked_framing(request).streamed,
            answer_schema=_json_schema(schema)
            if _field(config, "responseMimeType") == WHOLE.media_type
            else None,
            options=options(asked, "contents", key) | ({"tools": built_in} if built_in else {}),
        )

    def with_model(self, request: Request, model: str) -> Request:
        return with_model_in_url(_PATH, request, model.removeprefix("models/"))

    def locate(self, body: Body) -> Iterator[Location]:
        slot = 0
        for frame, chunk in body.values():
            candidate = first_choice(chunk, "candidates")
            parts = get_list(chunk, *candidate, "content", "parts") if candidate else []
            for position, part in enumerate(parts):
                path = (*candidate, "content", "parts", position)
                if get_text(part, "text"):
                    yield Location(
                        Kind.REASONING if get(part, "thought") else Kind.TEXT, frame, (*path, "text")
                    )
                if call := get_dict(part, key := _key(part, "functionCall")):
                    if "id" in call:
                        yield Location(Kind.CALL_ID, frame, (*path, key, "id"), slot)
                    yield Location(Kind.CALL_NAME, frame, (*path, key, "name"), slot)
                    yield Location(Kind.ARGUMENTS, frame, (*path, key, "args"), slot)
                    slot += 1
            key = _key(chunk, "usageMetadata")
            kinds = {_key(get(chunk, key), name): kind for name, kind in _USAGE.items()}
            yield from usage_locations(body, frame, (key,), kinds)
            yield from error_locations(chunk, frame)
            if reason := _reason_path(chunk, candidate):
                yield Location(Kind.STOP, frame, reason)
                if body.streamed:
                    yield Location(Kind.TERMINAL, frame)

    def is_complete(self, body: Body, places: Iterable[Location]) -> bool:
        is_open = body.framing is JSON_ARRAY and all(frame.name != TRAILER.name for frame in body.frames)
        return not is_open and super().is_complete(body, places)

    def blank(self, request: Request) -> Body:
        chunk = {
            "candidates": [{**_candidate({"text": ""}), "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0},
            "modelVersion": model_in_url(_PATH, request),
            "responseId": "replay",
        }
        framing = _asked_framing(request)
        return Body(framing, (framing.frame(chunk), *([TRAILER] if framing is JSON_ARRAY else [])))

    def add_text(self, body: Body, text: str) -> Body:
        return self._add_part(body, {"text": text})

    def add_call(self, body: Body, call: ToolCall) -> Body:
        function = {**({"id": call.id} if call.id else {}), "name": call.name, "args": call.arguments}
        return self._add_part(body, {"functionCall": function})

    def remove_call(self, body: Body, slot: int) -> Body:
        name = next(p for p in self.locate(body) if p.kind is Kind.CALL_NAME and p.slot == slot)
        part = name.path[:-2]
        if len(body.get(name.frame, part[:-1])) == 1:
            # Clients take a first part for granted; Gemini fills the gap in the same way.
            return body.with_value(name.frame, part, {"text": ""})
        return body.without_value(name.frame, part)

    def _add_part(self, body: Body, part: Json) -> Body:
        places = list(self.locate(body))
        after_last = max((frame + 1 for frame, _ in body.values()), default=0)
        end = next((p.frame for p in places if p.kind is Kind.STOP), after_last) if body.streamed else 0
        content = (Kind.TEXT, Kind.REASONING, Kind.CALL_NAME)
        if body.streamed and not any(p.frame == end and p.kind in content for p in places):
            return body.insert(end, [body.framing.frame({"candidates": [_candidate(part)]})])
        if not (candidate := first_choice(body.get(end), "candidates")):
            return body.with_value(end, ("candidates",), [_candidate(part)])
        path = (*candidate, "content", "parts")
        kept = [old for old in get_list(body.get(end, path)) if old != {"text": ""}]
        return body.with_value(end, path, [*kept, part])


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


def _key(holder: Json, name: str) -> str:
    return _snake_case(name) if get(holder, _snake_case(name)) is not None else name


def _field(holder: Json, name: str) -> Json:
    return get(holder, _key(holder, name))


def _members(holder: Json, key: str) -> list[tuple[Path, Json]]:
    """A repeated field, which Google's APIs also take as one bare object."""
    if single := get_dict(holder, key):
        return [((key,), single)]
    return [((key, index), member) for index, member in enumerate(get_list(holder, key))]


def _json_schema(schema: Json) -> Json:
    """Gemini's own schemas spell types in capitals."""
    if isinstance(schema, list):
        return [_json_schema(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    kind = get_text(schema, "type").lower()
    return {key: kind if key == "type" and kind else _json_schema(value) for key, value in schema.items()}


def _asked_framing(request: Request) -> Framing:
    found = _PATH.search(request.path)
    if not found or not found["stream"]:
        return WHOLE
    query = dict(parse_qsl(request.address.query))
    return SSE if query.get("alt", query.get("$alt", "")).startswith("sse") else JSON_ARRAY


def _candidate(part: Json) -> dict[str, Json]:
    return {"content": {"role": "model", "parts": [part]}, "index": 0}


def _reason_path(chunk: Json, candidate: Path) -> Path:
    """The candidate's finish reason or, where the prompt was blocked, the reason for that."""
    holder = candidate or (_key(chunk, "promptFeedback"),)
    key = _key(get(chunk, *holder), "finishReason" if candidate else "blockReason")
    return (*holder, key) if get(chunk, *holder, key) else ()


def _items(role: Role, content: Json, path: Path) -> Iterator[Item]:
    if isinstance(content, str):
        yield from content_items(role, content, path)
    for step, part in _members(content, "parts"):
        at = (*path, *step)
        if call := get_dict(part, key := _key(part, "functionCall")):
            name, call_id = get_text(call, "name"), get_text(call, "id")
            yield Item(
                "assistant", "call", parse_arguments(call.get("args")), (*at, key, "args"), name, call_id
            )
        elif result := get_dict(part, key := _key(part, "functionResponse")):
            name, call_id, value = get_text(result, "name"), get_text(result, "id"), result.get("response")
            yield Item(
                "tool", "result", value, (*at, key, "response"), name, call_id, bool(get(value, "error"))
            )
        elif not get(part, "thought") and set(get_dict(part)) - {"thoughtSignature", "thought_signature"}:
            yield from block_items(role, part, at)


def _error_body(failure: Failure) -> dict[str, Json]:
    status = _STATUSES.get(failure.status, "UNAVAILABLE" if failure.status >= 500 else "INVALID_ARGUMENT")
    error: dict[str, Json] = {"code": failure.status, "message": failure.text, "status": status}
    if failure.cause is Cause.OVERFLOW:
        error["message"] = (
            f"The input token count ({failure.tokens}) exceeds "
            f"the maximum number of tokens allowed ({failure.window})."
        )
    details: list[Json] = []
    if failure.cause is Cause.QUOTA:
        violation = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}
        details.append({"@type": f"{_RPC}.QuotaFailure", "violations": [violation]})
    if failure.retry_after is not None:
        details.append({"@type": f"{_RPC}.RetryInfo", "retryDelay": f"{ceil(failure.retry_after)}s"})
    return {"error": {**error, "details": details} if details else error}
