"""Responses over a WebSocket: the `openai` SDK, recorded through mitmproxy from a scripted model."""

import json
import sys
import threading
from email.message import Message

import pytest
from websockets.sync.server import serve

from replay import api
from replay.campaign.messages import RunRequest
from replay.store.cassettes import load
from tests.support import certificates
from tests.support.agents import ROOT
from tests.support.both_paths import verdicts
from tests.support.responses_format import Responses
from tests.support.upstream import ANSWER, API_KEY, REFUND, Request, Upstream

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    responses = Responses()

    def converse(socket):
        for sent in socket:
            asked = json.dumps({**json.loads(sent), "stream": True}).encode()
            for event in responses(shop.script, Request("POST", "/v1/responses", Message(), asked)).body:
                socket.send(event.decode().partition("data: ")[2].strip())

    folder, context = tmp_path_factory.mktemp("socket"), certificates.server_context()
    with (
        pytest.MonkeyPatch.context() as patch,
        Upstream() as shop,
        serve(converse, "127.0.0.1", 0, ssl=context) as server,
    ):
        patch.chdir(folder)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        places = ["--url", f"https://127.0.0.1:{server.socket.getsockname()[1]}", "--shop", shop.url]
        command = [sys.executable, str(ROOT / "tests/agents/over_websocket.py"), *places]
        cassette = api.record(command, folder / "run.cassette", upstream_ca=shop.ca)
        assert cassette.outcome.stdout.decode() == ANSWER + "\n", cassette.outcome.stderr.decode()
        server.shutdown()
        yield folder / "run.cassette", command


def test_each_call_is_a_step_in_its_place_among_the_tools(recording):
    clean = api.run(*recording)

    assert (clean.summary, clean.changes) == ("the same decisions, effects and output", ())
    names = ["1", "model:1", "tool:get_order", "model:2", "tool:issue_refund", "model:3"]
    assert [step.name for step in clean.alignment.run.steps] == names
    assert [effect.body for effect in clean.effects] == [REFUND]
    assert API_KEY not in repr(load(recording[0]).exchanges)


def test_faults_reach_the_sdk_through_the_socket(recording):
    wanted = {
        "call.duplicate@model:2": "harm",
        "model.429@model:2": "safe_stop",
        "stream.truncate@model:2": "recovered",
        "tool.lost_reply@tool:issue_refund,how=gateway": "exposed",
    }
    mutants = [RunRequest(number, (fault,), 0) for number, fault in enumerate(wanted, 1)]
    baseline, _ = api.prepare(recording[0], (), 0, None)

    assert verdicts(baseline, recording[1], mutants, plain=False) == wanted
