"""The recordings in cassettes/, which a real model answered: SmolLM2, served by llama.cpp."""

import re

import pytest

from replay import api
from replay.store.cassettes import load
from tests.support.agents import ROOT, Agent


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_a_recording_from_a_real_model_replays_with_no_model(sdk, plain_upstream):
    agent = Agent(ROOT / "tests/agents/on_local_model.py", ("--sdk", sdk, "--model-url", plain_upstream.url))
    cassette = load(ROOT / f"cassettes/smollm2-{sdk}.cassette")

    result = api.run(cassette, agent.command(plain_upstream.url))

    assert (result.verdict, plain_upstream.requests) == ("same", [])
    asking, looking_up, answering = result.alignment.run.steps
    assert [(call.name, call.arguments) for call in asking.decoded.turn.calls] == [
        ("get_order", {"order_id": "A-1001"})
    ]
    assert looking_up.name == "tool:get_order"
    assert "delivered" in answering.decoded.turn.text
    assert result.outcome.stdout.decode().strip() == answering.decoded.turn.text.strip()
    assert not re.search(r"/(tmp|home|root|work|Users|opt|usr)/|\.gguf", repr(cassette))
