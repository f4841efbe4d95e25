"""JUnit, Markdown, coverage, and the command that writes them."""

import json
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from replay.campaign.findings.values import Status
from replay.campaign.plan import planned
from replay.campaign.results.database import read_results
from replay.cli.commands.report import command
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.judge.verdict import Verdict
from replay.report.coverage import State, coverage_of, percent_text
from replay.report.coverage_lines import coverage_summary
from replay.report.junit import junit_report
from replay.report.markdown import markdown_report
from replay.report.page.render import html_report
from replay.report.review import review_of
from tests.report.campaigns import cut_short, paid_twice, refund_recording, store_campaign


def test_junit_fails_a_case_for_each_finding_and_never_passes_an_undecided_fault(review):
    root = ElementTree.fromstring(junit_report([review]))
    cases = {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")}

    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "3", "0", "1"]
    assert all(cases[f"{each.id} {each.verdict}"] == ["failure"] for each in review.campaign.findings)
    assert (cases["stream.rechunk"], cases["json.drop"]) == (["system-out"], ["skipped", "system-out"])


def test_an_unfinished_campaign_is_no_pass_in_any_file(review):
    unfinished = replace(
        review, campaign=replace(review.campaign, status=Status.UNFINISHED, findings=()), stories=()
    )

    assert ElementTree.fromstring(junit_report([unfinished])).get("errors") == "1"
    assert "unfinished" in markdown_report([unfinished]).splitlines()[0]


def test_hostile_text_stays_text_in_junit(hostile):
    root = ElementTree.fromstring(junit_report([hostile]).encode())

    assert "</script><img" in root[0].get("name")
    assert root.find(".//img") is None


def test_hostile_text_is_only_ever_code_in_markdown(hostile):
    report = markdown_report([hostile])
    blocks = MarkdownIt("commonmark").enable("table").parse(report)
    tokens = [token for block in blocks for token in block.children or [block]]
    live = [token for token in tokens if token.type not in ("code_inline", "fence")]

    assert "@octocat" in report
    assert not any(mark in token.content for token in live for mark in ("@", "#1", "http:", "<img", "forged"))
    assert {token.type for token in live} & {"link_open", "image", "html_inline"} == set()
    assert sum(token.content.count("</details>") for token in live) == 2


def test_markdown_fits_a_comment_and_says_what_it_left_out(hostile):
    report = markdown_report([replace(hostile, stories=hostile.stories * 1000)] * 2)

    assert len(report.encode()) <= 65_536
    assert "more failing findings." in report
    assert report.count("<details><summary>") == report.count("\n</details>\n") > 0


def test_coverage_tells_decided_from_undecided_and_untried(review):
    cells = review.coverage.cells

    assert (
        cells["call.duplicate", "model call 2"].verdict,
        cells["call.duplicate", "model call 2"].fails,
    ) == ("harm", True)
    assert cells["json.drop", "tool get_order"].state is State.NEEDS_MODEL
    assert cells["call.duplicate", "model call 1"].state is State.UNTRIED
    assert ("call.duplicate", "tool get_order") not in cells
    assert review.coverage.states[State.DECIDED] == 4
    assert review.coverage.uncalled == ("search_orders",)


def test_a_whole_campaign_is_fully_covered_only_if_its_runs_were_decided(review):
    trace, trial = review.stories[0].baseline.trace, review.campaign.trials[0]
    plan = tuple(planned(Mutator(trace), (), 0))

    def percent(verdict):
        trials = tuple(replace(trial, mutant=mutant.number, verdict=verdict) for mutant in plan)
        return coverage_of(replace(review.campaign, mutants=plan, trials=trials), trace, plan).percent

    assert [*map(percent, (Verdict.RECOVERED, Verdict.NEEDS_MODEL, Verdict.NOT_FIRED))] == [100, 0, 0]


def test_a_percentage_is_never_rounded_up():
    assert [percent_text(each) for each in (99.99, 100, 100 * 29 / 100)] == ["99.9%", "100%", "29%"]


def test_the_trend_calls_a_finding_fixed_only_under_the_same_mutants(tmp_path):
    db, cassette = tmp_path / "results.db", refund_recording()
    store_campaign(db, cassette)
    store_campaign(db, cassette, name="other.cassette")
    store_campaign(db, refund_recording(amount=5), (), plan="narrower")
    store_campaign(db, cassette, (cut_short,))
    last = store_campaign(db, cassette, (paid_twice,))

    with read_results(db) as results:
        trend = review_of(results, last).trend

    assert [(point.id, point.failing, point.new, point.fixed) for point in trend] == [
        (1, 2, None, None),
        (3, 0, None, None),
        (4, 1, 0, 1),
        (5, 1, 1, 1),
    ]
    assert trend[1].percent is None
    assert trend[0].percent == 2 * trend[2].percent > 0


def test_the_trend_line_holds_only_campaigns_that_finished_the_same_mutants(tmp_path):
    db, cassette = tmp_path / "results.db", refund_recording()

    def trends(runs, **more):
        campaign = store_campaign(db, cassette, runs, **more)
        with read_results(db) as results:
            review = review_of(results, campaign)
        views = markdown_report([review]), "\n".join(line.plain for line in coverage_summary(review))
        lines = [found for view in views for found in re.findall(r"(?i)trend:? +(.*)", view)]
        return lines, html_report([review]).count("not comparable")

    assert trends((paid_twice, cut_short)) == ([], 0)
    assert trends((), plan="narrower") == ([], 1)
    assert trends((), status=Status.UNFINISHED) == ([], 3)
    assert trends((paid_twice,)) == (["failing findings 2 -> 1; 0 new, 1 fixed"] * 2, 2)


def test_the_command_writes_every_file_and_gates_on_coverage(report, tmp_path):
    outputs = ["--html", tmp_path / "r.html", "--junit", tmp_path / "r.xml", "--markdown", "-"]

    low, enough = (
        report(*outputs, "--min-coverage", "50%"),
        report("--json", "--min-coverage", 1),
    )

    assert (low.exit_code, enough.exit_code) == (1, 0)
    assert "below the minimum of 50%" in low.stderr
    assert low.stdout.startswith("## Replay: 3 failing findings")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.html", "r.xml"]
    assert json.loads(enough.stdout)["coverage"][0]["places"]["tool get_order"]["needs_model"] == [
        "json.drop"
    ]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--db", "none.db"], "Run `replay test` first"),
        (["--html", ".replay/results.db"], "would be overwritten"),
        (["--html", "r", "--junit", "./r"], "the same place"),
        (["--json", "--markdown", "-"], "stdout"),
        (["--campaign", "9"], "no campaign 9"),
        (["f-00000000"], "no finding"),
        (["f-00000000", "--html", "r"], "whole campaign"),
        (["--min-coverage", "0.8"], "Write 80 or 0.8%"),
        (["--min-coverage", "nan"], "not a percentage"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(project, tmp_path, monkeypatch, arguments, problem):
    shutil.copytree(project / ".replay", tmp_path / ".replay")
    monkeypatch.chdir(tmp_path)

    done = CliRunner().invoke(command, arguments)

    assert isinstance(done.exception, ReplayError) or done.exit_code == 2
    assert problem in f"{done.exception} {done.output}"
    assert [path.name for path in tmp_path.iterdir()] == [".replay"]
