"""A run's end state is kept whole, and shown as a diff in every report."""

import json
from dataclasses import replace
from functools import partial
from random import Random
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import replay
from replay.campaign.results.database import read_results
from replay.cli.main import cli
from replay.report.result import failure_message
from replay.report.state import BRIEF, StateDiff, state_lines
from replay.store.interchange import export_file, import_file
from replay.traffic.state import How, State, StateChange
from replay.traffic.text import printable
from tests.report.campaigns import HOSTILE, STATE, paid_twice, refund_recording, store_campaign

ODD = f"{HOSTILE}\udcff\r\t\u2028"
ODD_STATE = State((StateChange(ODD, How.EXTRA, None, ODD, 0),), (ODD,), (ODD,), (ODD,))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")


def stored(state):
    cassette, run = refund_recording(), partial(paid_twice, state=state)
    replay.save(cassette, "base")
    replay.save(run(cassette).cassette, "run")
    return run(cassette), store_campaign(".replay/results.db", cassette, (run,), "base").findings[0]


def printed(line):
    return CliRunner().invoke(cli, line.split(), catch_exceptions=False).stdout


def reports(state):
    result, finding = stored(state)
    commands = ("diff base run", "show run", "textconv run", "report", f"report {finding.id}")
    return {
        **{line: printed(line) for line in (*commands, "report --markdown -")},
        "junit": ElementTree.fromstring(printed("report --junit -")).find(".//failure").text,
        "failure": failure_message(result),
    }


def diff_of(expected, got):
    return StateDiff.of(State((StateChange("a", How.WRONG, expected, got),))).unified()[1:]


def test_every_report_shows_the_diff_its_step_and_what_was_left_out():
    for name, text in reports(STATE).items():
        for part in (
            "shop.db:fees",
            "changed wrongly, after model call 2",
            '- {"id": 1, "fee": 25}\n',
            '+ {"id": 1, "fee": 2525}\n',
            "a lost change, which a clean run makes after model call 3",
            "-   $49\n",
            "(absent after this run)",
            "not compared: dump.bin: larger than 64 MiB",
        ):
            assert part in text, (name, part)
        assert ("bookkeeping: agent.log, ~/.cache/shop" in text) == (name != "report")


def test_a_terminal_tells_of_each_place_once():
    _, finding = stored(STATE)

    for line in ("diff base run", "report", f"report {finding.id}"):
        assert printed(line).count("deploy.log") == 1, line
        assert "POST /refunds" in printed(line).partition("  then ")[2], line


def test_json_and_the_api_have_the_state_and_empty_lists_without_one():
    first = {"place": "shop.db:fees", "expected": '{"id": 1, "fee": 25}', "got": '{"id": 1, "fee": 2525}'}
    result, finding = stored(STATE)
    run, show, report = (
        json.loads(printed(f"{each} --json")) for each in ("diff base run", "show run", "report")
    )

    assert result.state == finding.state == STATE.changes
    for document in (run, show, report["findings"][0]):
        assert document["state"][0] == {**first, "how": "wrong", "step": 2, "baseline_step": 2}
        assert (document["state"][2]["got"], document["bookkeeping"]) == (None, list(STATE.bookkeeping))
        assert document["left_out"] == list(STATE.left_out)
    plain = json.loads(printed("diff base base --json"))
    assert plain["state"] == plain["bookkeeping"] == plain["left_out"] == []
    assert "state" not in printed("diff base base")


def test_names_and_contents_stay_text():
    for name, text in reports(ODD_STATE).items():
        assert text == printable(text) and "\\udcff" in text and "before the first model call" in text, name
        assert not any(line.startswith("HARM forged") for line in text.splitlines()), name
    assert "<img" not in printed("report --html -")
    assert json.loads(printed("diff base run --json"))["state"][0]["got"] == ODD


@pytest.mark.parametrize("state", [STATE, ODD_STATE, State(), None])
def test_a_state_outlasts_the_cassette_json_lines_and_the_database(state):
    stored(state)
    export_file("run", "run.jsonl")
    with read_results(".replay/results.db") as results:
        (finding,) = results.latest()[0].findings

    for cassette in (replay.load("run"), import_file("run.jsonl", "again"), finding.run):
        assert cassette.outcome.state == state


def test_a_difference_is_visible_in_white_space_and_far_into_a_line():
    assert diff_of("\ta", "    a ") == ["- \\ta", "+     a\\x20"]
    assert diff_of("a\r", "a") == ["- a\\r", "+ a"]
    before, after = diff_of(*(f"{'x' * 5000}fee={fee};{'y' * 5000}" for fee in (25, 2525)))
    assert "fee=25;" in before and "fee=2525;" in after and len(before) == len(after) == 202


def test_a_huge_state_is_shown_in_brief_with_the_rest_counted():
    change = StateChange("p" * 9000, How.EXTRA, None, "line\n" * 10_000)
    lines = StateDiff.of(State((change,) * 1000, ("b",) * 500, ("c",) * 70), BRIEF).unified()

    assert len(lines) == 24 and max(map(len, lines)) < 250
    assert "  (and 9,996 more lines)" in lines
    assert lines[-3:] == [
        "  and 997 more places; see --json",
        "  not judged, as bookkeeping: b, b, b and 497 more",
        "  not compared: c; c; c and 67 more",
    ]


def test_any_text_keeps_to_the_terminals_width_and_under_its_label():
    rng = Random(0)
    for _ in range(60):
        place, *sides = (
            "".join(rng.choices("a \t\n\r\x1b\udc80\u6f22[", k=rng.randrange(300))) for _ in "123"
        )
        state = replace(STATE, changes=(StateChange(place, rng.choice(list(How)), *sides),))
        for line in state_lines(state):
            assert line.cell_len <= 100 and line.plain.isprintable() and line.plain.startswith("  ")
