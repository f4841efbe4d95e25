"""What a live command may cost, and what it did."""

import sys
from collections.abc import Iterable

from replay.model.conversation import Usage
from replay.model.text import counted, one_line
from replay.playback.baseline import Baseline
from replay.runner.live.account import Account
from replay.runner.live.options import ASSUMED_PRICE, Live, Onward, Tariff
from replay.trace.prices import BYTES_PER_TOKEN
from replay.trace.steps import Step


def announce(onward: Onward, runs: Iterable[tuple[Baseline, int]]) -> None:
    """Whoever is about to spend money is told, from Python too."""
    if onward.live:
        print(estimate(onward.live, runs), file=sys.stderr)


def estimate(live: Live, runs: Iterable[tuple[Baseline, int]]) -> str:
    """For so many runs of each recording, if the model had to answer every one of their turns."""
    total, calls, tokens, cost, unpriced = 0, 0, 0, 0.0, set()
    for baseline, count in runs:
        tariff = Tariff(live, baseline.settings)
        total += count
        for step in (step for step in baseline.trace.model_steps if step.decoded.answer):
            usage, model = _usage(step), live.model or step.decoded.model
            calls += count
            tokens += count * (usage.input_tokens + usage.output_tokens)
            cost += count * tariff.cost(model, usage)
            unpriced |= set() if tariff.is_known(model) else {one_line(model, 60) or "the model"}
    text = (
        f"Live estimate for {counted(total, 'run')}, if the model answers every turn of each: "
        f"{_amounts(calls, tokens, cost)}. Caps: {_amounts(live.max_calls, live.max_tokens, live.max_cost)}."
    )
    if unpriced:
        rate_in, rate_out = ASSUMED_PRICE
        text += (
            f" The price of {', '.join(sorted(unpriced))} is unknown, so it counts as ${rate_in:g} and "
            f"${rate_out:g} for a million tokens in and out; set it with --price."
        )
    return text


def spending(onward: Onward) -> tuple[str, ...]:
    """A note on what has been spent so far, if anything could be."""
    if onward.live is None:
        return ()
    spent = Account(onward.account, onward.live).spent()
    kept = f" Commit {onward.folder} to repeat this offline." if spent.calls and onward.folder else ""
    return (f"Spent live: {_amounts(spent.calls, spent.tokens, spent.cost)}.{kept}",)


def _usage(step: Step) -> Usage:
    turn = step.decoded.turn
    said = len(turn.text) + sum(len(str(call)) for call in turn.calls)
    return Usage(
        turn.usage.input_tokens or len(step.request.body) // BYTES_PER_TOKEN,
        turn.usage.output_tokens or said // BYTES_PER_TOKEN,
    )


def _amounts(calls: int, tokens: int, cost: float) -> str:
    return f"{counted(calls, 'call')}, {counted(tokens, 'token')}, ${cost:,.{4 if 0 < cost < 0.1 else 2}f}"
