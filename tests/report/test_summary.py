"""Every report says what a campaign left open."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from replay.campaign.findings.values import Mutant, Trial
from replay.campaign.origins import writes_of
from replay.campaign.results.database import read_results, write_results
from replay.cli.campaigns import conclude_campaigns
from replay.faults.base import Likelihood
from replay.faults.mutation.mutator import Mutator
from replay.judge.verdict import Verdict
from replay.report.campaign import campaigns_json, campaigns_lines
from replay.report.junit import junit_report
from replay.report.markdown import markdown_report
from replay.report.page.render import html_report
from replay.report.review import review_of
from tests.report.campaigns import conversation, paying, store_campaign
from tests.support.builders import Play, call, tool

READING = call("get_order", order_id="A-1"), tool("GET /orders/A-1", result={"total": 49})
MAILING = call("send_mail", to="a"), tool("POST /mail", {"to": "a"})
CASSETTE = conversation([READING], [paying()], [MAILING])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    db = tmp_path_factory.mktemp("summary") / "results.db"
    campaign = store_campaign(db, CASSETTE, ())
    writes = writes_of(Mutator(Play(CASSETTE).baseline.trace), None)
    with write_results(db) as results:
        results.add([replace(campaign, setup=replace(campaign.setup, writes=writes))])
    with read_results(db) as results:
        assert results.latest()[0].setup.writes == writes
        return review_of(results, results.latest()[0])


def having(review, *rows, **more):
    """Each row is a fault, its site, the verdict and its cause."""
    mutants = [Mutant(n, (f"{f}@{at}",), 0, f, at, Likelihood.COMMON) for n, (f, at, *_) in enumerate(rows)]
    trials = [
        Trial(n, Verdict(verdict), cause, cause, "", **more) for n, (*_, verdict, cause) in enumerate(rows)
    ]
    return replace(review, campaign=replace(review.campaign, mutants=tuple(mutants), trials=tuple(trials)))


@pytest.fixture(scope="module")
def mixed(stored):
    return having(
        stored,
        ("http.status", "tool:issue_refund", "recovered", ""),
        ("http.status", "model:1", "crash", "KeyError: 'id'"),
        ("http.reset", "model:1", "crash", "OSError: reset"),
        ("http.reset", "model:4", "crash", "OSError: reset"),
        ("call.drop", "model:3", "needs_model", ""),
        ("model.empty", "model:4", "safe_stop", ""),
    )


def test_every_report_counts_the_runs_lists_crashes_by_cause_and_names_the_spared_write(mixed, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    terminal = "\n".join(line.plain for line in campaigns_lines([mixed.campaign]))
    document = campaigns_json([mixed.campaign])

    for report in (terminal, markdown_report([mixed]), html_report([mixed])):
        assert "2 survived, 3 crashed, 0 failed, 1 undecided" in report
        assert report.index("2 with OSError: reset") < report.index("1 with KeyError")
        assert "1 of 2 put at risk; never put at risk: POST /mail" in report
    assert document["runs"] == {"survived": 2, "crashed": 3, "failed": 0, "tolerated": 0, "undecided": 1}
    assert [each["mutants"] for each in document["crashes"]] == [2, 1]
    assert [each["write"] for each in document["writes_not_at_risk"]] == ["POST /mail"]


def test_junit_passes_a_fault_only_if_none_of_its_runs_crashed_or_stayed_undecided(mixed):
    cases = ElementTree.fromstring(junit_report([mixed])).iter("testcase")
    reasons = {case.get("name"): [each.get("message") for each in case.iter("skipped")] for case in cases}

    assert reasons["model.empty"] == []
    assert "KeyError" in reasons["http.status"][0]
    assert "left the recording" in reasons["call.drop"][0]
    assert reasons["write POST /mail"] == ["no decided run put it at risk"]


@pytest.mark.parametrize(
    ("site", "more", "is_at_risk"),
    [
        ("model:2", {}, True),
        ("model:2", {"harmless": True}, False),
        ("tool:get_order", {}, False),
        ("tool:get_order", {"excused": True}, True),
    ],
)
def test_a_write_is_put_at_risk_by_damage_to_its_answer_or_by_a_wrong_value(stored, site, more, is_at_risk):
    campaign = having(stored, ("any", site, "recovered", ""), **more).campaign

    assert ("POST /refunds" not in [write.name for write in campaign.spared_writes]) == is_at_risk


@pytest.mark.parametrize(
    ("verdicts", "status"),
    [("needs_model crash", 0), ("needs_model unclear recovered", 3), ("not_fired", 3), ("safe_stop", 0)],
)
def test_a_campaign_that_decided_fewer_than_half_is_no_pass(stored, verdicts, status, capsys):
    review = having(stored, *(("any", "model:1", verdict, "") for verdict in verdicts.split()))

    with pytest.raises(SystemExit) as ended:
        conclude_campaigns([review.campaign], as_json=False)

    assert ended.value.code == status
    assert ("mostly undecided" in " ".join(capsys.readouterr().out.split())) == bool(status)
    assert ElementTree.fromstring(junit_report([review])).get("errors") == str(status // 3)
