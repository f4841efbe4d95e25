"""What a run used up, beside what its baseline did."""

from collections.abc import Iterator
from dataclasses import dataclass

from replay.comparison.alignment import Alignment
from replay.comparison.storms import Billed, billed_in_baseline, billed_in_run, dollars
from replay.trace.steps import Trace

UNKNOWN = "unknown"
# A replay has no network and a recording no injected waits, so only a large gap in time tells anything.
_TELLING_FACTOR, _TELLING_SECONDS = 2, 5.0


@dataclass(frozen=True, slots=True)
class Measure:
    name: str
    before: str
    after: str
    changed: bool


def measures(alignment: Alignment) -> tuple[Measure, ...]:
    """Requests, retries, tokens, cost and time."""
    return tuple(_measures(alignment, with_equal_cost=True))


def changed_measures(alignment: Alignment) -> tuple[Measure, ...]:
    """It spares the loading of the price list where the bill is the same."""
    return tuple(each for each in _measures(alignment, with_equal_cost=False) if each.changed)


def _measures(alignment: Alignment, with_equal_cost: bool) -> Iterator[Measure]:
    baseline, run = alignment.baseline.trace, alignment.run
    yield _measure("requests", f"{len(baseline.compared_steps):,}", f"{len(run.compared_steps):,}")
    yield _measure("retries", f"{_retries(alignment, baseline):,}", f"{_retries(alignment, run):,}")
    bills = billed_in_baseline(baseline), billed_in_run(alignment)
    if any(bills):
        yield _measure("tokens", *map(_tokens, bills))
        if with_equal_cost or bills[0] != bills[1]:
            yield _measure("cost", *(_cost(alignment, bill) for bill in bills))
    if (before := baseline.cassette.outcome) and (after := run.cassette.outcome):
        least, most = sorted((before.duration, after.duration))
        tells = most >= max(_TELLING_FACTOR * least, least + _TELLING_SECONDS)
        is_fair = after.duration > before.duration or run.cassette.is_run == baseline.cassette.is_run
        yield Measure("time", f"{before.duration:.1f} s", f"{after.duration:.1f} s", tells and is_fair)


def _measure(name: str, before: str, after: str) -> Measure:
    return Measure(name, before, after, before != after)


def _retries(alignment: Alignment, trace: Trace) -> int:
    """The requests that were sent again after an answer that failed or was damaged."""
    failed: dict[object, bool] = {}
    count = 0
    for step in trace.compared_steps:
        if (fails := step.was_edited or not step.decoded.succeeded) or failed:
            key = (step.branch, alignment.baseline.form_of(step).whole.key)
            count += failed.get(key, False)
            failed[key] = fails
    return count


def _tokens(bill: list[Billed]) -> str:
    total = sum(each.usage.input_tokens + each.usage.output_tokens for each in bill)
    return UNKNOWN if bill and not total else f"{total:,}"


def _cost(alignment: Alignment, bill: list[Billed]) -> str:
    cost = None if _tokens(bill) == UNKNOWN else dollars(bill, alignment.baseline.settings.prices)
    if cost is None:
        return UNKNOWN
    return f"${cost:,.{2 if cost >= 1 else 4 if cost >= 0.01 else 6}f}"
