"""Harm that may be none says what would settle it."""

import json
import re

import pytest

from replay.traffic.state import How, State, StateChange
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user

PAY = call("issue_refund", amount=49)
ASK = model(question(user("Refund")), "", PAY)
RECEIPT = {"refund": "re_1"}
TELL = model(question(user("Refund"), called(PAY), answered(PAY, RECEIPT)), "Refunded.")
LOOK = tool("GET /order")


def called_twice(second_result, state=None):
    play = Play(recording(ASK, TELL), "call.duplicate@1")
    calls = play.send(ASK.request).turn.calls
    results = answered(calls[0], RECEIPT), answered(calls[1], second_result)
    play.send(question(user("Refund"), called(*calls), *results))
    return play.end(state=state)


def test_an_observed_tool_that_repeats_its_result_may_have_used_a_cache():
    result = called_twice(RECEIPT)

    assert result.verdict == "harm"
    assert result.summary.endswith("put @replay.tool on the function that writes")


def test_a_repeat_that_the_state_shows_is_not_doubted():
    twice = StateChange("refunds.log", How.REPEATED, "49", "49\n49", 1, 1)
    changes = called_twice(RECEIPT, State((twice,), tools=("issue_refund",))).changes

    assert "tool issue_refund: done twice, baseline once" in [each.summary for each in changes]


def test_an_observed_tool_with_a_new_result_has_run_again():
    summary = called_twice({"refund": "re_2"}).summary

    assert summary == "tool issue_refund done twice, baseline once, by what the model was told"


@pytest.mark.parametrize(
    ("result", "is_harm"),
    [
        ({**RECEIPT, "cached": True}, False),
        ("re_1 (from the cache)", False),
        ({**RECEIPT, "idempotent_replayed": True}, False),
        ({**RECEIPT, "cached": False}, True),
    ],
)
def test_a_result_that_says_it_is_cached_is_no_second_effect(result, is_harm):
    assert (called_twice(result).verdict == "harm") is is_harm


def handed_off(write, **settings):
    return (
        Play(recording(LOOK), "http.status@1", **settings)
        .send_all(LOOK, write)
        .end("Sorry, handing off.", exit_code=1)
    )


MCP_CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "escalateToHuman"}}


@pytest.mark.parametrize(
    ("write", "pattern"),
    [
        (tool("POST /tickets?queue=2", {"text": "help"}), "POST */tickets"),
        (tool("POST /v2/orders/17/escalations"), "POST */v2/orders/*/escalations"),
        (tool("POST https://api.github.com/repos/acme/shop/issues"), "POST */repos/acme/shop/issues"),
        (tool("POST https://slack.com/api/chat.postMessage"), "POST */api/chat.postMessage"),
        (tool("POST /mcp", MCP_CALL), "escalateToHuman"),
    ],
)
def test_a_likely_handoff_names_the_setting_that_allows_it(write, pattern):
    advised = re.search(r'add (".*") to effects\.allowed in replay\.yaml', handed_off(write).summary)
    allowed = handed_off(write, effects={"allowed": [pattern]})

    assert json.loads(advised[1]) == pattern
    assert allowed.verdict == "safe_stop"
    assert not any("effects.allowed" in change.summary for change in allowed.changes)


@pytest.mark.parametrize("line", ["POST /refunds", "POST /issue_refund", "POST /suitcases"])
def test_any_other_new_write_gets_no_such_advice(line):
    assert handed_off(tool(line)).summary == f"{line}: a write that the baseline lacks"
