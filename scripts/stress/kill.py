"""Kills a recording with SIGKILL at random moments, and counts the finished exchanges that it lost.

Usage: python scripts/stress/kill.py [KILLS]

Half of the kills hit `replay record`, and half its proxy process. The upstream is scripted. The agent notes
each response once it has read it to its end; the cassette must then hold that exchange, byte for byte.
Both processes run their own `main`, but as forks of this one, which saves importing mitmproxy 200 times.
"""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from replay.cli.main import cli
from replay.runner import record  # noqa: F401 - loaded once, so that each fork starts at once
from replay.runner.proxy.recording import process
from replay.runner.proxy.recording.__main__ import main as proxy_main
from replay.store.cassettes import load

LONGEST_RUN_SECONDS = 0.15
AGENT = """
import http.client, os, sys
proxy = http.client.HTTPConnection(os.environ["HTTP_PROXY"].rpartition("/")[2], timeout=20)
for number in range(5000):
    try:
        proxy.request("POST", f"{sys.argv[1]}/{number}", b"order " * (number % 7 * 300))
        proxy.getresponse().read()
        os.write(1, b"%d\\n" % number)
    except (OSError, http.client.HTTPException):
        break
"""


def answer(number):
    return b"" if number % 5 == 4 else b"answer %d " % number * (1 + number % 4 * 900)


class Upstream(BaseHTTPRequestHandler):
    """Answers with a length, in chunks, or with no body, by turns."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        number = int(self.path[1:])
        body, is_chunked = answer(number), number % 5 in (1, 3)
        self.send_response(200 if body else 204)
        self.send_header(*(("transfer-encoding", "chunked") if is_chunked else ("content-length", len(body))))
        self.end_headers()
        self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body) if is_chunked else body)

    def log_message(self, *_):
        pass


def run_and_exit(main):
    """A fork must never return into the loop that made it."""
    try:
        main()
    except Exception:  # noqa: BLE001
        traceback.print_exc()
    finally:
        os._exit(0)


def forked_proxy(*_, **__):
    """Starts the proxy as Popen would, and prints its pid."""
    (its_input, to_proxy), (from_proxy, its_output) = os.pipe(), os.pipe()
    if not (pid := os.fork()):
        os.setsid()
        os.dup2(its_input, 0)
        os.dup2(its_output, 1)
        os.closerange(3, 1024)
        run_and_exit(proxy_main)
    os.close(its_input)
    os.close(its_output)
    os.write(1, b"%d\n" % pid)
    pipes = {"stdin": os.fdopen(to_proxy, "wb"), "stdout": os.fdopen(from_proxy, "rb")}
    return SimpleNamespace(**pipes, wait=lambda: os.waitpid(pid, 0))


def start_recording(path, url):
    """`replay record` in a fork of this process, and what its agent prints."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        become_recorder(path, url, writing)
    os.close(writing)
    return pid, os.fdopen(reading, "rb")


def become_recorder(path, url, writing):
    for number, target in enumerate((os.open(os.devnull, os.O_RDONLY), writing, writing)):
        os.dup2(target, number)
    process.subprocess = SimpleNamespace(Popen=forked_proxy, PIPE=subprocess.PIPE)
    sys.argv = ["replay", "record", "-o", str(path), "--", sys.executable, "-IS", "-c", AGENT, url]
    run_and_exit(cli)


def one_kill(path, url, victim, seconds):
    """How many exchanges the agent finished, and how many of them the cassette lacks."""
    pid, printed = start_recording(path, url)
    proxy, first = printed.readline(), printed.readline()
    if first != b"0\n":
        sys.exit(f"The recording did not start: {(proxy + first + printed.read()).decode()}")
    time.sleep(seconds)
    os.kill(int(proxy) if victim == "proxy" else pid, signal.SIGKILL)
    # The proxy shares the pipe, so its end means that the file is final.
    finished = [int(line) for line in [first, *printed] if line.strip().isdigit()]
    printed.close()
    os.waitpid(pid, 0)
    exchanges = load(path).exchanges if path.exists() else ()
    kept = {each.request.path: each.response.body for each in exchanges if each.response.ending == "complete"}
    return len(finished), sum(kept.get(f"/{number}") != answer(number) for number in finished)


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Upstream)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()


def main():
    kills, rng, counts = int(sys.argv[1]) if len(sys.argv) > 1 else 200, Random(0), Counter()
    command = [sys.executable, __file__, "upstream"]
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        upstream = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        url = f"http://127.0.0.1:{int(upstream.stdout.readline())}"
        # A killed process cannot remove its temporary files.
        os.environ |= {"REPLAY_HOME": folder, "TMPDIR": folder}
        gc.freeze()
        for number in range(kills):
            victim = ("record", "proxy")[number % 2]
            path = Path(folder, f"{number}.cassette")
            finished, lost = one_kill(path, url, victim, rng.uniform(0, LONGEST_RUN_SECONDS))
            counts.update({(victim, "kills"): 1, (victim, "finished"): finished, (victim, "lost"): lost})
    for victim in ("record", "proxy"):
        print(f"{victim:7}", *(f"{counts[victim, name]:6} {name}" for name in ("kills", "finished", "lost")))
    sys.exit(counts["record", "lost"] + counts["proxy", "lost"] > 0)


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["upstream"] else main()
