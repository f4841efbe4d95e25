"""WebSocket replay, with the real `websockets` library on both sides."""

import os
import sys
import threading

import pytest
from websockets.sync.server import serve

import replay
from replay.runner.record import record
from tests.support import certificates
from tests.support.agents import ROOT


def converse(socket):
    socket.send("hello")
    socket.send(socket.recv())
    socket.send(socket.recv())
    socket.send("bye")
    socket.close(1001, "closing time")


@pytest.fixture(scope="module", params=["ws", "wss"])
def recorded_socket(request, tmp_path_factory):
    context = certificates.server_context() if request.param == "wss" else None
    with serve(converse, "127.0.0.1", 0, ssl=context) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"{request.param}://127.0.0.1:{server.socket.getsockname()[1]}/talk"
        command = [sys.executable, str(ROOT / "tests/agents/tool_socket.py"), url]
        path = tmp_path_factory.mktemp("socket") / "talk.cassette"
        cassette = record(command, path, upstream_ca=certificates.ca_file(), stdin=b"", echo=False).cassette
    assert cassette.outcome.stdout == b"hello\nTrue\n[70002, 3]\n1001 closing time\n"
    return cassette, command


def test_each_server_message_waits_for_the_client_messages_before_it(recorded_socket):
    cassette, command = recorded_socket
    result = replay.run(cassette, command, timeout=20)
    assert (result.verdict, result.changes) == ("same", ())
    before, after = (each.exchanges[0].messages for each in (cassette, result.alignment.run.cassette))
    assert [each.from_client for each in after] == [False, True, False, True, False, False]
    assert [each.data for each in after[3:]] == [each.data for each in before[3:]]
    assert after[2].data == after[1].data != before[1].data


def test_a_message_that_differs_is_a_miss_that_names_the_field(recorded_socket):
    result = replay.run(*recorded_socket, env={**os.environ, "WORD": "delete"}, timeout=20)
    assert result.verdict == "needs_model"
    (difference,) = result.changes[0].differences
    assert (difference.path, difference.before, difference.after) == (
        "message 2.word",
        '"refund"',
        '"delete"',
    )
