"""CPU time and peak memory of each command on a large recording, beside a tenth and a half of the size.

Usage: python scripts/stress/scale.py [turns|body] [STEP...]

`turns` is a made-up conversation of 2,000 model calls, each followed by a tool call; `body` is one upload and
one download of 100 MB each. Each model request repeats the conversation, so ten times the turns are a hundred
times the traffic, which `record` and `run` must carry. `save` includes a load.
The upstream is scripted.
"""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from tempfile import TemporaryDirectory, mkdtemp

SIZES = {"turns": 2000, "body": 100_000_000}
WORDS = re.findall(r"[a-z]+", __doc__)


def document(size):
    page = " ".join(Random(0).choices(WORDS, k=20_000))[:99_996]
    return json.dumps({"pages": [page] * (size // 100_000)}).encode()


def answer(path, body):
    if path == "/download":
        return document(json.loads(body)["size"])
    if not path.endswith("/chat/completions"):
        return json.dumps({"order": path.rpartition("/")[2], "status": "shipped"}).encode()
    number = body.count(b'"tool_call_id"')
    function = {"name": "get_order", "arguments": json.dumps({"order": f"A{number}"})}
    message = {"role": "assistant", "tool_calls": [{"id": f"call_{number}", "function": function}]}
    return json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]}).encode()


class Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = answer(self.path, self.rfile.read(int(self.headers.get("content-length", 0))))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


def agent(url, kind, size):
    from http.client import HTTPConnection

    proxy = HTTPConnection(os.environ["HTTP_PROXY"].rpartition("/")[2])

    def send(path, body=None):
        proxy.request("POST" if body else "GET", url + path, body, {"content-type": "application/json"})
        return proxy.getresponse().read()

    if kind == "body":
        send("/upload", document(size))
        print(len(send("/download", json.dumps({"size": size}).encode())))
        return
    history = json.dumps({"role": "user", "content": "Check every order."})
    for _ in range(size):
        asked = f'{{"model":"gpt-4o","messages":[{history}]}}'.encode()
        message = json.loads(send("/v1/chat/completions", asked))["choices"][0]["message"]
        (call,) = message["tool_calls"]
        result = send(f"/orders/{json.loads(call['function']['arguments'])['order']}").decode()
        told = {"role": "tool", "tool_call_id": call["id"], "content": result}
        history += f",{json.dumps(message)},{json.dumps(told)}"


def steps(url, kind, size):
    replay, agent = ["-m", "replay"], ["--", sys.executable, __file__, "agent", url, kind, str(size)]
    loading = "from replay.store.cassettes import load, save; cassette = load('base.cassette')"
    return {
        "record": [*replay, "record", "-o", "base.cassette", *agent],
        "load": ["-c", loading],
        "save": ["-c", f"{loading}; save(cassette, 'copy.cassette')"],
        "show": [*replay, "show", "base.cassette"],
        "mutate": [*replay, "mutate", "base.cassette", "--fault", "json.drop@2", "-o", "mutant.cassette"],
        "run": [*replay, "run", "base.cassette", "--timeout", "900", "-o", "run.cassette", *agent],
        "diff": [*replay, "diff", "base.cassette", "run.cassette"],
    }


def measured(arguments, folder):
    """CPU seconds of the command and its children, and the MB of the largest of them."""
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, **quiet) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed with status {status}: {errors.decode()}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Upstream)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()


def main(kinds, wanted):
    # In a process of its own, or its memory would count for each command that is forked from this one.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, __file__, "upstream"], **pipes) as upstream:
        url = f"http://127.0.0.1:{int(upstream.stdout.readline())}"
        for kind in kinds:
            with TemporaryDirectory() as root:
                report(url, kind, wanted, {SIZES[kind] // part: mkdtemp(dir=root) for part in (10, 2, 1)})


def report(url, kind, wanted, folders):
    row(kind, (f"{size:,}" for size in folders))
    for name in steps(url, kind, 0):
        if name == "record" or name in wanted or not wanted:
            costs = (measured(steps(url, kind, size)[name], folder) for size, folder in folders.items())
            row(name, (f"{seconds:.1f} s {memory:5.0f} MB" for seconds, memory in costs))
    asking = [sys.executable, __file__, "traffic"]
    row(
        "traffic",
        (f"{int(subprocess.check_output(asking, cwd=each)) / 1e6:.1f} MB" for each in folders.values()),
    )
    row("file", (f"{os.path.getsize(f'{each}/base.cassette') / 1e6:.2f} MB" for each in folders.values()))


def row(name, cells):
    print(f"{name:8}" + "".join(f"{cell:>20}" for cell in cells), flush=True)


def traffic():
    from replay import load

    print(sum(len(each.request.body) + len(each.response.body) for each in load("base.cassette").exchanges))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["upstream"]:
            serve()
        case ["traffic"]:
            traffic()
        case ["agent", url, kind, size]:
            agent(url, kind, int(size))
        case arguments:
            main(arguments[:1] or SIZES, arguments[1:])
