import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from replay.runner.record import record

# The large request keeps the writer busy for far longer than the agent takes to look at the file.
AGENT = """
import os, sys, urllib.request
for form in ("length", "chunks", "none") * 2:
    before = os.path.getsize(sys.argv[2])
    urllib.request.urlopen(f"{sys.argv[1]}/{form}", b"order " * 20_000).read()
    print(str(os.path.getsize(sys.argv[2]) > before).lower())
"""
RESPONSES = {
    "/length": b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok",
    "/chunks": b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
    "/none": b"HTTP/1.1 204 No Content\r\n\r\n",
}


class Upstream(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(RESPONSES[self.path])


def test_an_exchange_is_in_the_file_by_the_time_the_agent_has_its_response(tmp_path):
    path = tmp_path / "run.cassette"
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        command = [sys.executable, "-IS", "-c", AGENT, f"http://127.0.0.1:{server.server_port}", str(path)]
        cassette = record(command, path, stdin=b"", echo=False).cassette
        server.shutdown()

    assert list(map(json.loads, cassette.outcome.stdout.split())) == [True] * 6
    assert [each.response.body for each in cassette.exchanges] == [b"ok", b"ok", b""] * 2
