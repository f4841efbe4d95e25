"""Assertions on what an agent does once a request has failed."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise

from replay.checks.calls import Call
from replay.checks.reading import Reading
from replay.checks.semantic import Ruling
from replay.model.jsonvalue import dump
from replay.model.text import counted
from replay.settings.checks import Backoff, Fallback, Retries
from replay.trace.nature import Nature
from replay.trace.steps import Step
from replay.trace.waits import asked_wait

# Clients round their waits, and two clocks never quite agree.
_WAIT_SHARE, _WAIT_SLACK = 0.9, 0.05
_LEAST_GROWTH = 2


@dataclass(frozen=True, slots=True)
class _Attempts:
    """A request that failed, and its retries."""

    title: str
    retries: int
    recovered: bool
    steps: tuple[Step, ...] = ()
    """Empty for a tool that was only observed, whose timing is not known."""

    @property
    def waits(self) -> list[float]:
        exchanges = [step.decoded.exchange for step in self.steps]
        return [max(0.0, later.started - earlier.ended) for earlier, later in pairwise(exchanges)]


def _attempts(run: Reading) -> list[_Attempts]:
    chains: list[list[Step]] = []
    ending_at: dict[int, list[Step]] = {}
    for pair in run.result.alignment.pairs:
        earlier = pair.repeats
        is_retry = earlier and (not earlier.decoded.succeeded or earlier.was_edited)
        chain = ending_at.pop(earlier.number) if earlier and is_retry else []
        if not chain:
            chains.append(chain)
        chain.append(pair.step)
        ending_at[pair.step.number] = chain
    sent = [
        _Attempts(chain[0].title, len(chain) - 1, chain[-1].decoded.succeeded, tuple(chain))
        for chain in chains
        if len(chain) > 1 or _newly_failed(chain[0])
    ]
    return sent + _observed_attempts(run.calls)


def _newly_failed(step: Step) -> bool:
    """A failure that the recording holds too, such as a 404 that is expected, calls for no retry."""
    served = step.decoded.exchange.served
    return not step.decoded.succeeded and not step.missed and (step.was_edited or served is None)


def _observed_attempts(calls: list[Call]) -> list[_Attempts]:
    chains: list[list[Call]] = []
    failing: dict[tuple[str, str], list[Call]] = {}
    for call in calls:
        if call.request is None:
            key = (call.tool, dump(call.arguments))
            chain = failing.pop(key, [])
            if call.failed and not chain:
                chains.append(chain)
            chain.append(call)
            if call.failed:
                failing[key] = chain
    return [_Attempts(chain[0].title, len(chain) - 1, not chain[-1].failed) for chain in chains]


def retry_count(run: Reading, wanted: Retries) -> Ruling:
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


def backoff_shape(run: Reading, wanted: Backoff) -> Ruling:
    timed = [each for each in _attempts(run) if each.waits]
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
    return f"{attempts.title} was retried after {', '.join(f'{wait:.2f}' for wait in attempts.waits[:10])} s"


def _own_waits(attempts: _Attempts) -> list[tuple[int, float]]:
    """Each with the number of its retry, leaving out those that the server dictated."""
    waits = zip(attempts.steps, attempts.waits, strict=False)
    return [(n, wait) for n, (step, wait) in enumerate(waits, 1) if not asked_wait(step.decoded.response)]


def _misshapen(attempts: _Attempts, wanted: Backoff) -> str:
    own = _own_waits(attempts)
    if any(wait < wanted.min_wait * _WAIT_SHARE for _, wait in own):
        return f"each wait should be at least {wanted.min_wait:g} s"
    cap = wanted.max_wait or float("inf")
    if any(wait * (1 - wanted.jitter) > cap + _WAIT_SLACK for _, wait in own):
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
        is_short = wait < due * (1 - wanted.jitter) - _WAIT_SLACK * min(1, due)
        is_long = wanted.shape != "exponential" and wait * (1 - wanted.jitter) > due + _WAIT_SLACK
        if is_short or is_long:
            return f"that is not {wanted.shape}"
    return ""


def retry_after_honoured(run: Reading) -> Ruling:
    kept = 0
    for attempts in _attempts(run):
        for step, waited in zip(attempts.steps, attempts.waits, strict=False):
            response = step.decoded.response
            if wait := asked_wait(response):
                # A date has whole seconds only.
                slack = 1 if ":" in response.headers.get("retry-after") else _WAIT_SLACK
                if waited < wait * _WAIT_SHARE - slack:
                    return (
                        False,
                        f"{attempts.title} was retried after {waited:.2f} s, told to wait {wait:g} s",
                    )
                kept += 1
    return run.so_far(f"{counted(kept, 'wait')} honoured, and none cut short")


def fallback_called(run: Reading, wanted: Fallback) -> Ruling:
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
        if call.number > first and call.is_named_by(wanted.tool):
            return True, f"{call.tool} was called"
    if all(each.recovered for each in _attempts(run)):
        return run.so_far("a retry worked, so no fallback was needed")
    return run.not_yet(f"no fallback ({', '.join([*wanted.model, *wanted.tool])}) had been called")
