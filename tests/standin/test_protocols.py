"""The stand-in and --live through real SDKs, with the scripted model. tests/fallback has OpenAI's chat."""

import shutil

import pytest

import replay
from replay.runner.fallback.options import Live
from tests.support.agents import ANTHROPIC
from tests.support.frameworks import BOTO3, GOOGLE_GENAI, OLLAMA, OPENAI_AGENTS

WRONG_TOTAL = "json.set@tool:get_order,path=$.total,value=4900"
LOST_REPLY = "tool.lost_reply@tool:issue_refund,how=gateway"


def paid(result):
    return [each.body["amount"] for each in result.effects if each.committed]


@pytest.mark.slow
@pytest.mark.parametrize("agent", [ANTHROPIC, OPENAI_AGENTS, GOOGLE_GENAI, BOTO3, OLLAMA], ids=str)
def test_the_stand_in_pays_what_a_live_model_pays(agent, recorded, plain_upstream, tmp_path):
    recording = recorded(agent)
    cassette, command = shutil.copy(recording.cassette, tmp_path), recording.command
    # That agent retries a failed tool by itself, and tells the model nothing.
    faults = [WRONG_TOTAL] if agent is ANTHROPIC else [WRONG_TOTAL, LOST_REPLY]

    campaign = replay.run_campaign(cassette, command, faults, workers=1, db=tmp_path / "results.db")
    live = replay.run(cassette, command, WRONG_TOTAL, live=Live(model_url=plain_upstream.url, price=(0, 0)))

    found = {each.faults[0].partition("@")[0]: each for each in campaign.findings}
    assert [each.verdict for each in found.values()] == ["exposed"] * len(faults)
    assert "sent amount 4900" in found["json.set"].summary
    assert (live.verdict, paid(live), live.assumed) == ("harm", [4900], ())
    assert not plain_upstream.refunds
