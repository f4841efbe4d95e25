import re

import pytest
from click.testing import CliRunner

from replay import api
from replay.cli.commands.suggest import command
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.report.suggestion import settings_text
from replay.report.weak_spots import weak_spots
from replay.settings.schema import Settings
from replay.store.cassettes import save
from replay.store.settings import load_settings
from replay.trace.build import build_trace
from tests.report.campaigns import HOSTILE, conversation, paying, reading, refund_recording
from tests.support.builders import call, model, question, recording, tool, user

TOKEN = tool("POST /oauth/token", {"grant_type": "client_credentials"}, {"access_token": "t"})
CASSETTES = {
    "idempotency key": refund_recording(),
    "amount": refund_recording(key="k"),
    "gets a token": recording(TOKEN, tool("GET /orders/1", authorization="Bearer t")),
    "fans out to 2 tools": conversation([reading("A-1"), reading("B-2")]),
    "no fallback": conversation(name="acme-private"),
    "really runs": conversation([(call("send_mail", to="x"), tool("POST /v1/traces"))]),
    "one model": conversation([paying(tool_name=HOSTILE, **{HOSTILE + "amount": 1})], name=HOSTILE),
}


@pytest.mark.parametrize("spot", CASSETTES)
def test_each_weak_spot_is_found_and_the_faults_that_try_it_apply(spot):
    trace = build_trace(CASSETTES[spot], Settings())
    (found,) = [each for each in weak_spots(trace) if spot in each.what]

    assert all(Mutator(trace).edits([fault]) for fault in found.faults)


def test_a_write_under_an_idempotency_key_is_no_weak_spot():
    spots = weak_spots(build_trace(refund_recording(key="k"), Settings()))

    assert not any("idempotency" in spot.what for spot in spots)


@pytest.mark.parametrize("spot", CASSETTES)
def test_the_settings_load_and_pass_the_recording_also_with_every_setting_in_use(spot, tmp_path):
    cassette, path = CASSETTES[spot], tmp_path / "replay.yaml"
    trace = build_trace(cassette, Settings())
    text = settings_text(trace, weak_spots(trace))

    for version in (text, re.sub(r"^( *)# ", r"\1", text, flags=re.MULTILINE)):
        path.write_text(version, encoding="utf-8")
        result = api.diff(cassette, cassette, config=path)
        assert (result.verdict, result.fails) == ("same", False)
        assert [step.nature for step in result.alignment.run.steps] == [step.nature for step in trace.steps]
    assert len(load_settings(path).checks) == sum(bool(each.check) for each in weak_spots(trace))


def test_the_command_writes_settings_and_experiments_and_overwrites_neither(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(refund_recording(), tmp_path / "a.cassette")
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments/model-outage.yaml").write_text("mine")

    first = CliRunner().invoke(command, ["a.cassette"])
    assert load_settings(tmp_path / "replay.yaml").effects.writes == ("issue_refund",)
    (tmp_path / "replay.yaml").write_text("mine")
    second = CliRunner().invoke(command, ["a.cassette"])

    assert first.exit_code == 0
    assert isinstance(second.exception, ReplayError)
    assert "idempotency key" in first.stdout
    assert (tmp_path / "experiments/tool-timeout.yaml").exists()
    assert {(tmp_path / name).read_text() for name in ("replay.yaml", "experiments/model-outage.yaml")} == {
        "mine"
    }


def test_a_tool_that_runs_sql_is_given_no_class_for_good():
    asked = [call("run_sql", "a", sql="SELECT 1"), call("get_order", "b"), call("all", "c")]
    text = settings_text(build_trace(recording(model(question(user("Hi")), "", *asked)), Settings()), [])

    assert 'reads: ["get_order"]' in text
    assert 'writes: ["tool:all"]' in text
