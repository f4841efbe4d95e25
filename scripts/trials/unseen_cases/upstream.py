"""Scripted loopback services: an OpenAI-style model, and tables of routes."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def calls(name, /, **arguments):
    """A model's turn that calls one tool."""
    return {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}


def completion(turn, number, request):
    """The content type and body of the model's answer, streamed if the request asks for that."""
    head = {"id": f"chatcmpl-{number:04}", "created": 1790000000, "model": "gpt-4o-mini-2024-07-18"}
    if request.get("stream"):
        deltas = [
            {"role": "assistant", "content": ""},
            *({"content": w} for w in re.findall(r"\S+\s*", turn)),
            {},
        ]
        choices = [{"index": 0, "delta": d, "finish_reason": None if d else "stop"} for d in deltas]
        events = [json.dumps(head | {"object": "chat.completion.chunk", "choices": [c]}) for c in choices]
        return "text/event-stream", "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
    message, reason = {"role": "assistant", "content": turn}, "stop"
    if isinstance(turn, dict):
        asked = {"id": f"call_{number:04}", "type": "function", "function": turn}
        message, reason = {"role": "assistant", "content": None, "tool_calls": [asked]}, "tool_calls"
    choices = [{"index": 0, "message": message, "finish_reason": reason}]
    usage = {"prompt_tokens": 90, "completion_tokens": 30, "total_tokens": 120}
    return "application/json", json.dumps(
        head | {"object": "chat.completion", "choices": choices, "usage": usage}
    )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        script, status = self.server.script, 200
        self.server.count += 1
        if isinstance(script, list):
            kind, text = completion(script[self.server.count - 1], self.server.count, json.loads(raw))
        else:
            line = f"{self.command} {self.path}"
            status, body = script.get(line) or script.get(line.split("?")[0]) or (404, {"error": "not found"})
            if callable(body):
                body = body(self.server.count)
            kind, text = (
                ("text/csv", body) if isinstance(body, str) else ("application/json", json.dumps(body))
            )
        data = text.encode()
        self.send_response(status)
        if data:
            self.send_header("Content-Type", kind)
        if status != 204:
            self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving(scripts):
    """Serve each script on a port of its own, and give the NAME_URL variables that lead there."""
    with contextlib.ExitStack() as stack:
        urls = {}
        for name, script in scripts.items():
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.script, server.count = script, 0
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(server.shutdown)
            urls[f"{name.upper()}_URL"] = f"http://127.0.0.1:{server.server_port}"
        yield urls
