"""What a command that asks a real model may cost, and what it did."""

import sys
from collections.abc import Iterable

from replay.playback.baseline import Baseline
from replay.runner.fallback.account import Account
from replay.runner.fallback.options import ASSUMED_PRICE, Live, ModelFallback, cost_of
from replay.trace.prices import BYTES_PER_TOKEN, Model, price
from replay.trace.steps import Step
from replay.traffic.conversation import Usage
from replay.traffic.text import counted, one_line


def announce(fallback: ModelFallback, runs: Iterable[tuple[Baseline, int]]) -> None:
    """Whoever is about to spend money is told, from Python too."""
    if fallback.real_model:
        print(estimate(fallback.real_model, runs), file=sys.stderr)


def estimate(real_model: Live, runs: Iterable[tuple[Baseline, int]]) -> str:
    """For so many runs of each recording, if the model had to answer every one of their turns."""
    total, calls, tokens, cost, unpriced = 0, 0, 0, 0.0, set()
    for baseline, count in runs:
        total += count
        for step in (step for step in baseline.trace.model_steps if step.decoded.answer):
            usage = _usage(step)
            model = Model(real_model.model or step.decoded.model, real_model.model_url or step.request.url)
            calls += count
            tokens += count * (usage.input_tokens + usage.output_tokens)
            cost += count * cost_of(real_model, baseline.settings, model, usage)
            if real_model.price is None and price(model, Usage(1, 1), baseline.settings.prices) is None:
                unpriced.add(one_line(model.name, 60) or "the model")
    caps = _amounts(real_model.max_calls, real_model.max_tokens, real_model.max_cost)
    text = (
        f"Live estimate for {counted(total, 'run')}, if the model answers every turn of each: "
        f"{_amounts(calls, tokens, cost)}. Caps: {caps}."
    )
    if unpriced:
        rate_in, rate_out = ASSUMED_PRICE
        text += (
            f" The price of {', '.join(sorted(unpriced))} is unknown, so it counts as ${rate_in:g} and "
            f"${rate_out:g} for a million tokens in and out; set it with --price."
        )
    return text


def spending(fallback: ModelFallback) -> tuple[str, ...]:
    """A note on what has been spent so far, if anything could be."""
    if fallback.real_model is None:
        return ()
    spent = Account(fallback.account, fallback.real_model).spent()
    kept = f" Commit {fallback.folder} to repeat this offline." if spent.calls and fallback.folder else ""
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
