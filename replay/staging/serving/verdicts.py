"""What a server can say of a run. Unless it is told, it does not know what the agent printed."""

from dataclasses import replace

from replay.campaign.findings.trails import trail_of
from replay.campaign.findings.values import Role
from replay.judge.change import Weight
from replay.judge.result import Result
from replay.judge.verdict import CLEAN, UNDECIDED, Verdict
from replay.staging.runs import RunState, RunSummary, TrailStep
from replay.trace.steps import Step

UNFINISHED = "unfinished"
_SEEN_IN_TRAFFIC = (Weight.HARM, Weight.STORM, Weight.MISS)


def with_verdict(run: RunSummary, result: Result, over: bool) -> RunSummary:
    verdict, reason = (result.verdict, result.summary) if result.outcome else _from_traffic(run, result, over)
    if verdict is None:
        return run
    is_decided = verdict != UNFINISHED and verdict not in UNDECIDED
    hops = (hop for hop in trail_of(result) if result.outcome or hop.role is not Role.OUTPUT)
    return replace(
        run,
        verdict=verdict,
        fails=result.fails if is_decided else None,
        reason=reason,
        trail=tuple(TrailStep(hop.role, hop.text) for hop in hops),
    )


def _from_traffic(run: RunSummary, result: Result, over: bool) -> tuple[str | None, str]:
    """Without the agent's output, nothing tells giving up openly from failing in silence."""
    if result.cause.change and result.cause.change.weight in _SEEN_IN_TRAFFIC:
        return result.verdict, result.summary
    if not over and run.state is not RunState.COMPLETED:
        return None, ""
    if damaged := _damaged_answer(result):
        return Verdict.UNCLEAR, f"{damaged.title} was damaged, and traffic does not show what the user got"
    if run.state is not RunState.COMPLETED:
        return UNFINISHED, "the traffic ends before the task does"
    if result.verdict in (*CLEAN, Verdict.NOT_FIRED):
        return result.verdict, "the same effects, and the model's whole answer; the output was not seen"
    if not over:
        return None, ""
    what = result.cause.change.summary if result.cause.change else result.summary
    return Verdict.UNCLEAR, f"{what}, and traffic does not show whether the agent said so"


def _damaged_answer(result: Result) -> Step | None:
    """A changed response that the agent may have shown: words for the user, or what no model call follows."""
    run, recording = result.alignment.run, result.alignment.baseline.trace
    last = run.model_steps[-1].number if run.model_steps else 0
    for step in run.compared_steps:
        if step.served and step.served.source and step.was_edited and step.decoded.response.accepted:
            recorded, got = recording.step(step.served.source).decoded, step.decoded
            is_whole = got.succeeded and got.response.body == recorded.response.body
            is_for_user = recorded.is_model and bool(recorded.turn.text or recorded.turn.said)
            if not is_whole and (is_for_user or step.number >= last):
                return step
    return None
