"""The delay that recording adds to each chunk of a stream, against no proxy.

A loopback server stamps each event with the time at which it is sent, and a client in another process
subtracts that from the time at which it arrives. Run: python scripts/benchmarks/recording.py
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from replay.runner.proxy.authority import Authority
from replay.runner.record import record

EVENTS = 500
GAP_SECONDS = 0.004
ROUNDS = 3
CLIENT = """
import json, sys, time, urllib.request
with urllib.request.urlopen(sys.argv[1]) as stream:
    delays = [time.monotonic() - float(line.split()[1]) for line in stream if line.strip()]
print(json.dumps(delays))
"""


class Stream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for _ in range(EVENTS):
            time.sleep(GAP_SECONDS)
            event = b"data: %.6f %s\n\n" % (time.monotonic(), b"x" * 200)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: object) -> None:
        pass


def measure(scheme: str, folder: Path) -> dict[str, list[float]]:
    authority = Authority.load()
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env["SSL_CERT_FILE"] = str(authority.ca_file)
    delays: dict[str, list[float]] = {"direct": [], "recorded": []}
    with ThreadingHTTPServer(("127.0.0.1", 0), Stream) as server:
        if scheme == "https":
            server.socket = authority.server_context("127.0.0.1").wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [sys.executable, "-c", CLIENT, f"{scheme}://127.0.0.1:{server.server_port}/"]
        for _ in range(ROUNDS):
            delays["direct"] += json.loads(subprocess.check_output(command, env=env))
            cassette = record(command, folder / "bench.cassette", env=env, stdin=b"", echo=False).cassette
            assert cassette.outcome and cassette.exchange(1).response.body.count(b"data: ") == EVENTS
            delays["recorded"] += json.loads(cassette.outcome.stdout)
        server.shutdown()
    return delays


def main() -> None:
    print(f"{ROUNDS * EVENTS} events, {GAP_SECONDS * 1000:g} ms apart. Delay per chunk in ms:")
    print(f"{'':14}{'direct':>10}{'recorded':>10}{'added':>10}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REPLAY_HOME"] = folder
        for scheme in ("http", "https"):
            delays = measure(scheme, Path(folder))
            for label, percent in (("median", 50), ("p95", 95)):
                direct, recorded = (
                    1000 * statistics.quantiles(run, n=100)[percent - 1] for run in delays.values()
                )
                figures = f"{direct:10.3f}{recorded:10.3f}{recorded - direct:10.3f}{recorded / direct:8.1f}"
                print(f"{scheme:6}{label:8}{figures}")


if __name__ == "__main__":
    main()
