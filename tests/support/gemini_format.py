"""Plays a script in the Gemini format, in which a function call comes whole and has no id."""

import json

from replay.demo.script import ToolResult
from replay.demo.server import Reply


def gemini_content(script, request):
    contents = request.json()["contents"]
    parts = [part for content in contents for part in content["parts"]]
    answered = (part["functionResponse"] for part in parts if "functionResponse" in part)
    turn = script(parts[0]["text"], [ToolResult(r["name"], _result(r["response"])) for r in answered])

    model, _, method = request.path.rpartition("/")[2].partition(":")
    prompt = len(request.body) // 4
    calls = [{"functionCall": {"name": call.name, "args": json.loads(call.arguments)}} for call in turn.calls]

    def chunk(parts, last):
        candidate = {"content": {"parts": parts, "role": "model"}, "index": 0}
        usage = {"promptTokenCount": prompt, "totalTokenCount": prompt}
        if last:
            candidate["finishReason"] = "STOP"
            usage |= {"candidatesTokenCount": turn.tokens, "totalTokenCount": prompt + turn.tokens}
        named = {"modelVersion": model, "responseId": f"gemini{len(contents):04}"}
        return {"candidates": [candidate], "usageMetadata": usage, **named}

    if method == "generateContent":
        return Reply.of_json(chunk(([{"text": turn.text}] if turn.deltas else []) + calls, True))
    groups = [[{"text": text}] for text in turn.deltas] + ([calls] if calls else [])
    chunks = (json.dumps(chunk(group, group is groups[-1])) for group in groups)
    return Reply(
        (f"data: {chunk}\r\n\r\n".encode() for chunk in chunks), headers={"Content-Type": "text/event-stream"}
    )


def _result(response):
    """The SDK wraps what a Python function returns in `result`."""
    value = response["result"] if response.keys() == {"result"} else response
    return value if isinstance(value, str) else json.dumps(value)
