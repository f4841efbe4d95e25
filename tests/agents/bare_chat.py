"""The refund conversation in OpenAI's chat format, for agents that have an HTTP client and no SDK."""

import json

from refund_tools import SCHEMAS
from shop_tools import PROMPT

_TOOLS = [{"type": "function", "function": {"name": k, "parameters": v}} for k, v in SCHEMAS.items()]


def conversation(messages):
    """Yields each request as (method, path, body), and is sent the lines of its response.

    It ends when `messages` ends with the model's answer.
    """
    while True:
        question = {"model": "gpt-4o-mini", "messages": messages, "tools": _TOOLS, "stream": True}
        messages.append(_answer((yield "POST", "/v1/chat/completions", question)))
        if not messages[-1]["tool_calls"]:
            return
        for call in messages[-1]["tool_calls"]:
            lines = yield _request(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": b"".join(lines).decode()})


def converse(messages, send):
    """Holds the conversation through a blocking `send(method, path, body)`, and returns the answer."""
    steps, lines = conversation(messages), None
    while request := next_request(steps, lines):
        lines = send(*request)
    return messages[-1]["content"]


def next_request(steps, lines):
    try:
        return steps.send(lines)
    except StopIteration:
        return None


def opening(task, prompt=PROMPT):
    return [{"role": "system", "content": prompt}, {"role": "user", "content": task}]


def over_urllib(url):
    from urllib.request import Request, urlopen

    def send(method, path, body):
        data = None if body is None else json.dumps(body).encode()
        with urlopen(Request(url + path, data, {"Content-Type": "application/json"}, method=method)) as reply:
            return list(reply)

    return send


def _request(tool, arguments):
    if tool == "get_order":
        return "GET", f"/orders/{arguments['order_id']}", None
    return "POST", {"search_orders": "/search", "issue_refund": "/refunds"}[tool], arguments


def _answer(lines):
    deltas = [json.loads(line[6:])["choices"][0]["delta"] for line in lines if line.startswith(b"data: {")]
    calls = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
        if (call := calls.setdefault(piece.pop("index"), piece)) is not piece:
            call["function"]["arguments"] += piece["function"]["arguments"]
    text = "".join(delta.get("content") or "" for delta in deltas)
    return {"role": "assistant", "content": text, "tool_calls": list(calls.values())}
