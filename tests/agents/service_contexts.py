"""A service whose first request carries nothing of its user's: `python service_contexts.py KIND PORT URL`.

With the kind `worker`, the first user's request starts the one thread that works for everybody.
"""

import contextlib
import json
import queue
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

kind, port, upstream = sys.argv[1:]
jobs, starting, pool = queue.Queue(), threading.Lock(), ThreadPoolExecutor(3)


def work(text, ticket=True):
    number = json.load(urllib.request.urlopen(f"{upstream}/next"))["n"] if ticket else 0
    urllib.request.urlopen(f"{upstream}/notes", json.dumps({"text": text, "n": number}).encode()).read()
    return {"n": number}


def work_for_all():
    while True:
        text, done = jobs.get()
        done.put(work(text, ticket=False))


class Routes(BaseHTTPRequestHandler):
    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["content-length"])))["text"]
        if kind == "worker":
            if starting.acquire(blocking=False):
                threading.Thread(target=work_for_all, daemon=True).start()
            jobs.put((text, done := queue.Queue()))
        reply = done.get() if kind == "worker" else pool.submit(work, text).result()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


if kind == "flask":
    import flask
    import requests

    app = flask.Flask(__name__)

    @app.post("/chat")
    def chat():
        number = requests.get(f"{upstream}/next").json()["n"]
        requests.post(f"{upstream}/notes", json={"text": flask.request.json["text"], "n": number})
        return {"n": number}

    app.run(port=int(port))
elif kind == "aiohttp":
    from aiohttp import ClientSession, web

    async def answer(request):
        async with ClientSession(upstream) as session:
            number = (await (await session.get("/next")).json())["n"]
            await session.post("/notes", json={"text": (await request.json())["text"], "n": number})
        return web.json_response({"n": number})

    application = web.Application()
    application.router.add_post("/chat", answer)
    web.run_app(application, host="127.0.0.1", port=int(port))
else:
    with contextlib.suppress(KeyboardInterrupt):
        ThreadingHTTPServer(("127.0.0.1", int(port)), Routes).serve_forever()
