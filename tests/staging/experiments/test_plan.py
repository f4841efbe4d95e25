from random import Random

import pytest

from replay.errors import ReplayError
from replay.staging.experiments.conditions import Condition, parse_condition
from replay.staging.experiments.judging import check
from replay.staging.experiments.metrics import Firing, Window
from replay.staging.experiments.plan import load_plan, rotation
from replay.staging.experiments.timeline import slots
from replay.staging.runs import RunState, RunSummary

FILE = """\
experiment:
  id: outage
  hypothesis: Runs finish.
  steady_state:
    - completion_rate >= 0.95
  fault:
    - {type: model.503, target: primary_model, duration: 3m, scope: canary}
    - type: model.slow
      duration: 1m
  verify: [alert.fired within 60s]
"""


@pytest.fixture
def plan_of(tmp_path):
    def load(text):
        (tmp_path / "e.yaml").write_text(text)
        return load_plan(tmp_path / "e.yaml")

    return load


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("completion_rate", "completion_rat", r"line 5: .*unknown metric.*completion_rate"),
        ("0.95", "95", r"line 5: .*from 0 to 1"),
        ("0.95", "3ms", r"line 5: .*unknown unit 'ms'"),
        ("0.95", "len('a')", r"line 5: .*expected a number"),
        ("60s", "60x", r"line 10: .*unknown unit 'x'"),
        ("1m", "1 fortnight", r"line 9: .*no known unit"),
        ("duration: 1m", "durration: 1m", r"line 9: .*unknown key.*duration"),
        ("model.slow", "model.slo", r"line 8: .*model.slow"),
        ("verify", "verfy", r"line 10: .*unknown key.*verify"),
        ("id: outage", "id: ../outage", r"line 2: "),
    ],
)
def test_bad_input_is_refused_with_its_line(plan_of, old, new, message):
    with pytest.raises(ReplayError, match=message):
        plan_of(FILE.replace(old, new))


def test_live_traffic_needs_declared_scopes_and_an_owner(plan_of):
    with pytest.raises(ReplayError, match=r"line 7: .*'canary' is not declared"):
        plan_of(FILE).check_for_live_traffic()
    scoped = FILE.replace("1m", "1m\n      scope: canary") + "  scopes: {canary: {percent: 5}}\n"
    with pytest.raises(ReplayError, match="needs an owner"):
        plan_of(scoped).check_for_live_traffic()


def test_a_run_meets_the_rest_of_its_stage_and_the_later_ones(plan_of):
    placed = list(slots(plan_of(FILE).experiment.fault, "big", 2))

    assert [slot.start for slot in placed] == [0, 90, 180, 210]
    assert list(map(str, placed[1].specs)) == [
        "model.503@model:big,duration=90",
        "model.slow,start=90,duration=60",
    ]


@pytest.mark.parametrize(
    ("text", "condition"),
    [
        ("Completion_Rate(refund)≥50%", Condition("completion_rate", "refund", ">=", 0.5)),
        ("p95_duration_ms < 2 * baseline + 1.5s", Condition("p95_duration_ms", "", "<", 1500, 2)),
        ("fallback_model_invoked == False", Condition("fallback_model_invoked", constant=0)),
        ("alert.fired(Stalled) within 2m", Condition("alert.fired", "Stalled", within=120)),
    ],
)
def test_conditions_read_as_people_write_them(text, condition):
    assert parse_condition(text) == condition


def test_any_text_is_a_condition_or_is_refused():
    words = [
        "retry_rate",
        "alert.fired",
        " within ",
        "<",
        "=",
        "baseline",
        "*",
        "-",
        "1",
        ".",
        "e9",
        "s",
        "(",
        ")",
    ]
    rng, accepted = Random(8), 0
    for _ in range(5000):
        try:
            accepted += bool(
                parse_condition("retry_rate<" * rng.randint(0, 1) + "".join(rng.choices(words, k=3)))
            )
        except ValueError as error:
            assert "could not convert" not in str(error)
    assert accepted


@pytest.mark.parametrize(
    ("expression", "passed", "value"),
    [
        ("completion_rate >= 0.5", True, 0.5),
        ("completion_rate(search) > 0", False, 0),
        ("p50_duration_ms <= baseline", True, 2000),
        ("p95_duration_ms <= baseline * 2", False, 8000),
        ("eval_score(refund) >= baseline * 0.95", False, 0.75),
        ("spend_rate <= baseline * 2", True, 0.75),
        ("cost_per_run < 0.375", False, 0.375),
        ("tool_error_rate < 50%", True, 0.25),
        ("retry_rate = 0", False, 0.2),
        ("orphaned_runs = 0", False, 1),
        ("alert.fired within 60s", True, 45),
        ("alert.fired(Late) within 60s", False, 90),
        ("harm_rate = 0", False, None),
        ("completion_rate(other) >= 0", False, None),
    ],
)
def test_metrics_have_the_right_values(expression, passed, value):
    usual = (RunSummary("u", RunState.COMPLETED, 0, 2, "refund", cost=0.5, answer="paid 49 to you"),)
    tools = {"tool_calls": 4, "tool_errors": 1, "retries": 2}
    runs = (
        RunSummary("a", RunState.COMPLETED, 0, 2, "refund", requests=6, cost=0.5, answer="paid 94 to you"),
        RunSummary("b", RunState.ORPHANED, 0, 8, "search", requests=4, cost=0.25, **tools),
    )
    window = Window(runs, 60, usual, (Firing("Soon", 45), Firing("Late", 90)))

    made = check("verify", expression, window, Window(usual, 60, usual))

    assert (made.passed, made.value, bool(made.gap)) == (passed, value, value is None)


def test_a_rotation_reaches_every_experiment():
    assert {each for day in range(700, 703) for each in rotation(list("abcde"), 2, day)} == set("abcde")
