"""What tells findings apart, and what repeats them, in every kind of report."""

import re
from dataclasses import replace
from random import Random

import pytest

from replay.campaign.findings.shifts import Shift
from replay.judge.verdict import Verdict
from replay.report.campaign import campaigns_json, campaigns_lines
from replay.report.campaign_shifts import shifts_json
from replay.report.edit_meaning import ShownEdit
from replay.report.headlines import headlines
from replay.report.junit import junit_report
from replay.report.markdown import markdown_report
from replay.report.page.render import html_report
from replay.report.repeat import repeat_command
from replay.report.review import stories_of
from tests.report.campaigns import refund_recording
from tests.support.builders import Play


def twins(review, *faults):
    first = review.campaign.findings[0]
    made = (replace(first, id=f"f-{n}", causes=(f"f-{n}",), faults=(each,)) for n, each in enumerate(faults))
    return [replace(each, summary="paid twice") for each in made]


def test_a_headline_gains_the_least_that_tells_it_apart(review):
    alike = twins(review, "a.b@1", "c.d@1", "c.d@2", "e.f@1", "e.f@1")
    other = replace(alike[0], id="f-other", summary="hung")

    assert list(headlines([*alike, other]).values()) == [
        "paid twice (a.b)",
        "paid twice (c.d@1)",
        "paid twice (c.d@2)",
        "paid twice (f-3)",
        "paid twice (f-4)",
        "hung",
    ]


def test_no_two_headlines_are_equal_even_once_they_are_cut(review):
    rng = Random(0)
    for _ in range(100):
        specs = [rng.choice(["a.b", "a.b@1", "c.d", "a.b,text=" + "x" * 200 + str(n)]) for n in range(6)]
        summaries = ["paid", "paid ", "paid (a.b)", "y" * 400, "y" * 401]
        findings = [replace(each, summary=rng.choice(summaries)) for each in twins(review, *specs)]
        assert len({text[:297] for text in headlines(findings).values()}) == 6


def test_every_report_uses_those_headlines_and_the_same_ids(review):
    campaign = replace(review.campaign, findings=tuple(twins(review, "a.b@1", "c.d@1")))
    both = [replace(review, campaign=campaign, stories=stories_of(campaign))]
    terminal = "\n".join(line.plain for line in campaigns_lines([campaign]))
    rows = campaigns_json([campaign])["findings"]

    assert [(each["id"], each["summary"]) for each in rows] == [
        ("f-0", "paid twice (a.b)"),
        ("f-1", "paid twice (c.d)"),
    ]
    for shown in (terminal, html_report(both), markdown_report(both), junit_report(both)):
        assert re.findall(r"paid twice \((.*?)\)", shown) == ["a.b", "c.d"]


def test_a_fixed_finding_and_a_new_one_differ_too(review):
    before, after = (replace(review.campaign, findings=(each,)) for each in twins(review, "a.b", "c.d"))
    document = shifts_json([Shift(before, after)])

    assert [document[key][0]["summary"] for key in ("fixed", "new")] == [
        "paid twice (a.b)",
        "paid twice (c.d)",
    ]


@pytest.mark.parametrize(
    ("fail_on", "shown"),
    [(None, []), (frozenset(), ["none"]), (frozenset({Verdict.HANG, Verdict.CRASH}), ["crash,hang"])],
)
def test_the_repeat_command_fails_on_what_the_campaign_did(review, fail_on, shown):
    command = repeat_command(replace(review.campaign.setup, fail_on=fail_on), review.campaign.findings[0])

    assert re.findall(r"--fail-on (\S+)", command.partition(" -- ")[0]) == shown


@pytest.mark.parametrize(
    ("fault", "meaning"),
    [
        ("stream.duplicate@model:2,part=arguments", {"calls"}),
        ("stream.truncate@model:3,part=text", {"status", "says", "stop"}),
        ("json.set@2,path=$.ok,value=7", {"gets"}),
        ("stream.rechunk@model:1", set()),
    ],
)
def test_an_edit_is_told_by_what_it_changes_in_meaning(fault, meaning):
    play = Play(refund_recording(), fault)
    shown = ShownEdit.of(play.baseline.trace, play.session.edits[0])

    assert {field.label for field in shown.meaning} == meaning
    assert shown.events
