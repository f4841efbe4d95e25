"""Where mitmproxy has ways of its own, the agent must still see the same when recorded and when replayed."""

import json
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
from websockets.sync.server import serve

from replay import api
from replay.runner.record import record

OK = b"HTTP/1.1 200 OK\r\n"
PLAIN = OK + b"content-length: 2\r\n\r\nok"
CHUNKED = b"transfer-encoding: chunked\r\n\r\n"
CHUNKS = b"2\r\nok\r\n0\r\n\r\n"
CLOSING = ("until-closed", "http-1.0", "not-http", "two-lengths")
ODDITIES = {
    "head": (OK + CHUNKED, [200, ""]),
    "lower-case": (PLAIN, [200, "ok"]),
    "other-host": (PLAIN, [200, "ok"]),
    "empty": (OK + b"content-length: 0\r\n\r\n", [200, ""]),
    "no-chunks": (OK + CHUNKED + b"0\r\n\r\n", [200, ""]),
    "204": (b"HTTP/1.1 204 No Content\r\n\r\n", [204, ""]),
    "204-chunked": (b"HTTP/1.1 204 No Content\r\n" + CHUNKED, [204, ""]),
    "304-length": (b"HTTP/1.1 304 Same\r\ncontent-encoding: gzip\r\ncontent-length: 9\r\n\r\n", [304, ""]),
    "304-chunked": (b"HTTP/1.1 304 Same\r\n" + CHUNKED, [304, ""]),
    "length-and-chunks": (OK + b"content-length: 2\r\n" + CHUNKED + CHUNKS, [200, "ok"]),
    "odd-name": (OK + b"x(y): 1\r\n" + CHUNKED + CHUNKS, [200, "ok"]),
    "folded": (OK + b"x: 1\r\n 2\r\n" + CHUNKED + CHUNKS, [200, "ok"]),
    "999": (PLAIN.replace(b"200 OK", b"999"), [999, "ok"]),
    "until-closed": (OK + b"\r\nok", [200, "ok"]),
    "http-1.0": (PLAIN.replace(b"1.1", b"1.0"), [200, "ok"]),
    "two-lengths": (OK + b"content-length: 2\r\ncontent-length: 2\r\n\r\nok", "broken"),
    "not-http": (b"220 token=CANARY123\r\n\r\n", "broken"),
}


class Upstream(StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            while line := self.rfile.readline():
                name = line.split()[1].decode().lstrip("/")
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(ODDITIES.get(name, [PLAIN])[0])
                if name in CLOSING:
                    return


def close(connection):
    match connection.recv():
        case "dropped":
            connection.socket.shutdown(socket.SHUT_RDWR)
        case "no-code":
            connection.close(None)
        case "code":
            connection.close(4000, "bye")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with ThreadingTCPServer(("127.0.0.1", 0), Upstream) as origin, serve(close, "127.0.0.1", 0) as sockets:
        origin.daemon_threads = True
        threading.Thread(target=origin.serve_forever, args=[0.01], daemon=True).start()
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        places = [f"127.0.0.1:{each.socket.getsockname()[1]}" for each in (origin, sockets)]
        command = [sys.executable, str(Path(__file__).with_name("oddities.py")), *places, *ODDITIES]
        recording = record(command, tmp_path_factory.mktemp("odd") / "odd.cassette", stdin=b"", echo=False)
        origin.shutdown()
    assert recording.cassette.outcome.exit_code == 0, recording.cassette.outcome.stderr.decode()
    return recording, api.run(recording.path, command)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, expected) for name, (_, expected) in ODDITIES.items()),
        ("halting", [200, "ok"]),
        ("after-304", ""),
        ("dropped", [1000, ""]),
        ("no-code", [1005, ""]),
        ("code", [4000, "bye"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_agent_sees_the_same_when_recorded_and_when_replayed(runs, name, expected):
    assert [json.loads(run.cassette.outcome.stdout)[name] for run in runs] == [expected, expected]


def test_every_request_matches_its_recording(runs):
    assert runs[1].verdict == "same", runs[1].changes


@pytest.mark.parametrize("cause", ["a response that mitmproxy cannot read", "HTTP/2", "dropped a WebSocket"])
def test_what_mitmproxy_could_not_carry_is_named_without_quoting_it(runs, cause):
    warnings = " ".join(runs[0].warnings)

    assert cause in warnings
    assert "CANARY123" not in warnings
