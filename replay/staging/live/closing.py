"""What is done with a run's calls once they are over: summary and traces. Off the event loop."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from replay.cassette.redact.redactor import Redactor
from replay.settings.schema import Settings
from replay.staging.control.otlp import TraceExporter
from replay.staging.control.runlog import RunLog
from replay.staging.live.run import Call, LiveRun
from replay.staging.runs import MAX_ANSWER_LENGTH, RunState, RunSummary, secret_variables, summarise
from replay.trace.build import build_trace
from replay.trace.steps import Trace
from replay.traffic.exchange import Exchange
from replay.traffic.http import Response
from replay.traffic.jsonvalue import parse

_ADDED_UP = ("requests", "input_tokens", "output_tokens", "tool_calls", "tool_errors", "retries", "faults")


@dataclass(frozen=True)
class Closing:
    settings: Settings
    log: RunLog
    notice: Callable[[str], None]
    exporter: TraceExporter | None
    secrets: Mapping[str, str] = field(default_factory=secret_variables, repr=False)

    def note_progress(self, run: LiveRun, calls: Sequence[Call]) -> None:
        cassette = run.cassette([call for call in calls if call.ending and not call.is_inbound])
        summary = self._summary(run, build_trace(cassette, self.settings), over=False)
        is_busy = any(call.ending is None for call in calls)
        self.log.update(replace(summary, state=RunState.OPEN) if is_busy else summary)

    def close_part(self, run: LiveRun, calls: Sequence[Call], over: bool) -> None:
        inbound = [call for call in calls if call.is_inbound]
        outbound = run.cassette([call for call in calls if not call.is_inbound])
        # With only requests to the agent, they are all that there is to judge the run by.
        shown = outbound if outbound.exchanges or run.earlier else run.cassette(inbound)
        trace = build_trace(Redactor(os.environ).cassette(shown) if self.exporter else shown, self.settings)
        summary = run.earlier = self._summary(run, trace, over)
        (self.log.finish if over else self.log.update)(summary)
        if self.exporter and trace.steps:
            self.exporter.export(summary, trace)

    def _summary(self, run: LiveRun, trace: Trace, over: bool) -> RunSummary:
        summary = summarise(run.tags, trace, over=over, prices=self.settings.prices)
        if summary.answer:
            # Beside its request, which tells what the secrets are.
            last = trace.model_steps[-1].decoded
            said = Response.of_json(200, last.turn.text)
            clean = Redactor(self.secrets).exchange(Exchange(last.request, said)).response.body
            summary = replace(summary, answer=str(parse(clean, ""))[:MAX_ANSWER_LENGTH])
        return _joined(run.earlier, summary, over) if run.earlier else summary


def _joined(earlier: RunSummary, later: RunSummary, over: bool) -> RunSummary:
    if not later.requests:
        is_cut_off = over and earlier.state is RunState.OPEN
        return replace(earlier, state=RunState.ORPHANED) if is_cut_off else earlier
    return replace(
        later,
        models=tuple(model for model, _ in groupby(earlier.models + later.models)),
        cost=None if earlier.cost is None or later.cost is None else earlier.cost + later.cost,
        **{name: getattr(earlier, name) + getattr(later, name) for name in _ADDED_UP},
    )
