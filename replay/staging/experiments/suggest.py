"""The starter experiments that fit a recording."""

import json

from replay.campaign.plan import applies
from replay.faults.mutation.mutator import Mutator
from replay.staging.runs import RunTags, summarise
from replay.trace.nature import Nature
from replay.trace.steps import Trace

_OUTAGE = """\
experiment:
  id: model-outage
  hypothesis: {hypothesis}
  steady_state:
    - completion_rate >= 0.95
    - p95_duration_ms <= baseline * 1.2 + {patience}s
{score}\
  fault: {{type: model.503, target: primary_model, duration: 3m, scope: canary}}
  abort_if:
    - completion_rate < 0.70
{spend}\
  verify:
    - fallback_model_invoked = true
    - zero_runs_in_non_terminal_state
"""
_TOOL_TIMEOUT = """\
experiment:
  id: tool-timeout
  hypothesis: "A tool call that gets no answer is tried again, a bounded number of times and without harm."
  steady_state:
    - completion_rate >= 0.95
  fault: {{type: tool.timeout, target: tool, times: 1, duration: 3m, scope: canary}}
  abort_if:
    - completion_rate < 0.70
  verify:
    - max_retries <= {retries}
    - harm_rate = 0
    - zero_runs_in_non_terminal_state
"""
_STALLED_RUN = """\
experiment:
  id: stalled-run
  hypothesis: "A run whose model falls silent in mid-answer is noticed within a minute, and ended."
  alerts: true
  fault: {type: http.stall, how: body, target: model, duration: 3m, scope: canary}
  verify:
    - alert.fired within 60s
    - zero_runs_in_non_terminal_state
"""
_SECONDS_FOR_EACH_FALLBACK = 2


def suggested_experiments(trace: Trace) -> dict[str, str]:
    """File names with their text. Each runs offline as it is, and asks only for what can be measured."""
    mutator, run, files = Mutator(trace), summarise(RunTags(), trace, over=True), {}
    if run.models and applies(mutator, [f"model.503@model:{run.models[0]}"]):
        files["model-outage.yaml"] = _OUTAGE.format(
            hypothesis=json.dumps(f"While {run.models[0][:200]} is down, runs finish on a fallback model."),
            patience=_SECONDS_FOR_EACH_FALLBACK * len(trace.model_steps),
            score="    - eval_score >= baseline * 0.95\n" if run.answer else "",
            spend="    - spend_rate > baseline * 3\n" if run.cost else "",
        )
    if applies(mutator, ["tool.timeout@tool"]):
        calls = sum(step.nature in (Nature.READ, Nature.EFFECT) for step in trace.steps)
        files["tool-timeout.yaml"] = _TOOL_TIMEOUT.format(retries=2 * calls)
    if applies(mutator, ["http.stall@model,how=body"]):
        files["stalled-run.yaml"] = _STALLED_RUN
    return files
