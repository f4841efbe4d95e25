import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from replay import ReplayError, Verdict
from replay.campaign.accepted import Accepted
from replay.campaign.results.database import read_results, write_results
from replay.cassette.redact.command import redacted_command
from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.report.repeat import repeat_command
from tests.support.agents import ROOT
from tests.support.upstream import API_KEY


@pytest.fixture
def sample(tmp_path):
    return Path(shutil.copy(Path(__file__).with_name("samples") / "v1.db", tmp_path))


def altered(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)
    return path


def test_a_version_1_database_holds_all_that_is_needed_to_judge_a_finding_again(sample):
    with read_results(sample) as results:
        (latest,) = results.latest()
        campaign, finding = results.finding(latest.findings[0].id.upper())

    assert campaign == latest and campaign.fails and campaign.duration > 0
    assert len(campaign.mutants) == len(campaign.trials) == 6
    assert (
        judge(Baseline(campaign.setup.baseline, campaign.setup.settings), finding.run).verdict is Verdict.HARM
    )
    assert finding.run.edits[0].specs == finding.faults
    assert repeat_command(campaign.setup, finding).startswith("replay run refund.cassette --fault ")


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_an_acceptance_that_version_1_stored_is_shown_and_can_be_withdrawn(sample, is_upgraded):
    with read_results(sample) as results:
        (plain,) = results.latest()
    name = plain.findings[0].id
    note = f"{name} is accepted until 2999-01-01: known"
    altered(sample, f"UPDATE campaigns SET notes = json_insert(notes, '$[#]', '{note}')")
    altered(sample, f"UPDATE findings SET fails = 0 WHERE id = '{name}'")

    with (write_results if is_upgraded else read_results)(sample) as results:
        if is_upgraded:
            results.add(results.latest())
        stored = [results.campaign(each.id) for each in results.history()]

    assert [(each.accepted, each.notes[-1]) for each in stored] == [(((name, note),), note)] * (
        1 + is_upgraded
    )
    assert Accepted(Path()).applied(stored[0]) == plain


def test_a_version_2_database_keeps_its_acceptance(tmp_path):
    with read_results(shutil.copy(Path(__file__).with_name("samples") / "v2.db", tmp_path)) as results:
        (campaign,) = results.latest()

    first = campaign.findings[0]
    assert campaign.accepted == ((first.id, f"{first.id} is accepted until 2999-01-01: Known."),)
    assert not first.fails and Accepted(Path()).applied(campaign).findings[0].fails


def test_a_database_holds_many_campaigns_and_the_latest_is_the_last_command(sample):
    with write_results(sample) as results:
        (first,) = results.latest()
        added = results.add([first, first])

        assert results.latest() == tuple(added)
        assert [(each.id, each.batch) for each in results.history()] == [(1, 1), (2, 2), (3, 2)]
        assert results.campaign(1) == first


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 4", "version 4 of the results format"),
        ("PRAGMA application_id = 0", "not a Replay results database"),
        ("UPDATE findings SET run = x'00'", "is damaged"),
        ("UPDATE trials SET verdict = 'fine'", "is damaged"),
        ("DROP TABLE mutants", "is damaged"),
    ],
)
def test_a_newer_foreign_or_damaged_database_is_named_as_such(sample, statement, message):
    with pytest.raises(ReplayError, match=message), read_results(altered(sample, statement)) as results:
        results.latest()


def test_another_programs_file_is_never_written_to(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, " * 20)
    for path in (tmp_path / "notes.txt", altered(tmp_path / "shop.db", "CREATE TABLE orders (id)")):
        before = path.read_bytes()
        with pytest.raises(ReplayError, match="not a Replay results database"), write_results(path):
            pass
        assert path.read_bytes() == before


def test_every_column_is_documented(tmp_path):
    page = (ROOT / "docs/contributing/results-database.md").read_text()
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", page, re.MULTILINE | re.DOTALL))
    columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
    with write_results(tmp_path / "new.db"), closing(sqlite3.connect(tmp_path / "new.db")) as db:
        assert [
            (table, name) for table, name in db.execute(columns) if f"`{name}`" not in sections[table]
        ] == []


def test_secrets_in_the_agents_command_are_not_stored():
    secrets = [API_KEY, "hunter2-hunter2", "opensesame-123", "from-the-environment"]
    command = ["agent", secrets[0], "--password", secrets[1], f"--api-key={secrets[2]}", secrets[3]]

    kept = redacted_command([*command, "--max-tokens", "100"], {"SHOP_TOKEN": secrets[3]})

    assert not any(secret in " ".join(kept) for secret in secrets)
    assert (kept[0], kept[2], kept[-2:]) == ("agent", "--password", ("--max-tokens", "100"))


def test_git_ignores_the_default_database_and_nothing_else(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    for name in (".replay/results.db", ".replay/results.db", ".replay/kept.db", "mine/results.db"):
        with write_results(tmp_path / name):
            pass

    seen = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=tmp_path)
    assert seen.split() == [b".replay/kept.db", b"mine/results.db"]
