"""OpenAI chat completions, and the many servers that copy them."""

import re
from collections.abc import Iterator
from typing import ClassVar

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.content import OPENAI_ROLES, content_items, declaration, options, result_content
from replay.traffic.codecs.fragments import first_choice, without_empty_arguments
from replay.traffic.codecs.history import remembering
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.codecs.openai_chat_locations import DONE, call_keys, chat_locations
from replay.traffic.codecs.urlmodel import model_in_url, with_model_in_url
from replay.traffic.conversation import Item, Prompt, Stop, ToolCall, ToolDeclaration, parse_arguments
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, Path, get, get_dict, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import WHOLE, Frame
from replay.traffic.wire.sse import SSE

_AZURE_PATH = re.compile(r"/openai/deployments/(?P<model>[^/]+)/")


class OpenAIChat(ModelCodec):
    protocol = "openai.chat"
    stop_words: ClassVar = {
        "stop": Stop.END,
        "tool_calls": Stop.TOOLS,
        "length": Stop.LENGTH,
        "model_length": Stop.LENGTH,
        "content_filter": Stop.REFUSAL,
    }

    def claims(self, request: Request) -> bool:
        return request.method == "POST" and request.path.rstrip("/").endswith("/chat/completions")

    def error(self, request: Request, failure: Failure) -> Response:
        return Response.of_json(failure.status, error_body(failure), failure.headers)

    def stream_error(self, body: Body, failure: Failure) -> Frame:
        return body.framing.frame(error_body(failure))

    @remembering("messages")
    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        messages = enumerate(get_list(asked, "messages"))
        wants_json = get_text(asked, "response_format", "type").startswith("json")
        return Prompt(
            model=get_text(asked, "model") or model_in_url(_AZURE_PATH, request),
            items=tuple(
                item for index, message in messages for item in message_items(message, ("messages", index))
            ),
            tools=function_declarations(asked),
            streamed=get(asked, "stream") is True,
            answer_schema=get_dict(asked, "response_format", "json_schema", "schema") if wants_json else None,
            options=options(asked, "messages"),
        )

    def with_model(self, request: Request, model: str) -> Request:
        # Azure goes by the deployment in the URL, whatever the body says.
        return with_model_in_url(_AZURE_PATH, super().with_model(request, model), model)

    def locate(self, body: Body) -> list[Location]:
        return without_empty_arguments(body, chat_locations(body))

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
        done = Frame(SSE.wrap(DONE, "", None), DONE)
        return Body(SSE, (SSE.frame(_chunk(head, {"role": "assistant"})), SSE.frame(last), done))

    def add_text(self, body: Body, text: str) -> Body:
        if body.streamed:
            return self._add_deltas(body, [{"content": text}])
        return _with_member(body, "content", get_text(_member(body, "content")) + text)

    def add_call(self, body: Body, call: ToolCall) -> Body:
        arguments = call.arguments_text
        entry = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
        if not body.streamed:
            return _with_member(body, "tool_calls", [*get_list(_member(body, "tool_calls")), entry])
        places = self.locate(body)
        taken = [body.get(place.frame, place.path) for place in places if place.kind is Kind.CALL_INDEX]
        taken += [place.slot for place in places if place.kind is Kind.CALL_NAME]
        index = max(taken, default=-1) + 1
        opening = {"index": index, **entry, "function": {"name": call.name, "arguments": ""}}
        rest = {"index": index, "function": {"arguments": arguments}}
        return self._add_deltas(body, [{"tool_calls": [opening]}, {"tool_calls": [rest]}])

    def remove_call(self, body: Body, slot: int) -> Body:
        places = [place for place in chat_locations(body) if "tool_calls" in place.path]
        # SDKs use the index as a position in a list, so it must have no gaps.
        later = [place for place in places if place.kind is Kind.CALL_INDEX and place.slot > slot]
        body = body.with_values((p.frame, p.path, max(0, body.get(p.frame, p.path) - 1)) for p in later)
        entries = dict.fromkeys((place.frame, place.path[:5]) for place in places if place.slot == slot)
        for frame, path in reversed(entries):
            is_last = len(body.get(frame, path[:-1])) == 1
            body = body.without_value(frame, path[:-1] if is_last else path)
        return body

    def _add_deltas(self, body: Body, deltas: list[Json]) -> Body:
        """Puts them after all content, and before the last finish reason: some servers send several."""
        places = self.locate(body)
        frames = {kind: [place.frame for place in places if place.kind is kind] for kind in Kind}
        first = next((get_dict(value) for _, value in body.values() if get(value, "choices")), {})
        head = {key: value for key, value in first.items() if key not in ("choices", "usage")}
        chunks = [_chunk(head, delta) for delta in deltas]
        position = (frames[Kind.STOP] or frames[Kind.TERMINAL] or [len(body.frames)])[-1]
        last_content = max(frames[Kind.TEXT] + frames[Kind.CALL_NAME] + frames[Kind.ARGUMENTS], default=-1)
        if frames[Kind.STOP] and last_content >= position:
            reason = (*first_choice(body.get(position)), "finish_reason")
            chunks.append(_chunk(head, {}, body.get(position, reason)))
            body, position = body.with_value(position, reason, None), last_content + 1
        return body.insert(position, map(body.framing.frame, chunks))


def _member(body: Body, key: str) -> Json:
    return body.get(0, (*first_choice(body.get(0)), "message", key))


def _with_member(body: Body, key: str, value: Json) -> Body:
    if choice := first_choice(body.get(0)):
        return body.with_value(0, (*choice, "message", key), value)
    message = {"role": "assistant", "content": None, key: value}
    return body.with_value(0, ("choices",), [{"index": 0, "message": message, "finish_reason": "stop"}])


def _chunk(head: dict[str, Json], delta: Json, finish_reason: str | None = None) -> dict[str, Json]:
    return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def function_declarations(asked: Json) -> tuple[ToolDeclaration, ...]:
    functions = [get(tool, call_keys(tool)[0]) for tool in get_list(asked, "tools")]
    return tuple(declaration(tool, get(tool, "parameters")) for tool in functions)


def message_items(message: Json, path: Path) -> Iterator[Item]:
    role, content = get_text(message, "role"), get(message, "content")
    if role in ("tool", "function"):
        name = get_text(message, "name") or get_text(message, "tool_name")
        call_id = get_text(message, "tool_call_id")
        yield Item("tool", "result", result_content(content), (*path, "content"), name, call_id)
        return
    yield from content_items(OPENAI_ROLES.get(role, "user"), content, (*path, "content"))
    for position, call in enumerate(get_list(message, "tool_calls")):
        inner, arguments = call_keys(call)
        yield Item(
            "assistant",
            "call",
            parse_arguments(get(call, inner, arguments)),
            (*path, "tool_calls", position, inner, arguments),
            get_text(call, inner, "name"),
            get_text(call, "id"),
        )


def error_body(failure: Failure) -> dict[str, Json]:
    kind, code, message, param = "invalid_request_error", None, failure.text, None
    if failure.cause is Cause.OVERFLOW:
        code, param = "context_length_exceeded", "messages"
        message = (
            f"This model's maximum context length is {failure.window} tokens. "
            f"However, your messages resulted in {failure.tokens} tokens."
        )
    elif failure.cause is Cause.QUOTA:
        kind = code = "insufficient_quota"
    elif failure.cause is Cause.CONTENT_FILTER:
        code = "content_filter"
    elif failure.status == 429:
        kind, code = "requests", "rate_limit_exceeded"
    elif failure.status == 401:
        code = "invalid_api_key"
    elif failure.status >= 500:
        kind = "server_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}
