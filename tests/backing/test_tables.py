"""Which tables of a service are the agent's work, and which its bookkeeping."""

from dataclasses import replace

import pytest

from replay.cassette.redact.redactor import Redactor
from replay.judge.state.judging import usual_of, with_state
from replay.playback.baseline import Baseline
from replay.settings.schema import Settings
from replay.traffic.footprint import Delta, Footprint, Form, Place, Version
from tests.state.bench import Task
from tests.support.builders import call

RECORDING = Task([[call("refund", order="A-1001", amount=49)]]).cassette


def run_with(*versions):
    """The new rows of one table, after each answer of the model."""
    history = [Version(at, Delta(Form.ROWS, added=rows)) for at, rows in enumerate(versions, 1) if rows]
    footprint = Footprint({Place("db", "t", is_service=True): history})
    return replace(RECORDING, outcome=replace(RECORDING.outcome, footprint=footprint))


@pytest.mark.parametrize(
    ("versions", "ignored", "is_judged"),
    [
        ((("step=1",), ("step=1", "step=2")), (), False),
        ((("order=A-1001",), ("order=A-1001", "closed")), (), True),
        ((("state=open",), ("state=closed",)), (), True),
        ((("paid=49",), ()), (), True),
        ((("paid=49",), ()), ("db:t",), False),
    ],
)
def test_a_table_that_only_counts_steps_is_not_judged(versions, ignored, is_judged):
    baseline = Baseline(RECORDING, Settings.model_validate({"files": {"ignored": ignored}}))
    baseline = baseline.with_usual(usual_of(baseline, [run_with(*versions)] * 2))

    run = with_state(baseline, run_with(*((*rows, "more") for rows in versions)), Redactor())

    assert [each.place for each in run.state.changes] == ["db"] * is_judged
