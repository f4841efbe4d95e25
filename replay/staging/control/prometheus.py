"""The `/metrics` page, in Prometheus's text format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from replay.staging.control.messages import LOST, Status
from replay.staging.control.runlog import DURATION_BUCKETS, RunLog, TaskTotals
from replay.staging.runs import RunState

_COUNTS = {
    "requests": "Requests",
    "input_tokens": "Input tokens",
    "output_tokens": "Output tokens",
    "tool_calls": "Tool calls",
    "tool_errors": "Tool calls that failed",
    "retries": "Retries",
    "unpriced_runs": "Runs of unknown cost",
    "cost_dollars": "The cost where it is known",
}


@dataclass(frozen=True)
class Metrics:
    status: Status
    firings: int
    log: RunLog

    def collect(self) -> Iterator[Metric]:
        status = self.status
        active = sum(fault.state == "active" for fault in status.faults)
        yield GaugeMetricFamily("replay_stopped", "1 while the kill switch is on.", status.stopped)
        yield GaugeMetricFamily("replay_faults_active", "Faults that can still fire.", active)
        yield CounterMetricFamily("replay_faults_fired", "Firings of all faults.", self.firings)
        yield GaugeMetricFamily("replay_runs_open", "Runs under way.", len(self.log.since(math.inf)))
        runs = CounterMetricFamily("replay_runs", "Finished runs.", labels=["task", "state"])
        sums = {
            name: CounterMetricFamily(f"replay_{name}", f"{text}, over finished runs.", labels=["task"])
            for name, text in _COUNTS.items()
        }
        times = HistogramMetricFamily(
            "replay_run_duration_seconds", "From a run's first request to its last response.", labels=["task"]
        )
        for task, totals in (self.log.totals() or {"": TaskTotals()}).items():
            for state in sorted(set(RunState) - {RunState.OPEN}):
                runs.add_metric([task, state], totals.states[state])
            for name, family in sums.items():
                family.add_metric([task], getattr(totals, name))
            buckets = [(bound, totals.durations[bound]) for bound in DURATION_BUCKETS]
            times.add_metric([task], buckets, totals.seconds)
        bands = GaugeMetricFamily(
            "replay_experiment_metric",
            "The latest value of an experiment's metric.",
            labels=["experiment", "metric"],
        )
        for labels, value in {
            (each.id, band.name): band.value
            for each in status.experiments
            if each.phase != LOST
            for band in each.metrics
        }.items():
            if value is not None:
                bands.add_metric(labels, value)
        yield from (runs, *sums.values(), times, bands)
