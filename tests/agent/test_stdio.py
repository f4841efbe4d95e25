"""`replay mcp`, under a client that gives it no environment at all."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import replay
from replay.agent import runs
from replay.agent.stdio import server_name
from replay.agent.tool import Run
from replay.runner.record import record
from tests.support.agents import ROOT
from tests.support.commands import REPLAY, run

LIGHT = [sys.executable, str(ROOT / "tests/agents/mcp_light.py")]
AGENT = [*LIGHT, REPLAY, "mcp", "--", *LIGHT, "serve"]


@pytest.fixture(scope="module")
def cassette(tmp_path_factory):
    return record(AGENT, tmp_path_factory.mktemp("stdio") / "pay.cassette", stdin=b"", echo=False).cassette


def outcome(cassette, *faults, **options):
    return replay.run(cassette, AGENT, faults, **options).alignment.run.cassette.outcome


def test_outside_a_run_traffic_passes_through(cassette):
    assert run(*AGENT).stdout == cassette.outcome.stdout.decode() == run(*LIGHT, *LIGHT, "serve").stdout
    assert "49" in cassette.outcome.stdout.decode()


def test_replay_needs_no_server(cassette):
    agent = [*LIGHT, REPLAY, "mcp", "--name", "mcp_light.py", "--", "/no/such/server"]
    assert replay.run(cassette, agent).verdict == "same"


def test_runs_at_the_same_time_each_get_their_own_answers(cassette):
    def amount(value):
        said = outcome(cassette, f"json.set@tool:pay,path=$.amount,value={value}", contain=value % 2).stdout
        return json.loads(json.loads(said.splitlines()[0])["result"]["content"][0]["text"])["amount"]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(amount, [1, 2, 3])) == [1, 2, 3]


def test_an_error_status_becomes_a_json_rpc_error(cassette):
    for fault in ("http.status@tool:pay,code=503", "http.gateway@tool:pay"):
        reply = json.loads(outcome(cassette, fault).stdout.splitlines()[0])
        assert (reply["id"], reply["error"]["code"]) == (7, -32603)


def test_a_broken_connection_is_the_death_of_the_server(cassette):
    assert outcome(cassette, "http.refused@tool:pay").stdout == b"the server died\nexit 1\n"


def test_a_server_that_died_while_recording_dies_at_replay(tmp_path):
    agent = [*LIGHT, REPLAY, "mcp", "--", sys.executable, "-c", "input(); exit(1)"]
    cassette = record(agent, tmp_path / "died.cassette", stdin=b"", echo=False).cassette
    assert cassette.outcome.stdout == b"the server died\nexit 1\n"
    assert replay.run(cassette, agent).verdict == "same"


def test_delays_and_stalls_are_honoured(cassette):
    assert float(outcome(cassette, "http.latency@tool:pay,seconds=1").stderr) >= 1
    assert replay.run(cassette, AGENT, ["http.stall@tool:pay"], timeout=1.5).verdict == "hang"


def test_a_server_that_cannot_start_gets_one_clear_message(cli):
    done = cli("mcp", "--", "/no/such/server")
    assert (done.status, done.stderr.count("\n")) == (2, 1)
    assert "'/no/such/server'" in done.stderr


def test_a_run_is_found_only_while_it_lasts():
    finder = [sys.executable, "-c", "from replay.agent.runs import current_run; print(current_run())"]
    with runs.announced(os.getpid(), Run(4321, is_recording=False)):
        assert run(*finder).stdout == "Run(port=4321, is_recording=False)\n"
    assert run(*finder).stdout == "None\n"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/opt/venv/bin/python3.12 -u /home/a/shop.py --db /tmp/x", "shop.py"),
        ("python -m shop.server", "shop.server"),
        ("npx -y @scope/server-files@1.2.3 /tmp", "server-files"),
        ("env KEY=a/secret uv run mcp-git", "mcp-git"),
        ("node", "server"),
    ],
)
def test_a_server_has_the_same_name_on_every_machine(command, name):
    assert server_name(command.split()) == name
