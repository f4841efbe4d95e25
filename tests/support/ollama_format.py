"""Plays a script in Ollama's own chat format: lines of JSON, in which a tool call comes whole."""

import json

from replay.demo.script import ToolResult
from replay.demo.server import Reply


def ollama_chat(script, request):
    asked = request.json()
    messages = asked["messages"]
    task = next(m["content"] for m in messages if m["role"] == "user")
    turn = script(task, [ToolResult(m["tool_name"], m["content"]) for m in messages if m["role"] == "tool"])

    def line(text, calls=(), **fields):
        message = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [
                {"function": {"index": index, "name": call.name, "arguments": json.loads(call.arguments)}}
                for index, call in enumerate(calls)
            ]
        head = {"model": asked["model"], "created_at": "2026-01-01T00:00:00.000000Z"}
        return {**head, "message": message, "done": False, **fields}

    counts = {"prompt_eval_count": len(request.body) // 4, "eval_count": turn.tokens}
    ending = {"done": True, "done_reason": "stop", "total_duration": 120_000_000, **counts}
    if not asked.get("stream", True):
        return Reply.of_json(line(turn.text, turn.calls, **ending))
    lines = [line(text) for text in turn.deltas] + ([line("", turn.calls)] if turn.calls else [])
    return Reply(
        (json.dumps(each, separators=(",", ":")).encode() + b"\n" for each in [*lines, line("", **ending)]),
        headers={"Content-Type": "application/x-ndjson"},
    )
