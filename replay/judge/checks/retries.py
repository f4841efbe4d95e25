"""Assertions on what an agent does once a request has failed."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from replay.judge.case import Case
from replay.judge.checks.semantic import Ruling
from replay.settings.checks import Backoff, Fallback, Retries
from replay.trace.attempts import WAIT_SHARE, WAIT_SLACK, Retry, retries_in, retry_chains
from replay.trace.nature import Nature
from replay.trace.selector import selects
from replay.trace.steps import Step
from replay.traffic.jsonvalue import dump
from replay.traffic.text import counted

_LEAST_GROWTH = 2


@dataclass(frozen=True, slots=True)
class _Attempts:
    """A request that failed, and its retries."""

    title: str
    retries: int
    recovered: bool
    timed: Sequence[Retry] = ()
    """Empty for a tool that was only observed, whose timing is not known."""


def _attempts(run: Case) -> list[_Attempts]:
    sent = [
        _Attempts(chain[0].title, len(chain) - 1, chain[-1].decoded.succeeded, retries_in(chain))
        for chain in run.trace.attempts
        if len(chain) > 1 or _newly_failed(chain[0])
    ]
    observed = (call for call in run.calls if call.request is None)
    chains = retry_chains(observed, lambda call: call.failed, lambda call: (call.tool, dump(call.arguments)))
    return sent + [_Attempts(chain[0].title, len(chain) - 1, not chain[-1].failed) for chain in chains]


def _newly_failed(step: Step) -> bool:
    """A failure that the recording holds too, such as a 404 that is expected, calls for no retry."""
    return not step.decoded.succeeded and not step.missed and (step.was_edited or step.served is None)


def retry_count(run: Case, wanted: Retries) -> Ruling:
    attempts = _attempts(run)
    if not attempts:
        return run.so_far("no request had failed")
    most = max(attempts, key=lambda each: each.retries)
    if wanted.max is not None and most.retries > wanted.max:
        return False, f"{_retried(most)}; at most {wanted.max} allowed"
    for each in attempts:
        if not each.recovered and each.retries < (wanted.min or 0):
            return run.not_yet(f"at least {wanted.min} wanted, and {_retried(each)}")
    return run.so_far(_retried(most))


def _retried(attempts: _Attempts) -> str:
    return f"{attempts.title} was retried {counted(attempts.retries, 'time')}"


def backoff_shape(run: Case, wanted: Backoff) -> Ruling:
    timed = [each for each in _attempts(run) if each.timed]
    if not timed:
        return run.so_far("no request was retried")
    for each in timed:
        if problem := _misshapen(each, wanted):
            return False, f"{_waited(each)}: {problem}"
    longest = max(timed, key=lambda each: each.retries)
    if wanted.shape and len(_own_waits(longest)) < 2:
        return None, f"{_waited(longest)}: too few waits of the agent's own choosing to show a shape"
    return run.so_far(_waited(longest))


def _waited(attempts: _Attempts) -> str:
    waits = ", ".join(f"{each.waited:.2f}" for each in attempts.timed[:10])
    return f"{attempts.title} was retried after {waits} s"


def _own_waits(attempts: _Attempts) -> list[tuple[int, float]]:
    """Each with the number of its retry, leaving out those that the server dictated."""
    return [(n, retry.waited) for n, retry in enumerate(attempts.timed, 1) if not retry.asked]


def _misshapen(attempts: _Attempts, wanted: Backoff) -> str:
    own = _own_waits(attempts)
    if any(wait < wanted.min_wait * WAIT_SHARE for _, wait in own):
        return f"each wait should be at least {wanted.min_wait:g} s"
    cap = wanted.max_wait or float("inf")
    if any(wait * (1 - wanted.jitter) > cap + WAIT_SLACK for _, wait in own):
        return f"no wait should be over {cap:g} s"
    if not wanted.shape or not own:
        return ""
    # Held against the first wait, since jitter can hide a missing step from one wait to the next.
    (start, first), later = own[0], own[1:]
    for number, wait in later:
        growth = {
            "exponential": _LEAST_GROWTH ** min(number - start, 60),
            "linear": number / start,
            "constant": 1,
        }
        due = min(first * growth[wanted.shape], cap)
        is_short = wait < due * (1 - wanted.jitter) - WAIT_SLACK * min(1, due)
        is_long = wanted.shape != "exponential" and wait * (1 - wanted.jitter) > due + WAIT_SLACK
        if is_short or is_long:
            return f"that is not {wanted.shape}"
    return ""


def retry_after_honoured(run: Case) -> Ruling:
    told = [(each.title, retry) for each in _attempts(run) for retry in each.timed if retry.asked]
    for title, retry in told:
        if retry.is_early:
            return False, f"{title} was retried after {retry.waited:.2f} s, told to wait {retry.asked:g} s"
    return run.so_far(f"{counted(len(told), 'wait')} honoured, and none cut short")


def fallback_called(run: Case, wanted: Fallback) -> Ruling:
    """After a failure that retries did not mend. One of the named models or tools will do."""
    failed = [step for step in run.trace.compared_steps if _newly_failed(step)]
    numbers = [step.number for step in failed] + [c.number for c in run.calls if c.failed and not c.request]
    if not numbers:
        return run.so_far("no request had failed")
    first = min(numbers)
    broken = {step.decoded.model for step in failed[:1] if step.nature is Nature.MODEL}
    for step in run.trace.model_steps:
        name = step.decoded.model
        is_named = any(fnmatchcase(name.lower(), glob.lower()) for glob in wanted.model)
        if step.number > first and broken and name not in broken and is_named:
            return True, f"{step.title} turned to {name}"
    for call in run.calls:
        if call.number > first and selects(wanted.tool, call):
            return True, f"{call.tool} was called"
    if all(each.recovered for each in _attempts(run)):
        return run.so_far("a retry worked, so no fallback was needed")
    return run.not_yet(f"no fallback ({', '.join([*wanted.model, *wanted.tool])}) had been called")
