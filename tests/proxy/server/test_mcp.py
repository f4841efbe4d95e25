"""The real MCP SDK, as client and as server, over every transport and both revisions."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest

import replay
from replay.runner.record import record
from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.mcp_sse import with_replies_joined
from tests.support.agents import ROOT
from tests.support.commands import REPLAY

SHOP, CLIENT = (str(ROOT / "tests/agents" / name) for name in ("mcp_shop.py", "mcp_client.py"))
SERVERS = 7


@dataclass
class Recorded:
    cassette: replay.Cassette
    command: list
    starts: object
    warnings: tuple

    def run(self, *faults, contain=True, **env):
        options = {"env": {**os.environ, **env}, "timeout": 60, "contain": contain}
        result = replay.run(self.cassette, self.command, faults, **options)
        return result, result.alignment.run.cassette.outcome.stdout.decode().splitlines()


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    starts = folder / "starts"
    wrapped = json.dumps([REPLAY, "mcp", "--", sys.executable, SHOP, str(starts)])
    with subprocess.Popen([sys.executable, SHOP, "http"], stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}"
            servers = [f"auto={url}/mcp", f"legacy={url}/mcp", f"legacy={url}/json"]
            servers += [f"legacy={url}/sse", f"legacy={url}/sse", f"auto={wrapped}", f"legacy={wrapped}"]
            servers += [f"confirm={address}" for address in (f"{url}/mcp", f"{url}/sse", wrapped)]
            command = [sys.executable, CLIENT, *servers]
            recording = record(command, folder / "mcp.cassette", stdin=b"", echo=False)
        finally:
            server.kill()
    assert recording.cassette.outcome.exit_code == 0, recording.cassette.outcome.stderr.decode()
    return Recorded(recording.cassette, command, starts, recording.warnings)


def test_each_call_is_stored_with_its_reply_whatever_the_transport(shops):
    decoded = [decode(exchange) for exchange in shops.cassette.exchanges]
    assert {each.codec.protocol for each in decoded} == {"mcp"}
    calls = [each for each in decoded if each.codec.call(each.request)]
    assert [each.result for each in calls[:-3]] == [
        result
        for number in range(1, SERVERS + 1)
        for result in ({"id": f"A-{number}", "total": 49}, f"refunded 49 for A-{number}")
    ]
    assert all(each.succeeded for each in calls)
    assert b"2026-07-28" in calls[0].request.body and b"2026-07-28" in calls[10].request.body
    assert shops.warnings == ()
    assert with_replies_joined(shops.cassette.exchanges) == shops.cassette.exchanges


def test_a_client_with_other_ids_and_unrecorded_pings_replays_without_its_servers(shops):
    # Uncontained, so that a server which did start would leave its line in the file.
    result, lines = shops.run(contain=False, CHATTY="1")
    assert (result.verdict, result.changes) == ("same", ())
    assert lines[3] == "A-4: refunded 49 for A-4, progress [1.0]"
    assert lines[SERVERS:] == ["Sure? Really? accept accept"] * 3
    assert shops.starts.read_text() == "started\n" * 3


@pytest.mark.slow
def test_a_wrong_result_reaches_the_write_on_every_transport(shops):
    faults = [f"json.set@tool:order:{n},path=$.total,value={n}00" for n in range(1, SERVERS + 1)]
    result, _ = shops.run(*faults)
    assert result.verdict == "harm"
    refunds = [effect for effect in result.alignment.run.effects if effect.tool == "refund"]
    assert [effect.body["amount"] for effect in refunds] == [*range(100, 800, 100)]


@pytest.mark.slow
def test_a_tool_error_is_a_failed_write_and_not_a_protocol_error(shops):
    faults = [f"tool.error@tool:refund:{n},message=disk full" for n in (1, 3, 4, 6)]
    faults += [f"mcp.error@tool:refund:{n},code=-32001,message=no" for n in (2, 5, 7)]
    result, lines = shops.run(*faults)
    assert [lines[n - 1].split(",")[0] for n in (1, 3, 4, 6)] == [f"A-{n}: disk full" for n in (1, 3, 4, 6)]
    assert [lines[n - 1] for n in (2, 5, 7)] == [f"A-{n}: -32001 no" for n in (2, 5, 7)]
    assert [change.kind.name for change in result.changes].count("EFFECT_MISSING") == SERVERS
    assert result.verdict == "unclear"  # It passes the errors on, in words that only a reader could weigh.
