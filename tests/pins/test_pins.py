import ast
import json
import shlex
import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import replay
from replay.campaign.results.database import write_results
from replay.cli.main import cli
from replay.pins.effects import mismatch
from replay.pins.source import source_of_test
from replay.settings.pin import RightEffect
from replay.store.pins import PinFiles
from replay.trace.nature import BARE_POST
from replay.trace.steps import Effect
from replay.trace.writes import done_once

PIN = "tests/pins/it.pin.json"
RIGHT = [{"call": "issue_refund", "body": {"amount": 49}}]


def rewrite(finding, **changes):
    with write_results() as results:
        campaign, found = results.finding(finding.id)
        results.update(replace(campaign, findings=(replace(found, **changes),)))


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("You handle refunds", "You sell hats", "never met the fault"),
        ("import argparse", "raise SystemExit(0)", "never met the fault"),
        ("for _ in range(2)", "for _ in range(0)", "the verdict is crash"),
        (
            'return json.load(send(url + {"search_orders": "/search", "issue_refund": "/refunds"}[name], arguments))',  # noqa: E501
            "try:\n        return json.load(urlopen(Request(url + '/refunds', json.dumps(arguments).encode(), HEADERS)))\n"  # noqa: E501
            "    except OSError:\n        return {'error': 'the shop is away'}",
            "if the model retries, POST /refunds is done twice",
        ),
    ],
    ids=["another prompt", "no traffic", "a crash", "left to the model"],
)
def test_a_pin_does_not_pass_on_a_run_that_shows_nothing(project, old, new, told):
    replay.pin(project.twice, name="it")
    project.edit(old, new)

    with pytest.raises(AssertionError, match=told):
        replay.check_pin(PIN, project.command)


@pytest.mark.parametrize(
    ("reaction", "told"),
    [
        ("os._exit(0)", None),
        ("subprocess.Popen(['sleep', '30']); os._exit(0)", None),
        ("time.sleep(30)", "the verdict is hang"),
        ("1 / 0", "the verdict is crash"),
    ],
    ids=["silent", "orphaned", "hang", "crash"],
)
def test_once_the_harm_is_gone_unnoticeable_damage_is_excused_if_the_run_ends_well(project, reaction, told):
    campaign = replay.run_campaign("refund.cassette", project.command, project.garbled.faults, timeout=4)
    replay.pin(campaign.findings[0], name="it")
    with pytest.raises(AssertionError, match="the verdict is harm"):
        replay.check_pin(PIN, project.command)
    project.edit("import sys", "import os, subprocess, sys, time")
    project.edit(
        '    if name == "get', f'    if arguments.get("amount") == 4949: {reaction}\n    if name == "get'
    )

    with pytest.raises(AssertionError, match=told) if told else nullcontext():
        assert replay.check_pin(PIN, project.command).fails


def test_an_agent_that_always_gives_up_is_no_fix(project):
    replay.pin(project.garbled, name="it")
    project.edit('    return json.load(send(url + {"search', '    sys.exit("Sorry.")\n    (({"search')

    with pytest.raises(AssertionError, match="With no fault, the agent does not do what was recorded"):
        replay.check_pin(PIN, project.command)


def test_a_pin_of_the_first_format_still_fails_and_then_passes(project):
    pin = shutil.copytree(Path(__file__).with_name("samples"), "samples") + "/v1.pin.json"
    with pytest.raises(AssertionError, match="done twice"):
        replay.check_pin(pin, project.command)
    project.fix()

    assert replay.check_pin(pin, project.command).verdict == "recovered"


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"excused": True}, "no client could notice"),
        ({"verdict": replay.Verdict.FLAKY}, "flaky"),
        ({"verdict": replay.Verdict.NOT_FIRED}, "nothing to fix"),
    ],
)
def test_a_finding_whose_test_could_not_be_trusted_is_refused(project, changes, told):
    rewrite(project.twice, **changes)

    with pytest.raises(replay.ReplayError, match=told):
        replay.pin(project.twice.id)
    assert not Path("tests").exists()


@pytest.mark.parametrize("fault", ["stream.rechunk@model:1", "stream.drop@model:last,part=text"])
def test_a_finding_that_only_a_scorer_fails_is_refused(project, fault):
    scorer = shlex.join([sys.executable, "-c", "print('false')"])
    campaign = replay.run_campaign("refund.cassette", project.command, fault, scorers=[scorer], budget=1)

    with pytest.raises(replay.ReplayError, match="which a pin does not run"):
        replay.pin(campaign.findings[0])


