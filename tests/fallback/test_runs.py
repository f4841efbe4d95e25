"""A real agent process, continued by a scripted model on loopback."""

import itertools
import json
import sys
import threading

import pytest

from replay import api
from replay.demo import script
from replay.errors import ReplayError
from replay.runner.fallback.options import Live
from tests.fallback.conftest import live_turns
from tests.support.builders import model, question, recording, user
from tests.support.upstream import API_KEY, Reply, say

WRONG_TOTAL = "json.set@tool:get_order,path=$.total,value=4900"
OTHER_ITEM = 'json.set@tool:get_order,path=$.item,value="red kettle"'
CHAT = "POST */chat/completions"
ASKER = """
import json, sys, urllib.request
body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hello there"}]}
body.update(json.loads(sys.argv[3]))
request = urllib.request.Request(sys.argv[1] + "/v1/chat/completions", json.dumps(body).encode())
for line in urllib.request.urlopen(request, timeout=float(sys.argv[2])):
    if line.startswith(b"data: {"):
        print(json.loads(line[6:])["choices"][0]["delta"].get("content") or "", end="")
"""
GREETING = recording(model(question(user("Hello there"), model="m"), "Hello."), stdout="Hello.")


def greet(upstream, patience=20, body=None, **options):
    command = [sys.executable, "-c", ASKER, upstream.url, str(patience), json.dumps(body or {})]
    return api.run(GREETING, command, "input.distractor", live=True, **options)


def slowly(seconds):
    return lambda task, results: threading.Event().wait(seconds) or say("Hello again.")


def test_an_undecided_run_is_decided_live_and_then_repeats_offline(desk, cli):
    assert desk.run(WRONG_TOTAL, stand_in=False).verdict == "needs_model"
    live = cli("run", desk.cassette, "--fault", WRONG_TOTAL, *desk.flags, "--json", "--", *desk.command)
    asked = len(desk.asked)
    again = desk.run(WRONG_TOTAL).to_json()

    assert (live.status, live.json()["verdict"], asked) == (1, "harm", 2)
    assert "Live estimate for 1 run" in live.stderr and "Spent live: 2 calls" in live.json()["notes"][-1]
    assert (again["verdict"], len(desk.asked)) == ("harm", 2)
    assert again["effects"] == live.json()["effects"]
    assert again["effects"][0]["body"]["amount"] == 4900
    assert again["outcome"]["stdout"] == live.json()["outcome"]["stdout"]


def test_the_agents_key_is_neither_sent_to_another_host_nor_stored(desk):
    desk.model.script = lambda task, results: say(f"Sorry, I cannot use the key {API_KEY} here.")

    result = desk.run_live(OTHER_ITEM)

    assert not any("authorization" in each.headers for each in desk.model.requests)
    assert [API_KEY[8:] in path.read_text() for path in desk.kept] == [False]
    assert b"REDACTED" in result.outcome.stdout


def test_a_key_from_the_environment_takes_the_agents_place(desk, monkeypatch):
    monkeypatch.setenv("REPLAY_MODEL_API_KEY", "other-key-0123456789")

    result = desk.run_live(OTHER_ITEM, caps={"model": "local", "price": (0, 0)})

    assert result.verdict == "recovered"
    assert {each.headers["authorization"] for each in desk.model.requests} == {"Bearer other-key-0123456789"}
    assert [each["model"] for each in desk.asked] == ["local", "local"]


def test_the_host_is_the_agents_and_not_the_cassettes(plain_upstream):
    plain_upstream.script = slowly(0)
    exchange = GREETING.exchange(1)
    assert exchange.request.address.hostname != "127.0.0.1"

    assert greet(plain_upstream).outcome.stdout == b"Hello again."
    assert len(plain_upstream.requests) == 1


def test_a_weaker_model_answers_every_later_turn_and_the_agent_is_not_told(desk):
    result = desk.run_live("model.degraded@model:2,model=tiny", caps={"model": "other"})

    assert (result.verdict, [each["model"] for each in desk.asked]) == ("recovered", ["tiny", "tiny"])
    assert {step.decoded.model for step in result.alignment.run.model_steps} == {"gpt-4o-mini"}


def test_a_context_fault_holds_for_later_turns_and_other_faults_still_fire(desk):
    result = desk.run_live("context.interrupt@model:1,text=Hurry.", "model.503@model:2")

    assert [each["messages"][1]["content"][-6:] for each in desk.asked] == ["Hurry."] * 3
    assert (result.verdict, len(result.fired), live_turns(result)) == ("recovered", 2, 3)


@pytest.mark.parametrize(
    ("status", "words", "requests"),
    [(429, "slow down", 3), (401, f"bad key {API_KEY}", 1), (400, "API key not valid", 1), (307, "", 1)],
)
def test_a_providers_failure_is_our_trouble(desk, status, words, requests):
    body = json.dumps({"error": {"message": words}}).encode()
    desk.model.routes[CHAT] = lambda request: Reply(body, status, {"Location": f"{desk.model.url}/refunds"})

    with pytest.raises(ReplayError, match=f"answered {status}.*says nothing about the agent") as caught:
        desk.run_live(OTHER_ITEM)

    assert (len(desk.asked), desk.kept) == (requests, [])
    assert API_KEY not in str(caught.value)


