"""Real, unmodified clients, recorded over HTTPS from the scripted upstream and replayed without it."""

import pytest

from replay import api
from tests.support import frameworks
from tests.support.frameworks import CLIENT_MATRIX, OPENAI_AGENTS, why_unavailable
from tests.support.upstream import ANSWER, REFUND

# One client for each model protocol, and one on Node.
FAULTED = {
    frameworks.OPENAI_AGENTS: "openai.responses",
    frameworks.PYDANTIC_AI: "anthropic.messages",
    frameworks.GOOGLE_GENAI: "gemini",
    frameworks.BOTO3: "bedrock",
    frameworks.OLLAMA: "ollama",
    frameworks.LANGGRAPH: "openai.chat",
    frameworks.VERCEL_AI: "openai.responses",
}
TWICE = "call.duplicate@model:2"


def refunds_of(result):
    return [effect.body for effect in result.effects if effect.committed]


@pytest.mark.parametrize("agent", CLIENT_MATRIX, ids=str)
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


def test_a_conversation_that_the_server_keeps_is_replayed_and_faulted(take):
    recording = take(OPENAI_AGENTS.using("--chain"))
    asked = [request.json() for request in recording.sent if request.path == "/v1/responses"]
    assert [(len(each["input"]), bool(each.get("previous_response_id"))) for each in asked] == [
        (1, False),
        (1, True),
        (1, True),
    ]

    assert api.run(recording.path, recording.command).verdict == "same"
    assert refunds_of(faulted := api.run(recording.path, recording.command, TWICE)) == [REFUND, REFUND]
    assert faulted.verdict == "harm"
