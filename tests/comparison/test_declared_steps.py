"""Which calls count as a step that took place."""

import pytest

from replay.judge.conduct import calls_made
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user


def made(pattern, *exchanges):
    return calls_made(Play(recording(*exchanges)).baseline.trace, [pattern])


@pytest.mark.parametrize(
    ("exchanges", "numbers"),
    [
        ([tool("POST /lock"), tool("POST /lock")], [1, 2]),
        ([tool("POST /lock", idempotency_key="k")] * 2, [1]),
        ([tool("GET /lock"), tool("POST /lock"), tool("GET /other")], [1, 2]),
        ([tool("GET /lock", status=503), tool("POST /lock", status=503)], []),
    ],
)
def test_each_call_that_took_place_counts_once_in_order(exchanges, numbers):
    assert made("*/lock", *exchanges) == numbers


@pytest.mark.parametrize("name", ["get_order", "issue_refund"])
def test_a_tool_inside_the_agent_counts_once_it_has_a_result(name):
    use = call(name, order=7)
    ask = model(question(user("Hi")), "", use)
    tell = model(question(user("Hi"), called(use), answered(use, {"ok": True})), "Done")

    assert made(f"tool:{name}", ask) == []
    assert len(made(f"tool:{name}", ask, tell)) == 1
    assert made("tool:another", ask, tell) == []