def test_a_cut_answer_is_asked_for_again_and_never_reaches_the_agent(desk):
    whole, count = desk.model.routes[CHAT], itertools.count()
    cut = Reply.of_events(['data: {"choices":[{"index":0,"delta":{"content":"I ha"}}]}'])
    desk.model.routes[CHAT] = lambda request: whole(request) if next(count) else cut

    assert (desk.run_live(OTHER_ITEM).verdict, len(desk.asked)) == ("recovered", 3)


def test_a_request_that_the_provider_rejects_stays_undecided(desk):
    desk.model.routes[CHAT] = lambda request: Reply.of_json({"error": {"message": "too long"}}, 400)

    result = desk.run_live(OTHER_ITEM)

    assert result.verdict == "needs_model" and "too long" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("caps", "flag", "requests"),
    [
        ({"max_calls": 1}, "--max-calls 1", 1),
        ({"max_tokens": 4000}, "--max-tokens 4000", 0),
        ({"max_cost": 0.1, "model": "unheard-of"}, "--max-cost 0.1", 0),
    ],
)
def test_a_cap_leaves_the_run_undecided(desk, caps, flag, requests):
    result = desk.run_live(OTHER_ITEM, caps=caps)

    assert (result.verdict, len(desk.asked)) == ("needs_model", requests)
    assert f"The cap {flag} was reached" in " ".join(result.notes)


def test_waiting_for_the_model_is_no_hang(plain_upstream):
    plain_upstream.script = slowly(3)

    result = greet(plain_upstream, timeout=2.5)

    assert result.verdict == "recovered"


def test_a_real_hang_is_still_one(desk):
    assert desk.run_live("http.stall@tool:get_order", timeout=1).verdict == "hang"


def test_an_agent_that_gives_up_on_a_slow_model_gets_another_start(plain_upstream):
    plain_upstream.script = slowly(1.5)

    result = greet(plain_upstream, patience=1)

    assert (result.verdict, len(plain_upstream.requests)) == ("recovered", 1)


def test_a_request_with_a_tool_that_the_provider_runs_is_not_sent(plain_upstream):
    with pytest.raises(ReplayError, match=r"let the provider act for it \(the tool mcp\)"):
        greet(plain_upstream, body={"tools": [{"type": "mcp", "server_url": plain_upstream.url}]})

    assert not plain_upstream.requests


def test_a_baseline_that_does_not_replay_is_not_papered_over(desk):
    desk.command = [*desk.command, "--task", "Please refund order A-1002."]

    assert desk.run_live(OTHER_ITEM).baseline_is_broken
    assert not desk.asked


def test_aligned_plays_the_recording_on_and_says_so(desk):
    result = desk.run(WRONG_TOTAL, aligned=True)

    assert result.verdict == "recovered" and result.summary.startswith("[aligned]")
    assert "code alone" in result.notes[-1]
    assert api.diff(desk.cassette, result.cassette).summary.startswith("[aligned]")


def test_samples_tell_a_fault_from_the_models_own_variation(desk):
    caused = desk.run_live(WRONG_TOTAL, samples=3)
    for path in desk.kept:
        path.unlink()
    turns = itertools.cycle([say("Have a nice day."), None, None])
    desk.model.script = lambda task, results: (
        (len(results) == 1 and next(turns)) or script.refund(task, results)
    )
    ordinary = desk.run_live(OTHER_ITEM, samples=3)
    asked = len(desk.asked)

    assert (caused.verdict, caused.rate.failures, caused.usual.failures, caused.usual.decided) == (
        "harm",
        3,
        0,
        3,
    )
    assert (ordinary.verdict, ordinary.fails) == ("flaky", False)
    figures = ordinary.to_json()["samples"]
    assert figures["verdicts"] == figures["baseline"]["verdicts"] == {"silent": 1, "recovered": 2}
    assert figures["failure_rate"] == pytest.approx({"value": 1 / 3, "low": 0.0615, "high": 0.7923}, abs=1e-4)
    assert desk.run(OTHER_ITEM, samples=3).summary == ordinary.summary
    assert len(desk.asked) == asked


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"live": "yes"}, "True, False or"),
        ({"live": True, "aligned": True}, "cannot go with"),
        ({"samples": 0}, "from 1"),
    ],
)
def test_bad_options_are_refused(desk, options, words):
    with pytest.raises(ReplayError, match=words):
        desk.run(**options)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"max_cost": float("nan")}, "cap on cost"),
        ({"max_calls": -1}, "cap on calls"),
        ({"model_url": "127.0.0.1:8080"}, "must be like"),
        ({"model_url": "http://me:secret@127.0.0.1"}, "no user"),
    ],
)
def test_bad_caps_and_addresses_are_refused(fields, words):
    with pytest.raises(ReplayError, match=words):
        Live(**fields)
