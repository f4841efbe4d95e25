"""From groups to findings: each is shrunk, and then shown again in a plain process."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

from replay.campaign.findings.groups import Group
from replay.campaign.findings.values import Finding, Mutant, Setup, Trial
from replay.campaign.messages import Evidence, RunRequest
from replay.campaign.running import WorkerPool
from replay.campaign.shrink import shrunk
from replay.campaign.steps import SideBySide, Steps
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.judge.verdict import Verdict
from replay.runner.proving import Proof
from replay.runner.replaying import injected_waits, time_limit

_MOST_MUTANTS_TRIED = 3
_CLEAN_RUNS_IN_A_HANG, _HANG_MARGIN = 2, 2.0


@dataclass(frozen=True)
class _Rerun:
    mutant: Mutant
    request: RunRequest
    trial: Trial
    evidence: Evidence


def settle(
    pool: WorkerPool, groups: Sequence[Group], setup: Setup, proven: Proof, progress: Callable[[int], None]
) -> list[tuple[Finding, tuple[int, ...]]]:
    """Each group's finding, and the mutants whose verdict was not confirmed."""
    mutator = Mutator(proven.baseline.trace)

    def reruns_of(at: int, group: Group) -> Steps[list[_Rerun]]:
        first, reruns, trouble = group.mutants[0], [], ""
        smallest = yield from shrunk(RunRequest(at, first.faults, first.seed), group.trial.cause)
        for mutant, request in _attempts(group, smallest):
            is_hang = group.trial.verdict is Verdict.HANG
            (reply,) = yield [_with_short_limit(request, setup, proven, mutator) if is_hang else request]
            if reply.trial is None or reply.evidence is None:
                trouble = "; ".join(reply.notes)
                continue
            reruns.append(_Rerun(mutant, reply.request, reply.trial, reply.evidence))
            if _confirms(reply.trial, group.trial):
                progress(next(confirmed))
                break
        if not reruns:
            raise ReplayError(f"could not confirm {group.trial.cause}: {trouble}. Go on with --resume.")
        return reruns

    confirmed = count(1)
    # The long sleepers go first, and the others run while they sleep.
    order = sorted(enumerate(groups), key=lambda each: _sleepiness(each[1]), reverse=True)
    reruns = SideBySide({at: reruns_of(at, group) for at, group in order}).finish(pool)
    return [_settled(group, reruns[at], setup) for at, group in enumerate(groups)]


def _sleepiness(group: Group) -> tuple[bool, float]:
    """A hang sits out its limit, and a storm its back-off, whether or not the fault itself delays."""
    return group.trial.verdict in (Verdict.HANG, Verdict.STORM), group.mutants[0].wait


def _confirms(again: Trial, seen: Trial) -> bool:
    return (again.verdict, again.failed_check) == (seen.verdict, seen.failed_check)


def _attempts(group: Group, smallest: RunRequest) -> Iterator[tuple[Mutant, RunRequest]]:
    """The shrunk mutant, then the same as it was found, then those of other faults."""
    by_fault: dict[str, Mutant] = {}
    for mutant in group.mutants:
        by_fault.setdefault(mutant.fault, mutant)
    requests = {replace(smallest, confirms=True): group.mutants[0]}
    for mutant in islice(dict.fromkeys([*by_fault.values(), *group.mutants]), _MOST_MUTANTS_TRIED):
        requests.setdefault(RunRequest(smallest.number, mutant.faults, mutant.seed, confirms=True), mutant)
    return ((mutant, request) for request, mutant in requests.items())


def _with_short_limit(request: RunRequest, setup: Setup, proven: Proof, mutator: Mutator) -> RunRequest:
    """The campaign's own run has sat out the whole limit, so this one need only get stuck again."""
    baseline = proven.baseline
    edits = mutator.edits(request.faults, request.seed)
    full, injected = time_limit(baseline, edits), injected_waits(edits)
    short = math.ceil(_CLEAN_RUNS_IN_A_HANG * proven.seconds + _HANG_MARGIN + injected)
    return replace(request, timeout=float(short)) if short < (setup.timeout or full) else request


def _settled(group: Group, reruns: Sequence[_Rerun], setup: Setup) -> tuple[Finding, tuple[int, ...]]:
    seen, rerun = group.trial, reruns[-1]
    if _confirms(rerun.trial, seen):
        flaky = tuple({each.mutant.number for each in reruns} - {rerun.mutant.number})
        verdict, fails, mutants = (
            seen.verdict,
            seen.fails_under(setup.fail_on),
            len(group.mutants) - len(flaky),
        )
        summary = seen.summary if rerun.request.timeout else rerun.trial.summary
    else:
        # A re-run that fails in another way still fails.
        rerun = next((each for each in reruns if each.trial.fails_under(setup.fail_on)), reruns[0])
        flaky = tuple(mutant.number for mutant in group.mutants)
        verdict, mutants = Verdict.FLAKY, len(flaky)
        fails = rerun.trial.fails_under(setup.fail_on) or replace(seen, verdict=verdict).fails_under(
            setup.fail_on
        )
        summary = f"{seen.verdict} once, but {rerun.trial.verdict} in a plain process: {seen.summary}"
    finding = Finding(
        id=seen.cause,
        verdict=verdict,
        summary=summary,
        faults=rerun.request.faults,
        seed=rerun.request.seed,
        mutant=rerun.mutant.number,
        causes=(seen.cause,),
        mutants=mutants,
        likelihood=group.likelihood,
        fails=fails,
        excused=seen.excused,
        trail=rerun.evidence.trail,
        effects=rerun.evidence.effects,
        run=rerun.evidence.run,
    )
    return finding, flaky
