"""Assertions on what a run may use up."""

from collections.abc import Iterator

from replay.judge.case import Case
from replay.judge.checks.semantic import Ruling
from replay.settings.checks import Limits


def within_limits(run: Case, limits: Limits) -> Iterator[tuple[str, Ruling]]:
    for key, limit in limits:
        if limit is None:
            continue
        used, gap = _used(run, key)
        detail = f"{round(used, 6):,.10g}, limit {limit:,.10g}"
        yield key, (False, detail) if used > limit else (None, gap) if gap else run.so_far(detail)


def _used(run: Case, key: str) -> tuple[float, str]:
    """The least that was used, and why it may have been more."""
    if key == "duration":
        outcome = run.trace.cassette.outcome
        last = max((exchange.ended for exchange in run.trace.cassette.exchanges), default=0.0)
        return (max(outcome.duration, last), "") if outcome else (last, "the run's length was not recorded")
    if key.endswith("calls"):
        models, tools = len(run.trace.model_steps), sum(not call.is_aside for call in run.calls)
        return {"calls": models + tools, "model_calls": models, "tool_calls": tools}[key], ""
    bill = run.trace.bill
    return (
        (bill.tokens, bill.gap) if key == "tokens" else bill.dollars(run.alignment.baseline.settings.prices)
    )
