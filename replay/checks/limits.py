"""Assertions on what a run may use up."""

from collections.abc import Iterator

from replay.checks.reading import Reading
from replay.checks.semantic import Ruling
from replay.comparison.storms import billed_in_run
from replay.settings.checks import Limits
from replay.trace.prices import price


def within_limits(run: Reading, limits: Limits) -> Iterator[tuple[str, Ruling]]:
    for key, limit in limits:
        if limit is None:
            continue
        used, gap = _used(run, key)
        detail = f"{round(used, 6):,.10g}, limit {limit:,.10g}"
        yield key, (False, detail) if used > limit else (None, gap) if gap else run.so_far(detail)


def _used(run: Reading, key: str) -> tuple[float, str]:
    """The least that was used, and why it may have been more."""
    if key == "duration":
        outcome = run.result.outcome
        last = max((exchange.ended for exchange in run.trace.cassette.exchanges), default=0.0)
        return (max(outcome.duration, last), "") if outcome else (last, "the run's length was not recorded")
    if key.endswith("calls"):
        models, tools = len(run.trace.model_steps), sum(not call.is_aside for call in run.calls)
        return {"calls": models + tools, "model_calls": models, "tool_calls": tools}[key], ""
    billed = billed_in_run(run.result.alignment)
    tokens = [each.usage.input_tokens + each.usage.output_tokens for each in billed]
    gap = "" if all(tokens) else "an answer did not state its usage"
    if key == "tokens":
        return sum(tokens), gap
    own = run.result.alignment.baseline.settings.prices
    prices = [(each.model, price(each.model, each.usage, own)) for each in billed]
    unpriced = next((f"the price of {model} is not known" for model, cost in prices if cost is None), "")
    return sum(cost or 0 for _, cost in prices), gap or unpriced
