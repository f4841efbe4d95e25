"""The two ways out that an undecided pin names."""

import shutil
import sys
from pathlib import Path

import pytest

import replay
from replay.runner.live.options import Live
from tests.support.library import LIBRARY, ROOT
from tests.support.upstream import say

COMMAND = [sys.executable, "agent.py"]
FAULT = "http.reset@tool:issue_refund,how=head"
PIN = "tests/pins/it.pin.json"
NAIVE = (ROOT / "replay/demo/agent.py").read_text()
PAYMENT = next(line for line in NAIVE.splitlines() if '"/refunds"' in line)


def on_a_failed_payment(reaction):
    once = f"""\
    try:
        return json.load(urlopen(Request(url + "/refunds", json.dumps(arguments).encode(), HEADERS)))
    except OSError:
        {reaction}"""
    Path("agent.py").write_text(NAIVE.replace(PAYMENT, once))


def campaign(**options):
    return replay.run_campaign("refund.cassette", COMMAND, FAULT, budget=1, workers=1, **options)


@pytest.fixture(autouse=True)
def undecided_pin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(LIBRARY["refund"].cassette, "refund.cassette")
    Path("agent.py").write_text(NAIVE)
    replay.pin(campaign().findings[0], name="it")
    on_a_failed_payment("return {'error': 'the shop is away'}")


def test_an_agent_that_gives_up_before_it_asks_the_model_passes():
    with pytest.raises(AssertionError, match="catch the error and exit non-zero"):
        replay.check_pin(PIN, COMMAND)
    on_a_failed_payment("sys.exit(1)")

    assert replay.check_pin(PIN, COMMAND).verdict == "safe_stop"


def test_kept_answers_decide_the_campaign_and_not_the_pin(plain_upstream):
    plain_upstream.script = lambda task, results: say("Sorry, I could not confirm the refund.")
    assert [trial.verdict for trial in campaign().trials] == ["needs_model"]
    campaign(live=Live(model_url=plain_upstream.url))

    # The shop had paid before the connection broke, so the effects are the recorded ones.
    assert [trial.verdict for trial in campaign().trials] == ["recovered"]
    with pytest.raises(AssertionError, match="Delete the pin, run `replay test --live` once"):
        replay.check_pin(PIN, COMMAND)
