"""The steps that the settings require, or require to be closed."""

from collections.abc import Iterable, Iterator

from replay.judge.change import Change, Kind
from replay.settings.schema import Steps
from replay.trace.calls import tool_calls
from replay.trace.selector import selects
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
    patterns = tuple(patterns)
    writes = (each.number for each in trace.writes if selects(patterns, each))
    reads = (each for each in tool_calls(trace) if not each.writes and each.committed)
    return sorted([*writes, *(each.number for each in reads if each.is_named_by(patterns))])
