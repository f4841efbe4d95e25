"""From groups to findings: each is shrunk, and then shown again in a plain process."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from replay.campaign.orders import Crew, Evidence, Order
from replay.campaign.shrink import shrunk
from replay.comparison.finding_groups import Group
from replay.comparison.findings import Finding, Mutant, Setup, Trial
from replay.comparison.verdict import Verdict
from replay.errors import ReplayError
from replay.mutation.mutator import Mutator
from replay.runner.proving import Proof
from replay.runner.replaying import injected_waits, time_limit

_MOST_MUTANTS_TRIED = 3
_CLEAN_RUNS_IN_A_HANG, _HANG_MARGIN = 2, 2.0


@dataclass(frozen=True)
class _Rerun:
    mutant: Mutant
    order: Order
    trial: Trial
    evidence: Evidence


@dataclass(frozen=True)
class Settled:
    finding: Finding
    flaky: tuple[int, ...]
    """The mutants whose verdict was not confirmed."""


def settle(
    crew: Crew, groups: Sequence[Group], setup: Setup, proven: Proof, progress: Callable[[int], None]
) -> list[Settled]:
    firsts = [Order(at, group.mutants[0].faults, group.mutants[0].seed) for at, group in enumerate(groups)]
    smallest = shrunk(crew, firsts, [group.trial.cause for group in groups])
    attempts = {at: _attempts(group, smallest[at]) for at, group in enumerate(groups)}
    reruns: list[list[_Rerun]] = [[] for _ in groups]
    troubles: dict[int, str] = {}
    mutator = Mutator(proven.baseline.trace)
    confirmed = 0
    while turn := {at: attempt for at, each in attempts.items() if (attempt := next(each, None))}:
        orders = [
            _with_short_limit(order, setup, proven, mutator)
            if groups[at].trial.verdict is Verdict.HANG
            else order
            for at, (_, order) in turn.items()
        ]
        # The long sleepers start first, and the others run while they sleep.
        for report in crew.run(sorted(orders, key=lambda order: -turn[order.number][0].wait)):
            at = report.order.number
            if report.trial is None or report.evidence is None:
                troubles[at] = "; ".join(report.notes)
                continue
            reruns[at].append(_Rerun(turn[at][0], report.order, report.trial, report.evidence))
            if _confirms(report.trial, groups[at].trial):
                del attempts[at]
                progress(confirmed := confirmed + 1)
    for at, trouble in troubles.items():
        if not reruns[at]:
            raise ReplayError(f"could not confirm {groups[at].trial.cause}: {trouble}. Go on with --resume.")
    return [_settled(group, each, setup) for group, each in zip(groups, reruns, strict=True)]


def _confirms(again: Trial, seen: Trial) -> bool:
    return (again.verdict, again.failed_check) == (seen.verdict, seen.failed_check)


def _attempts(group: Group, smallest: Order) -> Iterator[tuple[Mutant, Order]]:
    """The shrunk mutant, then the same as it was found, then those of other faults."""
    by_fault: dict[str, Mutant] = {}
    for mutant in group.mutants:
        by_fault.setdefault(mutant.fault, mutant)
    orders = {replace(smallest, confirms=True): group.mutants[0]}
    for mutant in islice(dict.fromkeys([*by_fault.values(), *group.mutants]), _MOST_MUTANTS_TRIED):
        orders.setdefault(Order(smallest.number, mutant.faults, mutant.seed, confirms=True), mutant)
    return ((mutant, order) for order, mutant in orders.items())


def _with_short_limit(order: Order, setup: Setup, proven: Proof, mutator: Mutator) -> Order:
    """The campaign's own run has sat out the whole limit, so this one need only get stuck again."""
    baseline = proven.baseline
    edits = mutator.edits(order.faults, order.seed)
    full, injected = time_limit(baseline, edits), injected_waits(edits)
    short = math.ceil(_CLEAN_RUNS_IN_A_HANG * proven.seconds + _HANG_MARGIN + injected)
    return replace(order, timeout=float(short)) if short < (setup.timeout or full) else order


def _settled(group: Group, reruns: Sequence[_Rerun], setup: Setup) -> Settled:
    seen, rerun = group.trial, reruns[-1]
    if _confirms(rerun.trial, seen):
        flaky = tuple({each.mutant.number for each in reruns} - {rerun.mutant.number})
        verdict, fails, count = seen.verdict, seen.fails_under(setup.fail_on), len(group.mutants) - len(flaky)
        summary = seen.summary if rerun.order.timeout else rerun.trial.summary
    else:
        # A re-run that fails in another way still fails.
        rerun = next((each for each in reruns if each.trial.fails_under(setup.fail_on)), reruns[0])
        flaky = tuple(mutant.number for mutant in group.mutants)
        verdict, count = Verdict.FLAKY, len(flaky)
        fails = rerun.trial.fails_under(setup.fail_on) or replace(seen, verdict=verdict).fails_under(
            setup.fail_on
        )
        summary = f"{seen.verdict} once, but {rerun.trial.verdict} in a plain process: {seen.summary}"
    finding = Finding(
        id=seen.cause,
        verdict=verdict,
        summary=summary,
        faults=rerun.order.faults,
        seed=rerun.order.seed,
        mutant=rerun.mutant.number,
        causes=(seen.cause,),
        mutants=count,
        likelihood=group.likelihood,
        fails=fails,
        excused=seen.excused,
        trail=rerun.evidence.trail,
        effects=rerun.evidence.effects,
        run=rerun.evidence.run,
    )
    return Settled(finding, flaky)
