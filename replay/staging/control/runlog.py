"""The summaries of recent runs, and totals over all of them. Safe on any thread."""

import threading
from bisect import bisect_left
from collections import OrderedDict, defaultdict
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import accumulate

from replay.staging.runs import RunState, RunSummary

MAX_RUNS = 10_000
DURATION_BUCKETS = ("0.5", "1", "2.5", "5", "10", "30", "60", "120", "300", "900", "+Inf")
_BOUNDS = tuple(map(float, DURATION_BUCKETS))
_MAX_TASKS = 100


@dataclass(slots=True)
class TaskTotals:
    """Over the finished runs of one task type."""

    states: dict[RunState, int] = field(default_factory=lambda: dict.fromkeys(RunState, 0))
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    retries: int = 0
    unpriced_runs: int = 0
    cost_dollars: float = 0
    seconds: float = 0
    _shortest_buckets: list[int] = field(default_factory=lambda: [0] * len(_BOUNDS))

    def add(self, run: RunSummary) -> None:
        self.states[run.state] += 1
        self.requests += run.requests
        self.input_tokens += run.input_tokens
        self.output_tokens += run.output_tokens
        self.tool_calls += run.tool_calls
        self.tool_errors += run.tool_errors
        self.retries += run.retries
        self.unpriced_runs += run.cost is None
        self.cost_dollars += run.cost or 0
        self.seconds += (seconds := run.duration)
        self._shortest_buckets[bisect_left(_BOUNDS, seconds)] += 1

    @property
    def durations(self) -> dict[str, int]:
        """How many runs took no longer than each bound."""
        return dict(zip(DURATION_BUCKETS, accumulate(self._shortest_buckets), strict=True))


class RunLog:
    def __init__(self) -> None:
        self._runs: OrderedDict[tuple[str, float], RunSummary] = OrderedDict()
        self._totals: dict[str, TaskTotals] = defaultdict(TaskTotals)
        self._lock = threading.Lock()

    def update(self, run: RunSummary) -> None:
        """Notes how a run stands. Its name and its start tell it from others."""
        with self._lock:
            self._put(run)

    def _put(self, run: RunSummary) -> None:
        key = run.name, run.started
        if self._runs.setdefault(key, run) is not run:
            self._runs[key] = run
            self._runs.move_to_end(key)
        elif len(self._runs) > MAX_RUNS:
            self._runs.popitem(last=False)

    def finish(self, run: RunSummary) -> None:
        """Like `update`, once for each run, and counts it in the totals."""
        with self._lock:
            self._put(run)
            # Task types are a stranger's text, and each is a time series.
            task = run.task and run.task.encode(errors="replace").decode()
            task = task if task in self._totals or len(self._totals) < _MAX_TASKS else "other"
            self._totals[task].add(run)

    def forget(self, name: str, started: float) -> None:
        """For an open run that has proved to be a part of another."""
        with self._lock:
            self._runs.pop((name, started), None)

    def since(self, moment: float) -> list[RunSummary]:
        with self._lock:
            runs = [run for run in self._runs.values() if run.ended >= moment or run.state is RunState.OPEN]
        return sorted(runs, key=lambda run: run.started)

    def totals(self) -> dict[str, TaskTotals]:
        with self._lock:
            return deepcopy(dict(self._totals))
