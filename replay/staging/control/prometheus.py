"""The `/metrics` page, in Prometheus's text format."""

import math
from collections.abc import Iterable, Iterator

from replay.staging.control.messages import Status
from replay.staging.control.runlog import DURATION_BUCKETS, RunLog, TaskTotals
from replay.staging.runs import RunState

type _Sample = tuple[str, dict[str, str], float]
"""What follows the family's name, the labels, and the value."""

_COUNTS = {
    "requests": "Requests",
    "input_tokens": "Input tokens",
    "output_tokens": "Output tokens",
    "tool_calls": "Tool calls",
    "tool_errors": "Tool calls that failed",
    "retries": "Retries",
    "unpriced_runs": "Runs of unknown cost",
}


def page(status: Status, firings: int, log: RunLog) -> str:
    return "".join(line for family in _families(status, firings, log) for line in _lines(*family))


def _families(status: Status, firings: int, log: RunLog) -> Iterator[tuple[str, str, str, list[_Sample]]]:
    active = sum(fault.state == "active" for fault in status.faults)
    yield "stopped", "gauge", "1 while the kill switch is on.", [("", {}, status.stopped)]
    yield "faults_active", "gauge", "Faults that can still fire.", [("", {}, active)]
    yield "faults_fired_total", "counter", "Firings of all faults.", [("", {}, firings)]
    yield "runs_open", "gauge", "Runs under way.", [("", {}, len(log.since(math.inf)))]
    tasks = log.totals() or {"": TaskTotals()}
    ends = [state for state in RunState if state is not RunState.OPEN]
    states: list[_Sample] = [
        ("", {"task": task, "state": state}, totals.states[state])
        for task, totals in tasks.items()
        for state in ends
    ]
    yield "runs_total", "counter", "Finished runs.", states
    for name, text in _COUNTS.items():
        counts: list[_Sample] = [("", {"task": task}, totals.counts[name]) for task, totals in tasks.items()]
        yield f"{name}_total", "counter", f"{text}, over finished runs.", counts
    costs: list[_Sample] = [("", {"task": task}, totals.cost) for task, totals in tasks.items()]
    yield "cost_dollars_total", "counter", "The cost of the finished runs whose cost is known.", costs
    durations = [sample for task, totals in tasks.items() for sample in _histogram(task, totals)]
    yield "run_duration_seconds", "histogram", "From a run's first request to its last response.", durations
    values = {
        (experiment.id, band.name): band.value
        for experiment in status.experiments
        for band in experiment.metrics
        if band.value is not None
    }
    measured: list[_Sample] = [
        ("", {"experiment": e, "metric": m}, value) for (e, m), value in values.items()
    ]
    yield "experiment_metric", "gauge", "The latest value of an experiment's metric.", measured


def _histogram(task: str, totals: TaskTotals) -> Iterator[_Sample]:
    for bound in DURATION_BUCKETS:
        yield "_bucket", {"task": task, "le": _number(bound)}, totals.durations[bound]
    yield "_sum", {"task": task}, totals.seconds
    yield "_count", {"task": task}, totals.states.total()


def _lines(name: str, kind: str, text: str, samples: Iterable[_Sample]) -> Iterator[str]:
    yield f"# HELP replay_{name} {text}\n# TYPE replay_{name} {kind}\n"
    for suffix, labels, value in samples:
        pairs = ",".join(f'{key}="{_escaped(label)}"' for key, label in labels.items())
        yield f"replay_{name}{suffix}{f'{{{pairs}}}' if pairs else ''} {_number(value)}\n"


def _escaped(label: str) -> str:
    return label.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _number(value: float) -> str:
    return (
        repr(float(value)).removesuffix(".0").replace("inf", "+Inf").replace("-+", "-").replace("nan", "NaN")
    )
