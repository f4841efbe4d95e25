"""The two ways out that an undecided pin names, and kept answers in pins, pytest and `serve`."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import replay
from replay.runner.fallback.options import Live
from tests.staging.servers import serve
from tests.support.commands import run
from tests.support.library import LIBRARY, ROOT
from tests.support.upstream import say

COMMAND = [sys.executable, "agent.py"]
FAULT = "http.reset@tool:issue_refund,how=head"
PIN = "tests/pins/it.pin.json"
APOLOGY = "Sorry, I could not confirm the refund."
NAIVE = (ROOT / "replay/demo/agent.py").read_text()
PAYMENT = next(line for line in NAIVE.splitlines() if '"/refunds"' in line)


def on_a_failed_payment(reaction, headers="HEADERS"):
    once = f"""\
    try:
        return json.load(urlopen(Request(url + "/refunds", json.dumps(arguments).encode(), {headers})))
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
    with pytest.raises(AssertionError, match="the verdict is exposed"):
        replay.check_pin(PIN, COMMAND)
    on_a_failed_payment("sys.exit(1)")

    assert replay.check_pin(PIN, COMMAND).verdict == "safe_stop"


@pytest.mark.slow
def test_the_command_in_the_message_decides_the_pin_and_the_same_answer_serves_everywhere(
    cli, plain_upstream
):
    plain_upstream.script = lambda task, results: say(APOLOGY)
    with pytest.raises(AssertionError, match=r"commit tests/pins/it\.continuations") as undecided:
        replay.check_pin(PIN, COMMAND)
    words = shlex.split(str(undecided.value).partition("it.continuations: replay ")[2].splitlines()[0])

    asked = cli(words[0], "--json", "--model-url", plain_upstream.url, *words[1:]).json()

    assert replay.check_pin(PIN, COMMAND).verdict == asked["verdict"] != "needs_model"
    shutil.copytree("tests/pins/it.continuations", "refund.continuations")
    Path("test_it.py").write_text(
        f"import pytest, agent\n@pytest.mark.replay('refund.cassette', faults={FAULT!r})\n"
        f"def test_command(replayer): assert replayer.run({COMMAND!r}).verdict == {asked['verdict']!r}\n"
        f"@pytest.mark.replay('refund.cassette', faults={FAULT!r})\n"
        "def test_function(replayer): replayer.call(agent.work, agent.URL, 'Please refund order A-1001.')\n"
    )
    tested = run(sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "replay", "test_it.py")
    assert "2 passed" in tested.stdout, tested.output
    with serve("refund.cassette", "--fault", FAULT) as served:
        said = [run(*COMMAND, "--url", served.url + path).stdout for path in ("/run/named", "")]
        assert said == [APOLOGY + "\n"] * 2
        assert served.end("named", stdout=said[0])["verdict"] == asked["verdict"]
    assert len(plain_upstream.requests) == 1


def test_a_pin_carries_the_answers_that_its_finding_needs(plain_upstream):
    claim = "I have refunded $490.00 for order A-1001."
    plain_upstream.script = lambda task, results: say(claim)
    live, fault = Live(model_url=plain_upstream.url), "http.status@tool:issue_refund,code=500,committed=false"
    (finding,) = replay.run_campaign("refund.cassette", COMMAND, fault, workers=1, seed=7, live=live).findings
    shutil.rmtree("refund.continuations")

    replay.pin(finding, name="claims")

    (kept,) = Path("tests/pins/claims.continuations").iterdir()
    assert json.loads(kept.read_text())["said"] == claim
    with pytest.raises(AssertionError, match="the verdict is silent"):
        replay.check_pin("tests/pins/claims.pin.json", COMMAND)


def test_a_fix_that_tells_the_model_passes_once_its_retry_is_safe():
    on_a_failed_payment("return {'error': 'the shop is away'}", "{**HEADERS, 'Idempotency-Key': 'A-1001'}")

    result = replay.check_pin(PIN, COMMAND)

    assert (result.verdict, len(result.effects)) == ("recovered", 2)
    assert "tries once more" in result.assumed[0]


def test_an_incident_whose_fix_tells_the_model_passes_with_the_stand_in_or_a_kept_answer(plain_upstream):
    plain_upstream.script = lambda task, results: say(APOLOGY)
    replay.pin_incident("refund.cassette", COMMAND, [], name="unpaid")
    Path("agent.py").write_text(NAIVE.replace(PAYMENT, "    return {'error': 'refunds are not allowed'}"))
    assert replay.check_pin("tests/pins/unpaid.pin.json", COMMAND).assumed

    replay.run("tests/pins/unpaid.cassette", COMMAND, live=Live(model_url=plain_upstream.url))

    kept = replay.check_pin("tests/pins/unpaid.pin.json", COMMAND)
    assert (kept.effects, kept.assumed) == ((), ())
