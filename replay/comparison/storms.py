"""Too many requests, too much money, or too little patience."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from replay.comparison.alignment import Alignment
from replay.comparison.change import Change, Kind
from replay.model.conversation import Usage
from replay.model.exchange import Exchange, Label
from replay.settings.prices import Price
from replay.trace.prices import price
from replay.trace.steps import Trace
from replay.trace.waits import asked_wait

_FACTOR = 3
_LEAST_MORE_REQUESTS = 10
# Clients round their waits, and two clocks never quite agree.
_WAIT_SHARE, _WAIT_SLACK = 0.9, 0.05


@dataclass(frozen=True, slots=True)
class Billed:
    model: str
    usage: Usage


def storm_changes(alignment: Alignment) -> Iterator[Change]:
    requests, usual = len(alignment.pairs), len(alignment.baseline.trace.compared_steps)
    if requests >= max(_FACTOR * usual, usual + _LEAST_MORE_REQUESTS):
        yield Change(Kind.STORM_REQUESTS, "requests", f"{requests}, baseline {usual}")
    prices = alignment.baseline.settings.prices
    yield from _cost(billed_in_baseline(alignment.baseline.trace), billed_in_run(alignment), prices)
    yield from _impatience(alignment)


def billed_in_baseline(trace: Trace) -> list[Billed]:
    return [
        Billed(step.decoded.model, step.decoded.turn.usage)
        for step in trace.model_steps
        if step.decoded.answer
    ]


def billed_in_run(alignment: Alignment) -> list[Billed]:
    """Rejected requests cost nothing, and an edited answer costs what the recorded one did."""
    billed, recorded = [], {step.number: step for step in alignment.baseline.trace.model_steps}
    for step in alignment.run.model_steps:
        served, source = step.decoded.exchange.served, step
        if served and served.label is not Label.LIVE and step.was_edited:
            source = recorded.get(served.source or 0, step)
        if not step.decoded.refused:
            billed.append(Billed(step.decoded.model, source.decoded.turn.usage))
    return billed


def _cost(usual: list[Billed], billed: list[Billed], prices: Mapping[str, Price]) -> Iterator[Change]:
    (usual_in, usual_out), (now_in, now_out) = _tokens(usual), _tokens(billed)
    same_models = len({each.model for each in usual + billed}) <= 1
    if not usual_in + usual_out or (same_models and now_in < 2 * usual_in and now_out < 2 * usual_out):
        return  # Spares the loading of the price list.
    before, after = dollars(usual, prices), dollars(billed, prices)
    if before and after is not None:
        if after >= _FACTOR * before * (1 - 1e-9):
            yield Change(Kind.STORM_COST, "cost", f"${after:.4f}, baseline ${before:.4f}")
    elif now_in + now_out >= _FACTOR * (usual_in + usual_out):
        yield Change(Kind.STORM_COST, "tokens", f"{now_in + now_out:,}, baseline {usual_in + usual_out:,}")


def _tokens(billed: list[Billed]) -> tuple[int, int]:
    return sum(each.usage.input_tokens for each in billed), sum(each.usage.output_tokens for each in billed)


def dollars(billed: list[Billed], prices: Mapping[str, Price]) -> float | None:
    costs = [price(each.model, each.usage, prices) for each in billed]
    return None if None in costs else sum(each or 0 for each in costs)


def _impatience(alignment: Alignment) -> Iterator[Change]:
    """Only a wait that a fault asked for counts: the baseline's own habits are no finding."""
    latest: dict[object, Exchange] = {}
    for pair in alignment.pairs:
        exchange, form = pair.step.decoded.exchange, pair.match.form
        key = (form.whole.key, form.model, exchange.branch)
        earlier, latest[key] = latest.get(key), exchange
        if not earlier or earlier.response.accepted or (earlier.served and earlier.served.edit is None):
            continue
        wait, waited = asked_wait(earlier.response), exchange.started - earlier.ended
        # A date has whole seconds only.
        slack = 1 if ":" in earlier.response.headers.get("retry-after") else _WAIT_SLACK
        if earlier.served and wait and 0 <= waited < wait * _WAIT_SHARE - slack:
            detail = f"retried after {waited:.1f} s, although told to wait {wait:g} s"
            yield Change(
                Kind.STORM_RETRY_AFTER, (pair.recorded or pair.step).title, detail, step=pair.step.number
            )
            return
