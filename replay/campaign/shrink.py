"""The fewest and smallest edits that still end in the same way, for the same reason."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from replay.campaign.messages import RunRequest
from replay.campaign.running import WorkerPool
from replay.faults.mutation.spec import ScheduleParameters, Spec, parse_spec
from replay.faults.parameters import SHORT_WAIT

_MOST_ROUNDS = 10


def shrunk(pool: WorkerPool, requests: Sequence[RunRequest], causes: Sequence[str]) -> list[RunRequest]:
    """All of them advance together, a round at a time, so that the workers stay busy.

    An order's number is its index. A round takes the first simpler order that keeps the cause,
    whichever ends first, so the outcome does not depend on timing.
    """
    best = list(requests)
    keeps_cause: dict[RunRequest, bool] = {}
    for _ in range(_MOST_ROUNDS):
        options = [list(_simpler(request)) for request in best]
        untried = dict.fromkeys(request for each in options for request in each if request not in keeps_cause)
        for reply in pool.run(untried):
            cause = reply.trial.cause if reply.trial else None
            keeps_cause[reply.request] = cause == causes[reply.request.number]
        better = [next(filter(keeps_cause.get, each), old) for each, old in zip(options, best, strict=True)]
        if better == best:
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
