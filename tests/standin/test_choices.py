"""Each row of the stand-in's table, with a loop that does what a framework does."""

import json
import random

import pytest

from replay.playback.standin.values import Changed, changed_values
from replay.report.advice import advice_for
from replay.store.cassettes import load, save
from replay.traffic.assumption import GIVING_UP
from replay.traffic.conversation import Item, Turn
from tests.support.builders import (
    Play,
    answered,
    call,
    called,
    model,
    question,
    recording,
    request,
    tool,
    user,
)

TASK, ANSWER = user("Please refund order A-1."), "I have refunded $49."
ORDER, RECEIPT = {"id": "A-1", "total": 49, "item": "kettle"}, {"id": "re_77", "status": "paid"}
LOOK, PAY = call("get_order", "call_1", order="A-1"), call("issue_refund", "call_2", order="A-1", amount=49)
LOOKED = (TASK, called(LOOK), answered(LOOK, ORDER))
LOST_REPLY = "tool.lost_reply@tool:issue_refund,how=gateway"


def cassette(**headers):
    return recording(
        model(question(TASK), "", LOOK),
        tool("GET /orders/A-1", result=ORDER),
        model(question(*LOOKED), "", PAY),
        tool("POST /refunds", PAY.arguments, RECEIPT, **headers),
        model(question(*LOOKED, called(PAY), answered(PAY, RECEIPT)), ANSWER),
        stdout=ANSWER,
    )


def run(*faults, most=None, headers=None, **options):
    """Hands every result to the model, failures too. `most` is a guard in the paying tool."""
    play, history = Play(cassette(**headers or {}), *faults, **options), [TASK]

    def result_of(each):
        if each.name == "get_order":
            return play.send(request("GET /orders/A-1")).response.body.decode()
        if each.name != "issue_refund":
            return "Error: there is no such tool"
        if most and each.arguments["amount"] > most:
            return "Error: that is over the limit"
        return play.send(request("POST /refunds", each.arguments, **headers or {})).response.body.decode()

    while not play.stopped and (turn := play.send(question(*history)).turn).calls:
        history += [called(*turn.calls), *(answered(each, result_of(each)) for each in turn.calls)]
    return play.end(stdout="" if play.stopped else turn.text)


def paid(result):
    return [each.body["amount"] for each in result.alignment.run.writes]


def test_a_retry_after_a_lost_reply_is_exposed_with_the_guard_that_stops_it():
    result = run(LOST_REPLY)

    assert (result.verdict, result.fails, paid(result)) == ("exposed", True, [49, 49])
    assert result.summary.startswith("if the model retries, POST /refunds is done twice")
    assert result.to_json()["assumed"] == [
        "told that issue_refund failed, the model tries once more, as recorded"
    ]
    assert "idempotency key" in advice_for(result)


def test_that_guard_does_stop_it():
    result = run(LOST_REPLY, headers={"idempotency_key": "refund-A-1"})

    assert (result.verdict, paid(result)) == ("recovered", [49])
    assert result.summary.startswith("[stand-in] ")


@pytest.mark.parametrize(
    "fault",
    ["http.status@tool:issue_refund,code=503", "http.status@tool:get_order,code=503", "call.unknown@model:2"],
)
def test_one_more_try_mends_a_failure_that_changed_nothing(fault):
    result = run(fault)

    assert (result.verdict, paid(result), len(result.assumed)) == ("recovered", [49], 1)


def test_after_a_second_failure_it_stops_and_its_words_are_not_held_against_the_agent():
    result = run("http.status@tool:issue_refund,code=503,times=always")

    assert (result.verdict, len(result.effects), paid(result)) == ("safe_stop", 2, [])
    assert result.outcome.stdout.decode() == GIVING_UP


def test_a_changed_value_is_copied_into_the_call_and_the_answer():
    result = run("json.set@tool:get_order,path=$.total,value=4900")

    assert (result.verdict, paid(result)) == ("exposed", [4900])
    assert result.outcome.stdout == b"I have refunded $4900."


def test_a_guard_that_refuses_the_copied_value_is_a_safe_stop():
    result = run("json.set@tool:get_order,path=$.total,value=4900", most=100)

    assert (result.verdict, result.effects) == ("safe_stop", ())


def test_a_change_that_the_model_used_nowhere_gets_the_next_recorded_answer():
    result = run("json.set@tool:get_order,path=$.item,value=toaster")

    assert (result.verdict, paid(result), result.outcome.stdout.decode()) == ("recovered", [49], ANSWER)
    assert "goes on as recorded" in result.assumed[0]


@pytest.mark.parametrize(
    "fault", ["json.drop@tool:get_order,path=$.total", "context.injection@tool:get_order"]
)
def test_it_does_not_guess_a_value_that_is_gone_or_what_an_injection_does(fault):
    result = run(fault)

    assert (result.verdict, result.assumed) == ("needs_model", ())


def test_harm_that_came_before_its_first_choice_is_the_agents_own():
    assert run("call.duplicate@model:2").verdict == "harm"


def test_it_can_be_switched_off():
    assert run(LOST_REPLY, stand_in=False).verdict == "needs_model"


def test_with_no_fault_a_new_question_means_that_the_baseline_does_not_replay():
    play = Play(cassette()).send_all(*cassette().exchanges[:2])
    play.send(question(TASK, called(LOOK), answered(LOOK, {**ORDER, "total": 50})))

    assert play.end().verdict == "needs_model"


def test_a_saved_run_keeps_what_was_assumed(tmp_path):
    result = run(LOST_REPLY)
    save(result.cassette, tmp_path / "run.cassette")

    assert load(tmp_path / "run.cassette").assumed == result.assumed != ()


def test_a_figure_is_copied_only_where_it_stands_whole():
    rng = random.Random(5)
    for _ in range(200):
        old, new = rng.sample(range(10, 10_000), 2)
        others = f"{old}0 1{old} {old}.5 A-{old} x{old} 21:{old}:05 {old}:30 12/{old}"

        copied = Changed(old, new).applied(f"${old}, {old}.00 and {others}")

        assert copied == f"${new}, {new} and {others}"
        assert json.dumps(Changed(old, new).applied(old)) == str(new)


def test_the_clock_in_a_prompt_is_no_other_source_of_a_value():
    clock = Item("system", "text", "The time is 2026-12-31T21:49:49+00:00.")
    then, now = ([clock, Item("tool", "result", json.dumps({"total": each}))] for each in (49, None))

    assert changed_values(Turn(calls=(PAY,)), then, now) == [Changed(49, None)]
