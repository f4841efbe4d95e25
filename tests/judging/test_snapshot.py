"""Users accept and pin findings by id, so a change to a verdict or an id must be meant."""

import json
import shutil

import pytest

from replay.campaign.accepted import Accepted
from replay.campaign.findings.trials import trial_of
from replay.campaign.results.database import read_results
from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.store.pins import PinFiles, load_pin
from tests.judging.snapshot import RUNS, TABLE, row_of
from tests.support.agents import ROOT

ROWS = [json.loads(line) for line in TABLE.read_text().splitlines()]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["run"])
def test_a_kept_run_keeps_its_verdict_and_its_finding_id(row):
    assert row_of(RUNS / f"{row['run']}.cassette") == row


def test_every_kept_run_is_in_the_table():
    assert {row["run"] for row in ROWS} == {path.stem for path in RUNS.iterdir()} != set()


def test_a_database_a_pin_and_an_acceptance_of_the_first_release_still_name_their_findings(tmp_path):
    with read_results(shutil.copy(ROOT / "tests/campaign/samples/v1.db", tmp_path)) as results:
        (campaign,) = results.latest()
    baseline = Baseline(campaign.setup.baseline, campaign.setup.settings)
    pinned = load_pin(PinFiles.of(ROOT / "tests/pins/samples/v1.pin.json"))
    (accepted,) = Accepted.load(ROOT / "tests/surface/samples/v1.accepted.yaml").entries

    ids = [trial_of(1, judge(baseline, finding.run)).cause for finding in campaign.findings]

    assert ids == [finding.id for finding in campaign.findings]
    assert pinned.finding == accepted.finding
    assert pinned.finding in [row["id"] for row in ROWS if row["run"].startswith("refund.naive")]
