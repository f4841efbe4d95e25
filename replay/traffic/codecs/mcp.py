"""The Model Context Protocol, over streamable HTTP, the older SSE transport, and `replay mcp`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from replay.traffic.codecs.base import ToolCodec
from replay.traffic.codecs.mcp_messages import (
    answering,
    awaits_reply,
    is_reply,
    meaning,
    replies,
    sent_messages,
)
from replay.traffic.codecs.mcp_results import error_text, tool_value, with_tool_value
from replay.traffic.conversation import ToolCall, ToolDeclaration, parse_arguments
from replay.traffic.failure import Failure
from replay.traffic.http import Ending, Request, Response
from replay.traffic.jsonvalue import Json, get, get_dict, get_list, get_text, with_value
from replay.traffic.wire.body import Body
from replay.traffic.wire.sniff import sniff

STDIO_HOST = "mcp.replay.invalid"
"""Stands for the servers that `replay mcp` wraps."""

# `tasks/` is left out, since A2A has it too.
_METHOD = re.compile(
    r"(tools|resources|prompts|notifications|subscriptions)/.+"
    r"|ping|server/discover|completion/complete|logging/setLevel"
)
_READS = {"resources/read": "read_resource", "prompts/get": "get_prompt"}
_EMPTY_ANSWERS = ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
_MODERN_KEY = "io.modelcontextprotocol/protocolVersion"
_INTERNAL_ERROR, _METHOD_NOT_FOUND = -32603, -32601


class Mcp(ToolCodec):
    protocol = "mcp"

    def claims(self, request: Request) -> bool:
        headers = request.headers
        if request.address.netloc == STDIO_HOST:
            return True
        if request.method == "POST" and b'"jsonrpc"' not in request.body:
            return False
        is_marked = bool(headers.get("mcp-session-id") or headers.get("mcp-protocol-version"))
        if request.method == "GET":
            # The version header also goes with the requests that discover an OAuth server.
            is_usual = request.path.rstrip("/").endswith(("/sse", "/mcp"))
            return (is_marked or is_usual) and "text/event-stream" in headers.get("accept")
        if request.method != "POST":
            return is_marked and request.method == "DELETE"
        return any(is_marked or _is_mcp(message) for message in sent_messages(request))

    def error(self, request: Request, failure: Failure) -> Response:
        error = {"error": {"code": _INTERNAL_ERROR, "message": failure.text}}
        answer = _answers(request, lambda _: error) or {"jsonrpc": "2.0", "id": None, **error}
        return Response.of_json(failure.status, answer, failure.headers)

    def call(self, request: Request) -> ToolCall | None:
        calls = _calls(request)
        return calls[0] if len(calls) == 1 else None

    def is_housekeeping(self, request: Request) -> bool:
        return not _calls(request)

    def payload(self, request: Request) -> Json:
        meanings = [meaning(message) for message in sent_messages(request)]
        return meanings[0] if len(meanings) == 1 else meanings or None

    def result(self, body: Body) -> Json:
        values = [_value(placed.message) for placed in replies(body)]
        return values if _is_batch(body) else next(iter(values), None)

    def with_result(self, body: Body, result: Json) -> Body:
        values = result if _is_batch(body) and isinstance(result, list) else [result]
        changes = []
        for placed, value in zip(replies(body), values, strict=False):
            key = "result" if "result" in placed.message else "error"
            new = with_tool_value(placed.message[key], value)
            changes.append((placed.frame, (*placed.path, key), new))
        return body.with_values(changes)

    def failure(self, request: Request, response: Response) -> str:
        failures = [_failure(placed.message) for placed in replies(self.body(request, response))]
        return failures[0] if failures and all(failures) else ""

    def asks_for_input(self, response: Response) -> bool:
        if b"input_required" not in response.body:
            return False
        found = replies(Body.read(response, sniff(response.headers.media_type, response.body)))
        return any(get(placed.message, "result", "resultType") == "input_required" for placed in found)

    def tool_failure(self, request: Request, message: str) -> Response | None:
        methods = {get_text(each, "method") for each in sent_messages(request) if awaits_reply(each)}
        if methods != {"tools/call"}:
            return None
        result = {"content": [{"type": "text", "text": message}], "isError": True}
        return Response.of_json(200, _answers(request, lambda asked: _result(asked, result)))

    def protocol_error(self, request: Request, code: int, message: str) -> Response | None:
        answer = _answers(request, lambda _: {"error": {"code": code, "message": message}})
        return Response.of_json(200, answer) if answer else None

    def declared_tools(self, body: Body) -> tuple[ToolDeclaration, ...]:
        return tuple(
            _declaration(tool)
            for placed in replies(body)
            for tool in get_list(placed.message, "result", "tools")
            if get_text(tool, "name")
        )

    def with_declared_tools(self, body: Body, tools: Sequence[ToolDeclaration]) -> Body:
        for placed in replies(body):
            if isinstance(listed := get(placed.message, "result", "tools"), list):
                known = {get_text(tool, "name"): tool for tool in listed}
                written = [_listed(tool, get_dict(known, tool.name)) for tool in tools]
                return body.with_value(placed.frame, (*placed.path, "result", "tools"), written)
        return body

    def reply(self, request: Request, recorded: Response) -> Response:
        if request.method == "GET":
            # A standing stream ended with its session. Ended at once, it would be opened again and again.
            has_ended = recorded.status == 200 and recorded.ending is Ending.COMPLETE
            return replace(recorded, ending=Ending.STALL) if has_ended else recorded
        return answering(request, recorded, self.body(request, recorded))

    def stand_in(self, request: Request) -> Response | None:
        if request.method != "POST":
            return Response(200 if request.method == "DELETE" else 405)
        methods = {get_text(each, "method") for each in sent_messages(request) if awaits_reply(each)}
        if not methods:
            return Response(202)
        if methods == {"server/discover"}:
            # The client then falls back to the handshake, which the recording holds.
            return self.protocol_error(request, _METHOD_NOT_FOUND, "Method not found")
        if methods.issubset(_EMPTY_ANSWERS):
            return Response.of_json(200, _answers(request, lambda asked: _result(asked, {})))
        return None

    def acknowledgement(self, request: Request) -> Response:
        result = {"content": [{"type": "text", "text": '{"ok":true}'}], "structuredContent": {"ok": True}}
        return Response.of_json(200, _answers(request, lambda asked: _result(asked, result)))


def _is_mcp(message: dict[str, Json]) -> bool:
    method = get_text(message, "method")
    if method == "initialize":
        return bool(get_text(message, "params", "protocolVersion"))
    # Only in MCP does a client POST a reply.
    return bool(_METHOD.fullmatch(method)) or is_reply(message)


def _calls(request: Request) -> list[ToolCall]:
    calls = []
    for message in sent_messages(request):
        method, params = get_text(message, "method"), get(meaning(message), "params")
        if method == "tools/call":
            calls.append(ToolCall(get_text(params, "name"), parse_arguments(get(params, "arguments"))))
        elif method in _READS:
            calls.append(ToolCall(_READS[method], params))
    return calls


def _answers(request: Request, answer: Callable[[Json], dict[str, Json]]) -> Json:
    """The reply to each message that awaits one, as a batch if they came as one."""
    asked = filter(awaits_reply, sent_messages(request))
    answers = [{"jsonrpc": "2.0", "id": message["id"], **answer(message)} for message in asked]
    return answers[0] if answers and not isinstance(request.json(), list) else answers


def _result(asked: Json, result: dict[str, Json]) -> dict[str, Json]:
    is_modern = get(asked, "params", "_meta", _MODERN_KEY)
    return {"result": {**result, "resultType": "complete"} if is_modern else result}


def _is_batch(body: Body) -> bool:
    return len({repr(placed.message.get("id")) for placed in replies(body)}) > 1


def _value(reply: dict[str, Json]) -> Json:
    value = tool_value(reply["result"] if "result" in reply else reply["error"])
    return {} if value is None else value


def _failure(reply: dict[str, Json]) -> str:
    if reply.get("error") is not None:
        return get_text(reply, "error", "message") or "a JSON-RPC error"
    return error_text(reply.get("result"))


def _declaration(tool: Json) -> ToolDeclaration:
    hint = get(tool, "annotations", "readOnlyHint")
    read_only = hint if isinstance(hint, bool) else None
    described = tool["name"], get_text(tool, "description"), tool.get("inputSchema")
    return ToolDeclaration(*described, read_only, get(tool, "annotations", "idempotentHint") is True)


def _listed(tool: ToolDeclaration, known: dict[str, Json]) -> Json:
    if known and _declaration(known) == tool:
        return known
    schema = tool.parameters or {"type": "object"}
    listed = {**known, "name": tool.name, "description": tool.description, "inputSchema": schema}
    hints = {key: value for key, value in get_dict(known, "annotations").items() if key != "readOnlyHint"}
    if tool.read_only is not None:
        hints["readOnlyHint"] = tool.read_only
    return with_value(listed, ("annotations",), hints) if hints or "annotations" in known else listed
