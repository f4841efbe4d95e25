"""The fewest and smallest edits that still end in the same way, for the same reason."""

from collections.abc import Iterator
from dataclasses import replace

from replay.campaign.messages import RunRequest
from replay.campaign.steps import Steps
from replay.faults.mutation.spec import ScheduleParameters, Spec, parse_spec
from replay.faults.parameters import SHORT_WAIT

_MOST_ROUNDS = 10


def shrunk(best: RunRequest, cause: str) -> Steps[RunRequest]:
    """A round takes the first simpler request that keeps the cause, so timing plays no part."""
    keeps_cause: dict[RunRequest, bool] = {}
    for _ in range(_MOST_ROUNDS):
        options = list(dict.fromkeys(_simpler(best)))
        if untried := [each for each in options if each not in keeps_cause]:
            for reply in (yield untried):
                keeps_cause[reply.request] = reply.trial is not None and reply.trial.cause == cause
        if (better := next(filter(keeps_cause.get, options), best)) == best:
            break
        best = better
    return best


def _simpler(request: RunRequest) -> Iterator[RunRequest]:
    faults = request.faults
    if len(faults) > 1:
        yield from (replace(request, faults=(fault,)) for fault in faults)
        yield from (replace(request, faults=faults[:at] + faults[at + 1 :]) for at in range(len(faults)))
    if request.seed:
        # The faults alone then repeat it.
        yield replace(request, seed=0)
    for at, text in enumerate(faults):
        spec = parse_spec(text)
        for smaller in map(str, _smaller(spec)):
            if smaller != str(spec):
                yield replace(request, faults=(*faults[:at], smaller, *faults[at + 1 :]))


def _smaller(spec: Spec) -> Iterator[Spec]:
    if spec.timing != ScheduleParameters():
        yield replace(spec, timing=ScheduleParameters())
    if (seconds := getattr(spec.fault, "seconds", None)) and seconds > SHORT_WAIT:
        # Just over half: a round figure might land exactly on a client's timeout, and so be flaky.
        for shorter in (SHORT_WAIT, seconds // 2 + 0.5):
            if SHORT_WAIT <= shorter < seconds:
                yield replace(spec, fault=spec.fault.given(seconds=shorter))
