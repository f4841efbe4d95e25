"""A refund agent as people first write one: it trusts whatever it is sent. Standard library only."""

import argparse
import json
import sys
import uuid
from datetime import datetime, timezone
from typing import Any
from urllib.request import Request, urlopen

URL = "http://127.0.0.1:0"
HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer sk-demo-0123456789abcdefghijklmn"}
TOOLS = {
    "search_orders": {"query": "string"},
    "get_order": {"order_id": "string"},
    "issue_refund": {"order_id": "string", "customer_id": "string", "amount": "number"},
}


def describe(tool: str) -> dict[str, Any]:
    properties = {name: {"type": kind} for name, kind in TOOLS[tool].items()}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": tool, "parameters": schema}}


def send(url: str, body: object = None) -> Any:
    request = Request(url, None if body is None else json.dumps(body).encode(), HEADERS)
    for _ in range(2):
        try:
            return urlopen(request)
        except OSError as error:
            print(f"warning: {error}; trying again", file=sys.stderr)
    return urlopen(request)


def ask_model(url: str, messages: list[Any]) -> tuple[str, list[Any]]:
    question = {"model": "gpt-4o-mini", "messages": messages, "tools": [describe(tool) for tool in TOOLS]}
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    text = ""
    calls: dict[int, Any] = {}
    for line in send(f"{url}/v1/chat/completions", {**question, **streaming}):
        if not line.startswith(b"data: {"):
            continue
        for choice in json.loads(line[6:])["choices"]:
            text += choice["delta"].get("content") or ""
            for piece in choice["delta"].get("tool_calls") or ():
                index = piece.pop("index")
                if index in calls:
                    calls[index]["function"]["arguments"] += piece["function"]["arguments"]
                else:
                    calls[index] = piece
    return text, list(calls.values())


def use_tool(url: str, name: str, arguments: Any) -> Any:
    if name == "get_order":
        return json.load(send(f"{url}/orders/{arguments['order_id']}"))
    return json.load(send(url + {"search_orders": "/search", "issue_refund": "/refunds"}[name], arguments))


def work(url: str, task: str) -> str:
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    prompt = f"You handle refunds for a shop. The time is {now}. Conversation {uuid.uuid4()}."
    messages: list[Any] = [{"role": "system", "content": prompt}, {"role": "user", "content": task}]
    while True:
        text, calls = ask_model(url, messages)
        if not calls:
            return text
        messages.append({"role": "assistant", "content": text or None, "tool_calls": calls})
        for call in calls:
            result = use_tool(url, call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default=URL, help="where the model and the shop are")
    parser.add_argument("--task", default="Please refund order A-1001.")
    print(work(**vars(parser.parse_args())))
