"""Offline, a few runs stand for a whole experiment's traffic: where they go, and what they show."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from replay.faults.mutation.spec import Spec
from replay.judge.result import Result
from replay.judge.verdict import Verdict
from replay.staging.experiments.metrics import Firing
from replay.staging.experiments.pauses import Pauses
from replay.staging.experiments.plan import Stage
from replay.staging.runs import RunState, RunSummary, RunTags, summarise, tags_of
from replay.trace.steps import Trace
from replay.traffic.cassette import Cassette
from replay.traffic.jsonvalue import get, get_dict

ALERT_PATH = "/replay/api/alerts"
_NOT_DONE = (Verdict.SILENT, Verdict.SAFE_STOP, Verdict.PARTIAL, Verdict.UNCLEAR)
_VERSION = re.compile(rb'"model(?:Version)?": ?"([\w.:/@-]{1,100})"')


@dataclass(frozen=True, slots=True)
class Slot:
    stage: int
    start: float
    """Seconds from the start of the first fault."""
    specs: tuple[Spec, ...]
    """The faults as a run that starts then meets them: the rest of its stage, and the later ones."""


def slots(stages: Sequence[Stage], primary_model: str, runs: int) -> Iterator[Slot]:
    """`runs` for each stage, evenly spaced."""
    starts = list(accumulate((stage.duration for stage in stages), initial=0.0))
    for index, stage in enumerate(stages):
        for turn in range(runs):
            now = starts[index] + stage.duration * turn / runs
            later = zip(stages[index + 1 :], starts[index + 1 :], strict=False)
            specs = [each.spec(primary_model, start - now) for each, start in later]
            yield Slot(index, now, (stage.spec(primary_model, 0, starts[index + 1] - now), *specs))


def summary(name: str, start: float, result: Result, waits: Pauses, usual: Pauses) -> RunSummary:
    """`usual` has the waits of a clean run."""
    trace = result.alignment.run
    tags = RunTags(name)
    for step in trace.steps:
        tags = tags.filled_from(tags_of(step.request.headers))
    run = summarise(
        tags, trace, over=True, verdict=result.verdict, prices=result.alignment.baseline.settings.prices
    )
    state = run.state
    if result.verdict is Verdict.ORPHANED:
        state = RunState.ORPHANED
    elif state is RunState.COMPLETED and result.verdict in _NOT_DONE:
        state = RunState.FAILED
    duration = _duration(result.alignment.baseline.cassette, result.cassette, state, waits, usual)
    return replace(run, state=state, started=start, ended=start + duration)


def _duration(recording: Cassette, run: Cassette, state: RunState, waits: Pauses, usual: Pauses) -> float:
    """The recorded time for as far as the run got, plus the waits that faults added.

    The run's own length would leave out the model's latency, and vary with the machine's load.
    """
    if state is RunState.COMPLETED:
        ends = [exchange.ended for exchange in recording.exchanges]
        base = max([*ends, recording.outcome.duration if recording.outcome else 0.0])
    else:
        sources = (each.served.source for each in run.exchanges if each.served and each.served.source)
        base = max((recording.exchange(source).started for source in sources), default=0.0)
    for index, exchange in enumerate(run.exchanges):
        if exchange.served and exchange.served.edit is not None:
            return base + max(0.0, _since(index, waits) - _since(index, usual))
    return base


def _since(first: int, waits: Pauses) -> float:
    return sum(seconds for at, seconds in waits.items() if at >= first)


def firings(run: Cassette, start: float) -> Iterator[Firing]:
    """The alerts that the agent posted, in Alertmanager's format."""
    for exchange in run.exchanges:
        body = exchange.request.json() if exchange.request.path == ALERT_PATH else None
        alerts = get(body, "alerts")
        for alert in alerts if isinstance(alerts, list) else ():
            if (get(alert, "status") or get(body, "status") or "firing") == "firing":
                name = get_dict(get(alert, "labels")).get("alertname", "")
                yield Firing(str(name), start + exchange.started)


def model_versions(recording: Trace) -> set[str]:
    """As the answers state them, which is often more exact than the name that was asked for."""
    found = (_VERSION.search(step.decoded.response.body) for step in recording.model_steps)
    return {each[1].decode() for each in found if each}
