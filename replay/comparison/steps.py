"""The steps that the settings require, or require to be closed."""

from collections.abc import Iterable, Iterator

from replay.comparison.change import Change, Kind
from replay.settings.schema import Steps
from replay.trace.nature import Nature, names_call
from replay.trace.steps import Trace


def step_changes(run: Trace, steps: Steps) -> Iterator[Change]:
    for pattern in steps.required:
        if not calls_made(run, [pattern]):
            yield Change(Kind.STEP_MISSING, pattern, "a required step that was not done")
    for pair in steps.pairs:
        begun = calls_made(run, [pair.begin])
        if len(begun) > len(calls_made(run, pair.end)):
            detail = f"begun and never closed by {' or '.join(pair.end)}"
            yield Change(Kind.STEP_UNCLOSED, pair.begin, detail, step=begun[-1])


def calls_made(trace: Trace, patterns: Iterable[str]) -> list[int]:
    """The numbers of the named calls that took place. Repeats under one idempotency key count once."""
    patterns = tuple(patterns)
    effects = {
        effect.idempotency_key or index: effect.number
        for index, effect in enumerate(trace.effects)
        if effect.committed and names_call(patterns, effect.tool, effect.request)
    }
    reads = [
        step.number
        for step in trace.steps
        if step.nature is Nature.READ and step.committed and names_call(patterns, step.tool, step.request)
    ]
    observed_reads = [
        tie.answered_in
        for tie in trace.ties
        if tie.result
        and not (use := trace.tools[tie.call.name]).intercepted
        and use.classed.nature is Nature.READ
        and names_call(patterns, tie.call.name, None)
    ]
    return sorted([*effects.values(), *reads, *observed_reads])
