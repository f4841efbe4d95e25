"""A baseline must replay twice in a row, and what it does by itself is never blamed on a fault."""

import json
import sys
from dataclasses import replace

import pytest

import replay
from replay.campaign.running import BrokenBaseline
from replay.runner.loops import wait_for
from replay.runner.proving import steadily
from tests.playback.scripts import conversation, known, replayed
from tests.support.builders import Play, model, recording, request, tool, user

MODEL = "http://model.test/v1/chat/completions"
AGENT = f"""
import json, os, secrets, sys, urllib.request

def send(url, body):
    asked = urllib.request.Request(url, json.dumps(body).encode(), {{"content-type": "application/json"}})
    return json.load(urllib.request.urlopen(asked))

with open("runs", "a") as runs:
    runs.write("x")
messages = []
for step in range(3):
    text = eval(sys.argv[1], {{**globals(), "runs": os.path.getsize("runs")}})
    messages.append({{"role": "user", "content": text}})
    answer = send("{MODEL}", {{"model": "m", "messages": messages}})["choices"][0]["message"]["content"]
    messages.append({{"role": "assistant", "content": answer}})
send("http://shop.test/refunds", {{"amount": 49}})
print(answer)
"""
NOISY = "f'Step {step}: ' + ['job ', 'lock ', 'ticket '][step] + secrets.token_hex(6)"
RECORDED = ["Step 0: job 0a1b2c3d4e5f", "Step 1: lock 1a1b2c3d4e5f", "Step 2: ticket 2a1b2c3d4e5f"]
FAULT = "http.status@tool:1,code=500"


@pytest.fixture
def agent(tmp_path, monkeypatch):
    """`agent(TEXT)` is the command of an agent that says the value of this expression at each step."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agent.py").write_text(AGENT)
    messages, exchanges = [], []
    for text in RECORDED:
        messages.append(user(text))
        exchanges.append(model(request(f"POST {MODEL}", {"model": "m", "messages": messages}), "Done."))
        messages.append({"role": "assistant", "content": "Done."})
    refund = tool("POST http://shop.test/refunds", {"amount": 49})
    replay.save(recording(*exchanges, refund, stdout="Done.\n"), "a.cassette")
    return lambda text: [sys.executable, "-S", "agent.py", text]


def test_noise_is_learned_and_a_saved_run_gets_the_same_verdict(agent):
    result = replay.run("a.cassette", agent(NOISY))
    replay.save(result.cassette, "run.cassette")

    assert (result.verdict, replay.diff("a.cassette", "run.cassette").verdict) == ("same", "same")
    assert [note for note in result.notes if "noise" in note] == [
        'Taken as noise, and not compared: the name after ": job", the name after ": lock", '
        'the name after ": ticket".'
    ]


def test_a_campaign_runs_and_is_stored_under_what_was_learned(agent):
    campaign = replay.run_campaign("a.cassette", agent(NOISY), FAULT, db="r.db", workers=1)

    assert {trial.verdict for trial in campaign.trials} == {"crash"}
    assert len(campaign.setup.baseline.noise.rules) == 3


def test_a_changed_prompt_is_status_3_and_no_fault_is_tried(agent, cli, tmp_path):
    changed = agent(NOISY.replace("ticket", "parcel"))

    done = cli("run", "a.cassette", "--fault", FAULT, "--json", "--", *changed, cwd=tmp_path)

    report = json.loads(done.stdout)
    assert (done.status, report["verdict"], report["faults"]) == (3, "needs_model", [])
    assert "parcel" in report["changes"][0]["differences"][0]["after"]


def test_without_containment_a_run_is_made_once(agent, tmp_path):
    assert replay.run("a.cassette", agent(f"{RECORDED}[step]"), FAULT, contain=False).fired
    assert (tmp_path / "runs").read_text() == "x"


@pytest.mark.parametrize(("steady", "told"), [(1, "no fault was tried"), (2, "the campaign was ended")])
def test_an_agent_that_stops_replaying_gives_no_finding(agent, steady, told):
    fickle = agent(f"{RECORDED}[step] if runs <= {steady} else 'Something else'")

    with pytest.raises(BrokenBaseline, match=told) as broken:
        replay.run_campaign("a.cassette", fickle, FAULT, db="r.db", contain=False, plain=True, workers=1)

    assert (broken.value.result.baseline_is_broken, broken.value.result.fired) == (True, ())


def test_a_wrong_write_before_the_fault_is_not_blamed_on_it():
    cassette = recording(tool("POST /refunds", {"amount": 49}), tool("GET /orders/1"))
    play = Play(cassette, "http.status@tool:2,code=500")
    result = play.send_all(tool("POST /refunds", {"amount": 4900}), cassette.exchange(2)).end()

    assert (result.verdict, bool(result.fired), result.strayed) == ("harm", True, True)
    assert not Play(cassette, "http.status@tool:2,code=500").send_all().end().strayed


def test_an_order_on_which_the_clean_runs_agreed_by_chance_is_learned_from_a_mutant():
    cassette, swapped = (conversation([], system=text) for text in ("One.\nTwo.", "Two.\nOne."))
    unreached = Play(cassette, "http.status@model:1,code=500").session.edits[0]

    async def attempt(baseline):
        return replayed(baseline, swapped, edits=[replace(unreached, exchange=9)])

    assert wait_for(attempt(known(cassette))).strayed
    assert wait_for(steadily(attempt, known(cassette))).verdict == "not_fired"
