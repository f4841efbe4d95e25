"""Campaigns and sweeps against a scripted model on loopback."""

import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from replay import api
from replay.campaign.paraphrases import paraphrases
from replay.cli.main import main
from replay.demo import script
from replay.runner.fallback.account import Account, CapReached, opened_account
from replay.runner.fallback.options import Live, ModelFallback
from replay.runner.loops import wait_for
from replay.runner.replaying import Agent
from tests.support.commands import Result
from tests.support.upstream import Reply, say

FAULTS = [
    "json.set@tool:get_order,path=$.total,value=4900",
    "json.drop@tool:get_order,path=$.total",
    "json.drop@tool:get_order,path=$.item",
]
CHAT = "POST */chat/completions"


@pytest.fixture
def replay(desk, monkeypatch, capfd):
    """The command in this process, which spares each call the loading of Replay."""
    monkeypatch.chdir(desk.cassette.parent)

    def run(command, *flags, faults=FAULTS):
        named = [word for fault in faults for word in ("--fault", fault)]
        return typed(command, desk.cassette, *named, *flags, "--json", "--", *desk.command)

    def typed(*words):
        monkeypatch.setattr(sys, "argv", ["replay", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Result(ending.value.code, *capfd.readouterr())

    run.typed = typed
    return run


@pytest.mark.slow
def test_a_campaign_outlasts_an_outage_and_a_cap_and_then_repeats_offline(desk, replay):
    answer = desk.model.routes[CHAT]
    desk.model.routes[CHAT] = lambda request: Reply.of_json({"error": {"message": "who?"}}, 401)
    broken = replay("test", *desk.flags, "--workers", "1", "--plain")
    assert (broken.status, broken.stdout) == (2, "")
    assert "answered 401" in broken.stderr and "--resume" in broken.stderr

    desk.model.routes[CHAT], desk.model.requests[:] = answer, []
    capped = replay("test", *desk.flags, "--workers", "2", "--max-calls", "2", "--resume", "--plain")
    assert capped.status in (0, 1) and len(desk.asked) == 2
    assert capped.json()["mutants"] == 3 and capped.json()["verdicts"]["needs_model"] >= 1
    assert "The cap --max-calls 2 was reached" in " ".join(capped.json()["notes"])
    assert "Live estimate for 3 runs" in capped.stderr

    live = replay("test", *desk.flags, "--workers", "1").json()
    assert live["verdicts"] == {"harm": 1, "safe_stop": 1, "recovered": 1}
    assert len(desk.asked) == len(desk.kept) == 5, "nothing is paid for twice"

    again = replay("test", "--workers", "1", "--plain").json()
    assert (again["verdicts"], len(desk.asked)) == (live["verdicts"], 5)
    assert [each["id"] for each in again["findings"]] == [each["id"] for each in live["findings"]]


def test_a_sweep_of_variants_finds_the_kind_that_breaks_and_its_worst_run(desk, replay):
    desk.model.script = lambda task, results: (
        script.refund(task, results) if "refund" in task else say("Have a nice day.")
    )
    file = desk.cassette.with_name("paraphrases.txt")
    file.write_text("Money back for A-1001.\r\n\r\nA-1001 was broken.\r\n", "utf-8-sig")
    flags = ["--paraphrases", file, "--repeats", "2", "--workers", "1", "--plain"]

    done = replay("sweep", *flags, *desk.flags, faults=["model.503@model:1"])

    (found,) = done.json()["variations"]
    assert (done.status, found["baseline"]["verdicts"]) == (1, {"recovered": 2})
    assert [(c["fault"], c["verdicts"], c["fails"]) for c in found["cells"]] == [
        (None, {"silent": 2}, True),
        ("model.503@model:1", {"silent": 2}, True),
    ]
    asked = len(desk.asked)
    repeated = replay.typed(*shlex.split(found["tail"][0]["repeat"])[1:])
    assert (repeated.status, repeated.stdout.split()[0], len(desk.asked)) == (1, "SILENT", asked)


def test_a_models_paraphrases_are_kept_unless_they_change_the_task(desk):
    texts = iter(["Kindly refund A-1001.", "Refund A-1002.", "Kindly refund A-1001.", "A-1001?", "Refund."])
    desk.model.script = lambda task, results: say(next(texts))
    baseline, _ = api.prepare(desk.cassette, (), 0, None)
    offline = ModelFallback(str(desk.cassette.with_name("kept")))

    with opened_account(replace(offline, real_model=Live(model_url=desk.model.url))) as live:
        written, again = [
            wait_for(paraphrases("c", baseline, Agent((), fallback=each))) for each in (live, offline)
        ]

    assert written == again == ["Kindly refund A-1001.", "A-1001?"]
    assert len(desk.asked) == 5


def test_calls_in_flight_together_cannot_pass_a_cap(tmp_path):
    account = Account(str(tmp_path / "account"), Live(max_tokens=1000))

    with ThreadPoolExecutor(8) as pool:
        calls = list(filter(None, pool.map(lambda n: account.reserve(f"q{n}", 300, 0), range(16))))
    assert len(calls) == 3

    for call in calls:
        account.settle(call, 100, 0)
    last = account.reserve("same", 300, 0)
    assert account.reserve("same", 1, 0) is None, "one question is not asked twice at once"
    account.settle(last, 600, 0)
    with pytest.raises(CapReached, match="--max-tokens 1000"):
        account.reserve("more", 101, 0)
