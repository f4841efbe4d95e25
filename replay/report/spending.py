"""What a run used up, beside what its baseline did."""

from collections.abc import Iterator
from dataclasses import dataclass

from replay.judge.alignment import Alignment
from replay.trace.inbound import working_seconds
from replay.trace.prices import Bill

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
    yield _measure("retries", f"{baseline.retries:,}", f"{run.retries:,}")
    bills = baseline.bill, run.bill
    if any(bill.items for bill in bills):
        yield _measure("tokens", *map(_tokens, bills))
        if with_equal_cost or bills[0] != bills[1]:
            yield _measure("cost", *(_cost(alignment, bill) for bill in bills))
    if baseline.cassette.outcome and run.cassette.outcome:
        before, after = working_seconds(baseline.cassette), working_seconds(run.cassette)
        least, most = sorted((before, after))
        tells = most >= max(_TELLING_FACTOR * least, least + _TELLING_SECONDS)
        is_fair = after > before or run.cassette.is_run == baseline.cassette.is_run
        yield Measure("time", f"{before:.1f} s", f"{after:.1f} s", tells and is_fair)


def _measure(name: str, before: str, after: str) -> Measure:
    return Measure(name, before, after, before != after)


def _tokens(bill: Bill) -> str:
    return UNKNOWN if bill.items and not bill.tokens else f"{bill.tokens:,}"


def _cost(alignment: Alignment, bill: Bill) -> str:
    cost, gap = bill.dollars(alignment.baseline.settings.prices)
    if gap:
        return UNKNOWN
    return f"${cost:,.{2 if cost >= 1 else 4 if cost >= 0.01 else 6}f}"
