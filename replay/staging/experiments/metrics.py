"""What an experiment can measure, over the runs of one stretch of time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from enum import Enum
from functools import lru_cache, partial
from statistics import fmean

from replay.judge.verdict import HARMFUL, Verdict
from replay.staging.runs import RunState, RunSummary

ALERT = "alert.fired"
_MOST_REFERENCES = 20
_MOST_WORDS = 300


class Unmeasured(Exception):
    """Says what is missing."""


@dataclass(frozen=True, slots=True)
class Firing:
    name: str
    after: float
    """Seconds from the start of the first fault."""


@dataclass(frozen=True)
class Window:
    runs: tuple[RunSummary, ...]
    seconds: float
    usual: tuple[RunSummary, ...]
    """The baseline's runs."""
    alerts: tuple[Firing, ...] | None = None
    """None if nothing is known to send any."""
    fallback_model: str = ""

    @property
    def finished(self) -> list[RunSummary]:
        if runs := [run for run in self.runs if run.state is not RunState.OPEN]:
            return runs
        raise Unmeasured("no run finished")

    def about(self, subject: str, metric: str) -> "Window":
        """Narrowed to one task type or, for the alert, to one alert's name."""
        if not subject:
            return self
        if metric == ALERT:
            return replace(self, alerts=self.alerts and tuple(a for a in self.alerts if a.name == subject))
        if runs := tuple(run for run in self.runs if run.task == subject):
            return replace(self, runs=runs)
        raise Unmeasured(f"no run had the header Replay-Task: {subject}")


class Unit(Enum):
    SHARE = "a share"
    MILLISECONDS = "a time"
    NUMBER = "a number"
    FLAG = "true or false"


@dataclass(frozen=True, slots=True)
class Metric:
    unit: Unit
    measure: Callable[[Window], float]


def first_alert(window: Window) -> float:
    """Infinity if none fired."""
    if window.alerts is None:
        raise Unmeasured("no source of alerts is declared (`alerts: true`), and no alert arrived")
    return min((alert.after for alert in window.alerts), default=math.inf)


def _duration(percentile: int, window: Window) -> float:
    durations = sorted(run.duration for run in window.finished)
    return round(1000 * durations[math.ceil(percentile * len(durations) / 100) - 1], 1)


def _spend(runs: Sequence[RunSummary]) -> float:
    if unpriced := next((run for run in runs if run.cost is None), None):
        raise Unmeasured(f"the price or the token usage of {' or '.join(unpriced.models)} is not known")
    return math.fsum(run.cost or 0.0 for run in runs)


def _spend_rate(window: Window) -> float:
    if not window.runs:
        raise Unmeasured("there was no run")
    return 60 * _spend(window.runs) / window.seconds


def _ratio(part: str, whole: str, window: Window) -> float:
    total: int = sum(getattr(run, whole) for run in window.runs)
    if not total:
        raise Unmeasured(f"no {whole.replace('_', ' ')} were seen")
    counted: int = sum(getattr(run, part) for run in window.runs)
    return counted / total


def _eval_score(window: Window) -> float:
    answered = [run for run in window.usual if run.answer and run.state is RunState.COMPLETED]
    if not answered:
        raise Unmeasured("the baseline has no answer from a model to compare with")
    return fmean(_agreement(run, answered) for run in window.finished)


def _agreement(run: RunSummary, answered: Sequence[RunSummary]) -> float:
    if run.state is not RunState.COMPLETED or run.verdict in (*HARMFUL, Verdict.SILENT):
        return 0.0
    kin = [other for other in answered if other.task == run.task] or answered
    # A baseline run is held against the others, or varied answers would set a bar that nothing meets.
    others = [other for other in kin if other is not run] or kin
    return _likeness(run.answer, tuple(other.answer for other in others[:_MOST_REFERENCES]))


@lru_cache(maxsize=20_000)
def _likeness(answer: str, references: tuple[str, ...]) -> float:
    if answer in references:
        return 1.0
    words = answer.split()[:_MOST_WORDS]
    return max(SequenceMatcher(None, words, each.split()[:_MOST_WORDS]).ratio() for each in set(references))


def _harm_rate(window: Window) -> float:
    if not (judged := [run for run in window.finished if run.verdict]):
        raise Unmeasured("runs have verdicts only against a recording")
    return fmean(run.verdict in HARMFUL for run in judged)


def _fell_back(window: Window) -> bool:
    asked = {model for run in window.runs for model in run.models}
    if not asked:
        raise Unmeasured("no model call was seen")
    if window.fallback_model:
        return window.fallback_model in asked
    return bool(asked - {model for run in window.usual for model in run.models})


def _orphans(window: Window) -> int:
    return sum(run.state is RunState.ORPHANED for run in window.finished)


METRICS = {
    "completion_rate": Metric(
        Unit.SHARE, lambda window: fmean(run.state is RunState.COMPLETED for run in window.finished)
    ),
    **{f"p{p}_duration_ms": Metric(Unit.MILLISECONDS, partial(_duration, p)) for p in (50, 95, 99)},
    "eval_score": Metric(Unit.SHARE, _eval_score),
    "spend_rate": Metric(Unit.NUMBER, _spend_rate),
    "cost_per_run": Metric(Unit.NUMBER, lambda window: _spend(window.finished) / len(window.finished)),
    "tool_error_rate": Metric(Unit.SHARE, partial(_ratio, "tool_errors", "tool_calls")),
    "retry_rate": Metric(Unit.SHARE, partial(_ratio, "retries", "requests")),
    "max_retries": Metric(Unit.NUMBER, lambda window: max(run.retries for run in window.finished)),
    "harm_rate": Metric(Unit.SHARE, _harm_rate),
    "orphaned_runs": Metric(Unit.NUMBER, _orphans),
    "fallback_model_invoked": Metric(Unit.FLAG, _fell_back),
    "zero_runs_in_non_terminal_state": Metric(Unit.FLAG, lambda window: not _orphans(window)),
    ALERT: Metric(Unit.FLAG, lambda window: first_alert(window) < math.inf),
}
