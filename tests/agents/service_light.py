"""A small service on the standard library: `python service_light.py PORT UPSTREAM_URL [FLAG...]`.

POST /jobs starts work in a thread, and GET /jobs/ID tells how it went. POST /pay waits for its work.
POST /orders/ID sets an order's status in a file. POST /notes saves the model's answer a moment later.
"""

import contextlib
import json
import pathlib
import secrets
import select
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

port, upstream, *flags = sys.argv[1:]
jobs, seen, steps = {}, set(), {"paid": 1, "shipped": 2}


def post(path, body):
    request = urllib.request.Request(upstream + path, json.dumps(body).encode())
    request.add_header("content-type", "application/json")
    return json.load(urllib.request.urlopen(request, timeout=10))


def ask():
    messages = [{"role": "user", "content": "Say that it is paid."}]
    return post("/v1/chat/completions", {"model": "gpt-4o-mini", "messages": messages})["choices"][0][
        "message"
    ]


def pay():
    post("/refunds", {"order_id": "A-1001", "amount": 49})


def job(name):
    time.sleep(0.2)
    try:
        reply = ask()["content"]
    except OSError:
        while "spins" in flags:
            pass
        time.sleep(0.5)
        reply = ask()["content"]
    pay()
    jobs[name] = {"state": "done", "reply": reply}


class Routes(BaseHTTPRequestHandler):
    def reply(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        if self.path == "/notes":
            self.reply(200, {"count": len(list(pathlib.Path().glob("note*.txt")))})
            return
        name = self.path.rpartition("/")[2]
        self.reply(*((200, jobs[name]) if name in jobs else (404, {})))

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/jobs":
            name = secrets.token_urlsafe(9) + "0"
            jobs[name] = {"state": "busy"}
            self.reply(202, {"job_id": name})
            threading.Thread(target=job, args=(name,), daemon=True).start()
        elif self.path == "/notes":
            save = threading.Timer(0.3, pathlib.Path(asked["name"]).write_text, [ask()["content"]])
            save.daemon = True
            save.start()
            self.reply(202, {})
        elif self.path == "/pay":
            self.pay(asked["event"])
        else:
            status = pathlib.Path("status.txt")
            if (
                "careful" not in flags
                or not status.exists()
                or steps[status.read_text()] < steps[asked["to"]]
            ):
                status.write_text(asked["to"])
            self.reply(200, {})

    def pay(self, event):
        if event in seen:
            return self.reply(409, {"error": "seen before"})
        if "careful" in flags:
            seen.add(event)
        pay()
        if "careful" not in flags and select.select([self.connection], [], [], 0)[0]:
            return None  # As a framework cancels the handler of a client that has gone.
        if "remembers" in flags:
            seen.add(event)
        pathlib.Path("receipts.txt").write_text("A-1001 paid\n")
        return self.reply(200, {"reply": ask()["content"]})


with contextlib.suppress(KeyboardInterrupt):
    ThreadingHTTPServer(("127.0.0.1", int(port)), Routes).serve_forever()
