from pathlib import Path

import pytest

from replay.staging.experiments import records
from replay.staging.experiments.conduct import Conducted
from replay.staging.experiments.judging import figure, report
from replay.staging.experiments.metrics import Window
from replay.staging.experiments.plan import load_plan
from replay.staging.runs import RunState, RunSummary

PLAN = load_plan(Path(__file__).parents[1] / "samples/v1.experiment.yaml")


@pytest.mark.parametrize(
    ("value", "limit", "shown"),
    [
        (5 / 6, None, "0.833"),
        (1830.46, 2000, "1830"),
        (1_234_567.8, None, "1234568"),
        (0.0000123456, None, "0.0000123"),
        (0, 0.5, "0"),
        (-2.5, None, "-2.5"),
        (0.1 + 0.2, 0.3, "0.3"),
        (0.94996, 0.95, "0.94996"),
        (2000.2, 2000, "2000.2"),
    ],
)
def test_a_figure_is_rounded_but_never_onto_its_limit(value, limit, shown):
    assert figure(value, limit) == shown


def test_a_result_and_its_history_fit_in_80_columns(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    states = [RunState.COMPLETED, RunState.COMPLETED, RunState.FAILED]
    models = tuple(f"a-model-with-a-long-name-{number}" for number in range(4))
    runs = tuple(RunSummary("a", state, 0, 1.23456789, "refund", models=models) for state in states)
    made = report(PLAN, "offline", window := Window(runs, 60, runs), window)

    lines = [*Conducted(made, (), Path("entry.md")).lines(), *records.keep(made, tmp_path).lines()]

    text = " ".join(" ".join(line.plain for line in lines).split())
    assert max(map(len, lines)) <= 80
    assert "FAIL steady_state completion_rate(refund) >= 95% (0.667)" in text
    assert "(1235, baseline 1235)" in text
    assert made.gaps and all(gap in text for gap in made.gaps)
