"""Where and when faults fire, and how they combine."""

from dataclasses import replace

import pytest

from replay import api
from replay.errors import ReplayError
from tests.support.builders import Play, answered, call, called, model, question, recording, tool, user

LOOK, PAY = call("get_order", id="c1", order_id="A-1"), call("refund", id="c2", order_id="A-1", amount=49)
ORDER = {"id": "A-1", "total": 49}
HISTORY = [user("Refund A-1."), called(LOOK), answered(LOOK, ORDER), called(PAY), answered(PAY, {"ok": True})]
RUN = recording(
    model(question(*HISTORY[:1]), "", LOOK),
    tool("GET /orders/A-1", result=ORDER),
    model(question(*HISTORY[:3]), "", PAY),
    tool("POST /refunds", {"order_id": "A-1", "amount": 49}),
    model(question(*HISTORY, model="big"), "Done."),
    replace(tool("GET /stock"), branch="worker#1"),
)


@pytest.mark.parametrize(
    ("target", "exchanges"),
    [
        ("3", [3]),
        ("model", [1, 3, 5]),
        ("model:2", [3]),
        ("Model:LAST", [5]),
        ("model:big", [5]),
        ("tool", [2, 4, 6]),
        ("tool:refund", [4]),
        ("read", [2, 6]),
        ("effect", [4]),
        ("all", [1, 2, 3, 4, 5, 6]),
        ("branch:worker#1", [6]),
        ("*/orders/*", [2]),
        ("POST /refunds", [4]),
    ],
)
def test_a_target_names_its_exchanges(target, exchanges):
    assert [edit.exchange for edit in api.mutate(RUN, f"http.status@{target}").edits] == exchanges


def statuses(*faults, tries=(2,) * 5):
    play = Play(RUN, *faults)
    return [play.send(RUN.exchange(number).request, after=1).response.status for number in tries]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("", "x...."),
        ("times=2", "xx..."),
        ("times=always", "xxxxx"),
        ("times=always,p=0", "....."),
        ("after=2,times=always", "..xxx"),
        ("nth=3", "..x.."),
        ("start=2.5,duration=2s", "..xx."),
    ],
)
def test_a_schedule_picks_the_requests(schedule, expected):
    assert "".join("x" if each == 500 else "." for each in statuses(f"http.status@2,{schedule}")) == expected


def test_nth_counts_over_the_whole_target():
    assert statuses("http.status@tool,nth=2", tries=[2, 4, 4, 6]) == [200, 500, 200, 200]


def test_a_stage_waits_for_the_one_before():
    faults = ("http.status@2,code=404,stage=2", "http.status@4")
    assert statuses(*faults, tries=[2, 4, 2, 2]) == [200, 500, 404, 200]


def test_two_errors_at_one_exchange_take_turns_in_the_order_given():
    assert statuses("http.status@2,code=429", "http.status@2,code=503") == [429, 503, 200, 200, 200]


def test_two_changes_of_one_response_are_both_made():
    play = Play(RUN, "json.retype@2,path=total", "json.drop@2,path=id")
    assert play.send(RUN.exchange(2).request).result == {"total": "49"}


@pytest.mark.parametrize(
    ("faults", "committed"),
    [
        (["http.status@4,committed=true", "http.latency@4"], True),
        (["http.status@4", "http.latency@4"], False),
        (["http.latency@4", "http.reset@4,committed=false"], False),
    ],
)
def test_stacked_faults_stay_true_about_the_work(faults, committed):
    (edit,) = api.mutate(RUN, faults).edits
    assert edit.committed is committed and edit.response.delay == 2.5


def test_a_quota_of_tokens_strikes_once_they_are_used():
    assert [edit.exchange for edit in api.mutate(RUN, "model.quota,tokens=200").edits] == [5]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("call.duplicate@model:last", "the model calls no tool there. It applies at: model:1, model:2."),
        ("json.drop@2,path=totl", r"it has \$.total, \$.id"),
        ("http.status@tool:refnd", "Did you mean 'tool:refund'"),
        ("mcp.error", "not a JSON-RPC request.* It applies nowhere"),
        ("model.text", "it needs text="),
    ],
)
def test_a_fault_that_cannot_apply_says_why_and_where_it_could(spec, words):
    with pytest.raises(ReplayError, match=words):
        api.mutate(RUN, spec)
