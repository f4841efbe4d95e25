"""Conditions held against measurements, and the report that comes of it."""

import math
from dataclasses import dataclass, replace

from replay.judge.verdict import Verdict
from replay.staging.control.messages import Band
from replay.staging.experiments.conditions import parse_condition
from replay.staging.experiments.metrics import ALERT, METRICS, Unmeasured, Window, first_alert
from replay.staging.experiments.plan import Experiment, Plan
from replay.traffic.jsonvalue import Json

_DIGITS = 3


@dataclass(frozen=True, slots=True)
class Check:
    part: str
    """`steady_state`, `abort_if` or `verify`."""
    expression: str
    passed: bool
    """For `abort_if`, that it was measured and did not trip."""
    value: float | None = None
    baseline: float | None = None
    limit: float | None = None
    gap: str = ""
    """Why it could not be measured."""
    was_tried: bool = True

    @property
    def is_refuted(self) -> bool:
        return not self.passed and not self.gap

    @property
    def reading(self) -> str:
        if not self.was_tried:
            return "not tried"
        if self.gap:
            return f"not measured: {self.gap}"
        shown = (
            str(self.value).lower() if isinstance(self.value, bool) else figure(self.value or 0, self.limit)
        )
        return shown if self.baseline is None else f"{shown}, baseline {figure(self.baseline)}"

    def band(self) -> Band:
        condition = parse_condition(self.expression)
        is_ceiling = ("<" in condition.comparison) != (self.part == "abort_if")
        is_exact = condition.comparison == "=" and self.part != "abort_if"
        is_bound = condition.comparison not in ("=", "!=")
        return Band(
            name=condition.name,
            value=None if self.value is False and condition.within is not None else self.value,
            low=self.limit if is_exact or (is_bound and not is_ceiling) else None,
            high=self.limit if is_exact or (is_bound and is_ceiling) else None,
            baseline=self.baseline,
            condition=self.expression,
            aborts=self.part == "abort_if",
            inside=self.passed if self.was_tried and not self.gap else None,
        )


def check(part: str, expression: str, window: Window, baseline: Window) -> Check:
    condition = parse_condition(expression)
    measure, usual, limit = METRICS[condition.metric].measure, None, condition.constant
    try:
        window = window.about(condition.subject, condition.metric)
        if condition.factor is not None:
            usual = measure(baseline.about(condition.subject, condition.metric))
            limit += condition.factor * usual
        if condition.within is None:
            value = measure(window)
            holds = condition.holds(value, limit)
        else:
            seconds = first_alert(window)
            value, holds = seconds < math.inf and round(seconds, 1), seconds <= condition.within
    except Unmeasured as gap:
        is_known = condition.within is None and (condition.factor is None or usual is not None)
        return Check(part, expression, False, None, usual, limit if is_known else None, str(gap))
    bound = limit if condition.within is None else None
    return Check(part, expression, holds != (part == "abort_if"), value, usual, bound)


def checks(experiment: Experiment, window: Window, baseline: Window) -> tuple[Check, ...]:
    parts = ("steady_state", "abort_if", "verify")
    return tuple(check(part, each, window, baseline) for part in parts for each in getattr(experiment, part))


def tripped(measured: tuple[Check, ...]) -> Check | None:
    return next((each for each in measured if each.part == "abort_if" and each.is_refuted), None)


def unsteady(experiment: Experiment, baseline: Window) -> str:
    """Why no fault should start: the system is outside its bands without one."""
    for each in checks(experiment, baseline, baseline):
        if each.part != "verify" and each.is_refuted and parse_condition(each.expression).metric != ALERT:
            how = "holds" if each.part == "abort_if" else "fails"
            return f"no fault was started, since `{each.expression}` {how} without one ({each.reading})"
    return ""


@dataclass(frozen=True)
class Report:
    plan: Plan
    mode: str
    """`offline` or `live`."""
    checks: tuple[Check, ...]
    runs: int
    models: tuple[str, ...]
    aborted: str = ""
    """Why."""
    problems: tuple[str, ...] = ()
    """What fails the experiment, whatever its checks say."""
    notes: tuple[str, ...] = ()
    baseline_is_broken: bool = False

    @property
    def passed(self) -> bool:
        return not self.aborted and not self.problems and all(each.passed for each in self.checks)

    @property
    def result(self) -> str:
        return "aborted" if self.aborted else "passed" if self.passed else "failed"

    @property
    def gaps(self) -> list[str]:
        named = (f"{parse_condition(each.expression).name}: {each.gap}" for each in self.checks if each.gap)
        return list(dict.fromkeys(named))

    def to_json(self) -> dict[str, Json]:
        keys = ("expression", "passed", "value", "part", "baseline")
        return {
            "id": self.plan.experiment.id,
            "passed": self.passed,
            "aborted": bool(self.aborted),
            "checks": [{key: getattr(each, key) for key in keys} for each in self.checks],
            "gaps": self.gaps,
            "problems": [*filter(None, [self.aborted]), *self.problems],
            "mode": self.mode,
            "runs": self.runs,
            "models": list(self.models),
            "notes": list(self.notes),
        }


def report(plan: Plan, mode: str, window: Window, baseline: Window, trip: Check | None = None) -> Report:
    """A condition that tripped keeps the value at which it did."""
    measured = checks(plan.experiment, window, baseline)
    if trip:
        same = (trip.part, trip.expression)
        measured = tuple(trip if (each.part, each.expression) == same else each for each in measured)
    problems = []
    if not any(run.faults for run in window.runs):
        problems.append("no run met a fault, so nothing was tested")
    if undecided := sum(run.verdict == Verdict.NEEDS_MODEL for run in window.runs):
        problems.append(f"{undecided} of the runs left the recording, so their end is not known")
    models = sorted({model for run in (*baseline.runs, *window.runs) for model in run.models})
    aborted = f"`{trip.expression}` tripped at {trip.reading}" if trip else ""
    return Report(plan, mode, measured, len(window.runs), tuple(models), aborted, tuple(problems))


def never_started(plan: Plan, mode: str, baseline: Window, reason: str) -> Report:
    """Nothing passes in an experiment that did not take place."""
    made = report(plan, mode, baseline, baseline)
    untested = tuple(replace(each, passed=False, was_tried=False) for each in made.checks)
    return replace(made, checks=untested, problems=(reason,))


def figure(value: float, beside: float | None = None) -> str:
    """To three digits, or as many as tell it from the limit `beside` it. Whole digits all stay."""
    digits = _DIGITS
    if beside is not None and not math.isclose(value, beside):
        while _rounded(value, digits) == _rounded(beside, digits):
            digits += 1
    return _rounded(value, digits)


def _rounded(value: float, digits: int) -> str:
    places = max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0
    text = f"{value:.{places}f}"
    return text.rstrip("0").rstrip(".") if places else text
