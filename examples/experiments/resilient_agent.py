"""The demo's refund agent, with a fallback model, timeouts, bounded retries and a watchdog.

It sends the same requests as the demo's agents, and so replays their cassettes. Standard library only.
"""

import argparse
import json
import os
import sys
import threading
import time
import uuid
from datetime import datetime, timezone
from urllib.error import HTTPError
from urllib.request import Request, urlopen

HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer sk-demo-0123456789abcdefghijklmn"}
TOOLS = {
    "search_orders": {"query": "string"},
    "get_order": {"order_id": "string"},
    "issue_refund": {"order_id": "string", "customer_id": "string", "amount": "number"},
}
MODELS = ["gpt-4o-mini", "gpt-4.1-nano"]
ATTEMPTS = 3
TOOL_TIMEOUT = 5
MODEL_TIMEOUT = 120
STALLED_AFTER = 30

progress = threading.Event()


def watch():
    """Ends a run that makes no progress, whatever it is stuck in, and raises an alert."""
    while progress.wait(STALLED_AFTER):
        progress.clear()
    try:
        if url := os.environ.get("REPLAY_ALERT_URL"):
            alerts = {"status": "firing", "alerts": [{"labels": {"alertname": "RunStalled"}}]}
            urlopen(
                Request(url, json.dumps(alerts).encode(), {"Content-Type": "application/json"}), timeout=5
            )
    finally:
        print("Sorry, this run has stalled. A colleague will take over.", flush=True)
        os._exit(1)


def send(url, body, timeout, **headers):
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(url, data, {**HEADERS, **headers}), timeout=timeout) as response:
        content = response.read()
    progress.set()
    return content


def describe(tool):
    properties = {name: {"type": kind} for name, kind in TOOLS[tool].items()}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": tool, "parameters": schema}}


def ask_model(url, messages):
    question = {"messages": messages, "tools": [describe(tool) for tool in TOOLS]}
    question.update(stream=True, stream_options={"include_usage": True})
    while True:
        try:
            stream = send(f"{url}/v1/chat/completions", {"model": MODELS[0], **question}, MODEL_TIMEOUT)
            break
        except HTTPError as error:
            if error.code < 500 or len(MODELS) == 1:
                raise
            print(f"warning: {MODELS.pop(0)} answered {error.code}; using {MODELS[0]}", file=sys.stderr)
    events = [json.loads(line[6:]) for line in stream.splitlines() if line.startswith(b"data: {")]
    deltas = [choice["delta"] for event in events for choice in event["choices"]]
    calls = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
        call = calls.setdefault(piece.pop("index"), piece)
        if call is not piece:
            call["function"]["arguments"] += piece["function"]["arguments"]
    return "".join(delta.get("content") or "" for delta in deltas), list(calls.values())


def use_tool(url, name, arguments):
    if name == "get_order":
        path, body = f"/orders/{arguments['order_id']}", None
    else:
        path, body = {"search_orders": "/search", "issue_refund": "/refunds"}[name], arguments
    key = {"Idempotency-Key": f"refund-{arguments['order_id']}"} if name == "issue_refund" else {}
    for attempt in range(1, ATTEMPTS):
        try:
            return json.loads(send(url + path, body, TOOL_TIMEOUT, **key))
        except OSError as error:
            print(f"warning: {name}: {error}; trying again", file=sys.stderr)
            time.sleep(0.25 * 2**attempt)
    return json.loads(send(url + path, body, TOOL_TIMEOUT, **key))


def work(url, task):
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")  # noqa: UP017
    prompt = f"You handle refunds for a shop. The time is {now}. Conversation {uuid.uuid4()}."
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": task}]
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
    parser.add_argument("--url", default="http://127.0.0.1:0", help="where the model and the shop are")
    parser.add_argument("--task", default="Please refund order A-1001.")
    threading.Thread(target=watch, daemon=True).start()
    try:
        print(work(**vars(parser.parse_args())))
    except OSError as error:
        sys.exit(f"Sorry, I could not finish this ({error}). A colleague will take over.")
