"""Retrying with no pause or no end, too little patience, or ten times the tokens."""

from collections.abc import Iterator
from statistics import median

from replay.judge.alignment import Alignment
from replay.judge.change import Change, Kind
from replay.trace.attempts import retries_in
from replay.traffic.cassette import Stopped

_TOKENS_FACTOR = 10
_MANY_RETRIES = 10
_SHORTEST_PAUSE = 0.1


def storm_changes(alignment: Alignment) -> Iterator[Change]:
    run, usual = alignment.run, alignment.baseline.trace
    stopped = run.cassette.outcome.stopped if run.cassette.outcome else None
    troubled = (each for each in run.attempts if any(s.was_edited for s in each) or not run.cassette.is_run)
    retried = [retries_in(each) for each in troubled]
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