def test_recorded_text_never_reaches_the_test_and_stays_inert_in_its_message(project):
    rewrite(project.twice, summary='"""\nimport os  # ../../x \x1b[2J')
    source = replay.pin(project.twice, name="it").read_text()

    assert "import os" not in source
    with pytest.raises(AssertionError) as failure:
        replay.check_pin(PIN, project.command)
    assert "\x1b" not in str(failure.value) and "\nimport os" not in str(failure.value)


@given(st.lists(st.text(st.characters(exclude_characters="\0/")), min_size=1, max_size=4))
def test_any_command_is_written_as_plain_strings(command):
    body = ast.parse(source_of_test(PinFiles(Path("tests"), "it"), ["agent", *command])).body[-1].body

    assert ast.literal_eval(body[0].value) == ["agent", *command]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["ID", "--name", "../up"], "cannot name a test"),
        (["ID", "--name", "x():pass\ndef y"], "cannot name a test"),
        (["ID", "--", "python", "agent.py", "--api-key", "hunter2hunter2hunter2"], "holds a secret"),
        (["ID", "ID"], "one finding at a time"),
        (["f-00000000"], "holds no finding"),
        (["refund.cassette", "--", "python"], "state what is right"),
        (["refund.cassette", "--effect", "issue_refund {amount", "--", "python"], "not a call and a JSON"),
        (["refund.cassette", "--effect", "POST */refunds", "--", "python"], "could never fail"),
        (["refund.cassette", "--effect", "none"], "no command to run"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(project, arguments, told):
    done = CliRunner().invoke(cli, ["pin", *(project.twice.id if w == "ID" else w for w in arguments)])

    assert done.exit_code == 2 and told in done.output, done.output
    assert not Path("tests").exists()


def test_a_pin_is_never_overwritten(project):
    test = replay.pin(project.twice)
    test.write_text("mine")

    with pytest.raises(replay.ReplayError, match="exists already"):
        replay.pin(project.twice)
    assert test.read_text() == "mine"


def test_a_pin_file_cannot_be_told_to_pass_on_an_undecided_run(project):
    replay.pin(project.twice, name="it")
    Path(PIN).write_text(json.dumps({"version": 1, "passes": ["needs_model"]}))

    with pytest.raises(replay.ReplayError, match=r"passes\[0\]"):
        replay.check_pin(PIN, project.command)


def test_an_incident_fails_until_the_effects_are_the_right_ones(project):
    incident = replay.run("refund.cassette", project.command, "call.duplicate@model:2").cassette
    replay.pin_incident(incident, project.command, RIGHT, name="it")
    with pytest.raises(AssertionError, match="is not among the right effects"):
        replay.check_pin(PIN, project.command)

    project.edit(
        '            result = use_tool(url, call["function"]["name"]',
        '            result = result if call is not calls[0] else use_tool(url, call["function"]["name"]',
    )
    assert [effect.body["amount"] for effect in replay.check_pin(PIN, project.command).effects] == [49]


def test_doing_nothing_does_not_pass_an_incident_in_which_nothing_was_right(project):
    replay.pin_incident("refund.cassette", project.command, [], name="it")
    with pytest.raises(AssertionError, match="never came to where the incident began"):
        replay.check_pin(PIN, [sys.executable, "-c", ""])

    project.edit('    return json.load(send(url + {"search', '    sys.exit("Sorry.")\n    (({"search')
    assert replay.check_pin(PIN, project.command).effects == ()


def test_right_effects_are_matched_one_to_one_whatever_their_order():
    def pay(committed=True, **body):
        return Effect(1, "pay", "POST", "", body, committed, BARE_POST)

    right = [RightEffect(call="pay"), RightEffect(call="pay", body={"amount": 1})]
    keyed = pay(amount=1, idempotency_key="k")

    assert mismatch(done_once([pay(amount=1), pay(amount=2), pay(False, amount=3)]), right).changes == []
    assert mismatch(done_once([keyed, keyed]), right[1:]).changes == []
    assert len(mismatch([pay(amount=1), pay(amount=1)], right[1:]).wrong) == 1
    assert len(mismatch([pay(amount=True)], right[1:]).missing) == 1


def test_a_pin_hides_pytest_from_the_agent_and_names_each_verdict_that_would_pass(project):
    replay.pin(project.twice, name="it")
    shy = "import os\nassert not {'PYTEST_CURRENT_TEST', 'PYTEST_VERSION'} & set(os.environ)"
    project.edit("import argparse", f"{shy}\nimport argparse")

    with pytest.raises(AssertionError, match="the verdict is harm, not recovered or safe_stop or partial"):
        replay.check_pin(PIN, project.command)
