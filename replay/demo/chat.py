"""Plays a script in the OpenAI chat format. Uses none of Replay's codecs, so that it can test them."""

import json
from collections.abc import Iterator
from typing import Any

from replay.demo.script import Call, Script, ToolResult, Turn
from replay.demo.server import Reply, Request

_CREATED = 1767225600


def text_of(content: str | list[dict[str, Any]]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def chat_completion(script: Script, request: Request) -> Reply:
    asked = request.json()
    messages = asked["messages"]
    task = next(text_of(m["content"]) for m in messages if m["role"] == "user")
    names = {call["id"]: call["function"]["name"] for m in messages for call in m.get("tool_calls") or ()}
    answered = (m for m in messages if m["role"] == "tool")
    turn = script(task, [ToolResult(names[m["tool_call_id"]], text_of(m["content"])) for m in answered])

    head = {"id": f"chatcmpl-{len(messages):04}", "created": _CREATED, "model": asked["model"]}
    prompt = len(request.body) // 4
    usage = {"prompt_tokens": prompt, "completion_tokens": turn.tokens, "total_tokens": prompt + turn.tokens}
    if not asked.get("stream"):
        return Reply.of_json({**head, "object": "chat.completion", "choices": [_whole(turn)], "usage": usage})

    head["object"] = "chat.completion.chunk"
    chunks = [{**head, "choices": [_choice(delta=delta)]} for delta in _deltas(turn)]
    chunks.append({**head, "choices": [_choice(delta={}, finish_reason=_finish_reason(turn))]})
    if (asked.get("stream_options") or {}).get("include_usage"):
        chunks.append({**head, "choices": [], "usage": usage})
    data = [json.dumps(chunk, separators=(",", ":")) for chunk in chunks]
    return Reply.of_events(f"data: {line}" for line in [*data, "[DONE]"])


def _whole(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": turn.text or None, "refusal": None}
    if turn.calls:
        message["tool_calls"] = [_tool_call(call, call.arguments) for call in turn.calls]
    return _choice(message=message, finish_reason=_finish_reason(turn))


def _deltas(turn: Turn) -> Iterator[dict[str, Any]]:
    yield {"role": "assistant", "content": "" if turn.deltas else None, "refusal": None}
    for text in turn.deltas:
        yield {"content": text}
    for index, call in enumerate(turn.calls):
        yield {"tool_calls": [{"index": index, **_tool_call(call, "")}]}
        for fragment in call.fragments:
            yield {"tool_calls": [{"index": index, "function": {"arguments": fragment}}]}


def _choice(**fields: object) -> dict[str, Any]:
    return {"index": 0, "logprobs": None, "finish_reason": None, **fields}


def _tool_call(call: Call, arguments: str) -> dict[str, Any]:
    function = {"name": call.name, "arguments": arguments}
    return {"id": f"call_{call.id}", "type": "function", "function": function}


def _finish_reason(turn: Turn) -> str:
    return "tool_calls" if turn.calls else "stop"
