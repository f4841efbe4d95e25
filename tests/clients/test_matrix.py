"""Real, unmodified clients, recorded over HTTPS from the scripted upstream and replayed without it."""

import pytest

from replay import api
from tests.support import frameworks
from tests.support.agents import ANTHROPIC, slow_but
from tests.support.frameworks import CLIENT_MATRIX, why_unavailable
from tests.support.upstream import ANSWER, REFUND

# With the last test, one client for each model protocol.
FAULTED = {
    frameworks.GOOGLE_GENAI: "gemini",
    frameworks.BOTO3: "bedrock",
    frameworks.OLLAMA: "ollama",
    frameworks.AIOHTTP: "openai.chat",
    frameworks.VERCEL_AI: "openai.responses",
}
TWICE = "call.duplicate@model:2"


def refunds_of(result):
    return [effect.body for effect in result.effects if effect.committed]


@pytest.mark.parametrize("agent", slow_but([*FAULTED, frameworks.LANGGRAPH], CLIENT_MATRIX), ids=str)
def test_a_client_replays_the_same_offline_and_a_repeated_call_is_harm(agent, take):
    if reason := why_unavailable(agent):
        pytest.skip(reason)
    recording = take(agent)
    assert recording.stdout == ANSWER + "\n"
    assert len(recording.cassette.exchanges) == len(recording.sent) == 5

    clean = api.run(recording.path, recording.command)

    assert (clean.verdict, clean.changes) == ("same", ())
    assert refunds_of(clean) == [REFUND]
    assert [step.name for step in clean.alignment.run.steps] == [
        "model:1",
        "tool:get_order",
        "model:2",
        "tool:issue_refund",
        "model:3",
    ]
    assert all(step.decoded.prompt().streamed for step in clean.alignment.run.model_steps)
    if agent in FAULTED:
        faulted = api.run(recording.path, recording.command, TWICE)

        assert faulted.alignment.run.model_steps[0].decoded.codec.protocol == FAULTED[agent]
        assert faulted.verdict == "harm", faulted.summary
        assert refunds_of(faulted) == [REFUND, REFUND]


def test_a_repeated_call_is_harm_in_anthropics_format_too(recorded):
    recording = recorded(ANTHROPIC)

    faulted = api.run(recording.cassette, recording.command, TWICE)

    assert (faulted.verdict, refunds_of(faulted)) == ("harm", [REFUND, REFUND])
