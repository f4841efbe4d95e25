"""The summaries of recent runs, and totals over all of them. Safe on any thread."""

import threading
from collections import Counter, defaultdict
from copy import deepcopy
from dataclasses import dataclass, field

from replay.staging.runs import RunState, RunSummary

MAX_RUNS = 10_000
DURATION_BUCKETS = ("0.5", "1", "2.5", "5", "10", "30", "60", "120", "300", "900", "+Inf")
_MAX_TASKS = 100
COUNTS = ("requests", "input_tokens", "output_tokens", "tool_calls", "tool_errors", "retries")


@dataclass
class TaskTotals:
    """Over the finished runs of one task type."""

    states: Counter[RunState] = field(default_factory=Counter)
    counts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    durations: Counter[str] = field(default_factory=Counter)

    def add(self, run: RunSummary) -> None:
        self.states[run.state] += 1
        amounts = {"unpriced_runs": run.cost is None, "cost_dollars": run.cost or 0, "seconds": run.duration}
        for name, amount in (amounts | {name: getattr(run, name) for name in COUNTS}).items():
            self.counts[name] += amount
        self.durations.update(bound for bound in DURATION_BUCKETS if run.duration <= float(bound))


class RunLog:
    def __init__(self) -> None:
        self._runs: dict[tuple[str, float], RunSummary] = {}
        self._totals: dict[str, TaskTotals] = {}
        self._lock = threading.Lock()

    def update(self, run: RunSummary) -> None:
        """Notes how a run stands. Its name and its start tell it from others."""
        with self._lock:
            self._runs.pop((run.name, run.started), None)
            self._runs[run.name, run.started] = run
            if len(self._runs) > MAX_RUNS:
                del self._runs[next(iter(self._runs))]

    def finish(self, run: RunSummary) -> None:
        """Like `update`, once for each run, and counts it in the totals."""
        self.update(run)
        with self._lock:
            # Task types are a stranger's text, and each is a time series.
            task = run.task.encode(errors="replace").decode()
            task = task if task in self._totals or len(self._totals) < _MAX_TASKS else "other"
            self._totals.setdefault(task, TaskTotals()).add(run)

    def since(self, moment: float) -> list[RunSummary]:
        with self._lock:
            runs = [run for run in self._runs.values() if run.ended >= moment or run.state is RunState.OPEN]
        return sorted(runs, key=lambda run: run.started)

    def totals(self) -> dict[str, TaskTotals]:
        with self._lock:
            return deepcopy(self._totals)
