import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

import replay
from replay.campaign.accepted import Accepted, today
from replay.campaign.results.database import read_results
from replay.cli.main import cli

FILE = Path("replay-accepted.yaml")


def invoke(*arguments):
    return CliRunner().invoke(cli, arguments)


def failing(change=lambda campaign: campaign):
    with read_results() as results:
        campaign = Accepted.load().applied(change(results.latest()[0]))
    return {finding.id for finding in campaign.findings if finding.fails}


def test_a_campaign_passes_on_an_accepted_finding_and_says_so(project):
    assert invoke("accept", project.twice.id, "--reason", "No keys: #1 'soon'").exit_code == 0
    narrowed = ["--fault", project.twice.faults[0], "--workers", "1"]

    done = invoke("test", "refund.cassette", *narrowed, "--", *project.command)

    assert done.exit_code == 0 and f"{project.twice.id} is accepted until" in done.output, done.output
    assert Accepted.load().entries[0].reason == "No keys: #1 'soon'"


def test_a_report_shows_an_acceptance_at_once(project):
    invoke("accept", project.twice.id, "--reason", "known", "--accepted", "other.yaml")

    def fails(*options):
        return {
            each["id"]: each["fails"] for each in json.loads(invoke("report", *options).stdout)["findings"]
        }

    assert fails("--json") == {project.twice.id: True, project.garbled.id: True}
    assert fails("--json", "--accepted", "other.yaml") == {project.twice.id: False, project.garbled.id: True}
    Path("other.yaml").rename(FILE)
    assert not json.loads(invoke("report", project.twice.id, "--json").stdout)["fails"]
    assert f"{project.twice.id} is accepted until" in invoke("report").stdout


@pytest.mark.parametrize("edit", [lambda text: "accepted: []", lambda text: text.replace("2999", "2020")])
def test_a_report_takes_back_an_acceptance_that_was_removed_or_has_run_out(project, edit):
    invoke("accept", project.twice.id, "--reason", "known", "--expires", "2999-01-01")
    stored = replay.run_campaign("refund.cassette", project.command, project.twice.faults, workers=1)
    before = json.loads(invoke("report", "--json").stdout)
    FILE.write_text(edit(FILE.read_text()))

    after = json.loads(invoke("report", "--json").stdout)

    assert not stored.fails and before["notes"] == list(stored.notes)
    assert [each["fails"] for each in (*before["findings"], *after["findings"])] == [False, True]
    assert not any("is accepted until" in note for note in after["notes"])


def test_a_renewed_acceptance_replaces_the_note_that_it_had_expired(project):
    FILE.write_text(f"accepted:\n- {{finding: {project.twice.id}, reason: old, expires: 2020-01-01}}")
    with read_results() as results:
        expired = Accepted.load().applied(results.latest()[0])
    invoke("accept", project.twice.id, "--reason", "new", "--expires", "2999-01-01")

    notes = [note for note in Accepted.load().applied(expired).notes if project.twice.id in note]

    assert notes == [f"{project.twice.id} is accepted until 2999-01-01: new"]


@pytest.mark.parametrize(("days", "holds"), [(0, True), (-1, False)])
def test_an_acceptance_lasts_to_the_end_of_its_day_and_covers_no_other_finding(project, days, holds):
    FILE.write_text(
        f"accepted:\n- {{finding: {project.twice.id}, reason: x, expires: {today() + timedelta(days)}}}"
    )

    assert failing() == {project.garbled.id} | (set() if holds else {project.twice.id})


def test_an_acceptance_hides_nothing_in_another_cassette_or_folded_into_its_finding(project):
    invoke("accept", project.twice.id, "--reason", "known")
    folded = replace(project.twice, causes=(project.twice.id, "f-00000000"))

    assert project.twice.id not in failing()
    assert project.twice.id in failing(
        lambda c: replace(c, setup=replace(c.setup, cassette="other.cassette"))
    )
    assert project.twice.id in failing(lambda c: replace(c, findings=(folded,)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "entries",
    [
        "",
        "accepted: []",
        "accepted:\r\n",
        "Accepted:\r\n- finding: F-0000000A\r\n  reason: a\r\n  expires: 2020-01-01",
    ],
)
def test_accepting_keeps_what_the_file_held(project, entries, encoding):
    FILE.write_bytes(f"# Ask first.\r\n{entries}".encode(encoding))
    before = Accepted.load().entries

    assert invoke("accept", project.twice.id, "--reason", "größer").exit_code == 0

    assert FILE.read_bytes().startswith(b"# Ask first.\r\n")
    assert Accepted.load().entries[:-1] == before and Accepted.load().entries[-1].reason == "größer"


@pytest.mark.parametrize(
    ("entry", "told"),
    [
        ("finding: f-0000000a, expires: 2030-01-01", "reason: this key is required"),
        ("finding: f-0000000a, reason: a", "expires: this key is required"),
        ("finding: f-0000000a, reason: a, expires: 01/02/2030", "is no date"),
        ("finding: '*', reason: a, expires: 2030-01-01", "is no finding's id"),
    ],
)
def test_an_entry_needs_an_id_a_reason_and_a_clear_date(tmp_path, entry, told):
    (tmp_path / FILE).write_text(f"accepted:\n- {{{entry}}}")

    with pytest.raises(replay.ReplayError, match=f"line 2.*{told}"):
        Accepted.load(tmp_path / FILE)


@pytest.mark.parametrize("options", [["--reason", " "], ["--reason", "a", "--expires", "2020-01-01"]])
def test_accepting_needs_a_reason_and_a_day_to_come(project, options):
    assert (invoke("accept", project.twice.id, *options).exit_code, FILE.exists()) == (2, False)
