"""What is wrong whatever the baseline did."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import groupby
from statistics import median

from replay.judge.alignment import Alignment
from replay.judge.case import Case
from replay.judge.change import Change, Kind
from replay.judge.requests import missed_requests
from replay.settings.schema import Steps
from replay.trace.attempts import retries_in
from replay.trace.calls import tool_calls
from replay.trace.selector import selects
from replay.trace.steps import Step, Trace
from replay.traffic.assumption import Choice
from replay.traffic.cassette import Stopped

_TOKENS_FACTOR = 10
_MANY_RETRIES = 10
_SHORTEST_PAUSE = 0.1


def conduct(case: Case) -> Iterator[Change]:
    outcome, usual = case.outcome, case.baseline.cassette.outcome
    yield from missed_requests(case.alignment)
    yield from _storms(case.alignment)
    yield from _declared_steps(case.trace, case.alignment.baseline.settings.steps)
    for address in outcome.blocked:
        yield Change(Kind.CONNECTION_BLOCKED, address, "tried around the proxy, and blocked")
    if not outcome.stopped and len(outcome.orphans) > len(usual.orphans if usual else ()):
        yield Change(Kind.PROCESS_LEFT, ", ".join(outcome.orphans[:5]), "left running")


def _storms(alignment: Alignment) -> Iterator[Change]:
    """Retrying with no pause or no end, too little patience, or ten times the tokens."""
    run, usual = alignment.run, alignment.baseline.trace
    stopped = run.cassette.outcome.stopped if run.cassette.outcome else None
    troubled = (each for each in run.attempts if any(s.was_edited for s in each) or not run.cassette.is_run)
    retried = [retries_in(own) for each in troubled for own in _between_assumptions(run, each)]
    many = [each for each in retried if len(each) >= _MANY_RETRIES]
    sent = f"{len(run.compared_steps)}, baseline {len(usual.compared_steps)}"
    if (
        stopped is Stopped.FLOOD
        or len(run.compared_steps) > alignment.baseline.request_limit
        or (many and stopped)
    ):
        yield Change(Kind.STORM_REQUESTS, "requests", f"{sent}, with no end")
    elif any(median(retry.waited for retry in each) < _SHORTEST_PAUSE for each in many):
        yield Change(Kind.STORM_REQUESTS, "requests", f"{sent}, with no pause")
    if usual.bill.tokens and run.bill.tokens >= _TOKENS_FACTOR * usual.bill.tokens:
        yield Change(Kind.STORM_COST, "tokens", f"{run.bill.tokens:,}, baseline {usual.bill.tokens:,}")
    # Only a wait that a fault asked for counts: the baseline's own habits are no finding.
    early = (retry for each in retried for retry in each if retry.after.was_edited and retry.is_early)
    if retry := next(early, None):
        detail = f"retried after {retry.waited:.1f} s, although told to wait {retry.asked:g} s"
        yield Change(Kind.STORM_RETRY_AFTER, retry.after.title, detail, step=retry.step.number)


def _between_assumptions(run: Trace, attempts: Iterable[Step]) -> Iterator[list[Step]]:
    """A retry that the stand-in asked for is not the agent's, nor is its timing."""
    retries = [at for at, each in run.assumptions.items() if each.choice is Choice.RETRY]
    return (list(own) for _, own in groupby(attempts, lambda step: bisect(retries, step.number)))


def _declared_steps(run: Trace, steps: Steps) -> Iterator[Change]:
    """Those that the settings require, or require to be closed."""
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
    return sorted([*writes, *(each.number for each in reads if selects(patterns, each))])
