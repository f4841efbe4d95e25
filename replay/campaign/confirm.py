"""From groups to findings: each is shrunk, and then shown again in a plain process."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

from replay.campaign.findings.groups import Group, simplicity
from replay.campaign.findings.values import Finding, Mutant, Setup, Trial
from replay.campaign.messages import Evidence, RunRequest
from replay.campaign.running import Proven
from replay.campaign.shrink import shrunk
from replay.campaign.steps import SideBySide, Steps
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.judge.verdict import Verdict
from replay.runner.replaying import short_limit, time_limit

_MOST_MUTANTS_TRIED = 3
# A hang sits out its limit, and a storm its back-off, whether or not the fault itself delays.
_SLEEP = (Verdict.HANG, Verdict.STORM)


@dataclass(frozen=True)
class _Rerun:
    mutant: Mutant
    request: RunRequest
    trial: Trial
    evidence: Evidence


class Confirmations:
    def __init__(self, runs: SideBySide, setup: Setup, proven: Proven) -> None:
        self._runs, self._setup, self._proven = runs, setup, proven
        self._mutator = Mutator(proven.baseline.trace)
        self._expected: dict[str, list[Mutant]] = {}
        self._in_turn: dict[str, Group] = {}
        self._has_turn_begun = False

    def expect(self, mutant: Mutant, trial: Trial, seconds: float) -> None:
        """For each listed trial. If it stays the simplest of its cause, it is confirmed while others run."""
        proven, expected = self._proven, self._expected.setdefault(trial.cause, [])
        is_simplest = mutant is min([*expected, mutant], key=simplicity)
        if not (proven.execution.overlaps and is_simplest and len(expected) < _MOST_MUTANTS_TRIED):
            return
        expected.append(mutant)
        group = Group(trial, (mutant,))
        if trial.verdict is Verdict.HANG:
            seconds = short_limit(proven.seconds, self._mutator.edits(mutant.faults, mutant.seed))
        if proven.rehearsal and proven.rehearsal.held and seconds <= short_limit(proven.seconds, ()):
            self._in_turn[trial.cause] = group
            if not self._has_turn_begun:
                self._runs.begin(self._one_at_a_time())
        elif trial.verdict in _SLEEP:
            self._runs.begin(self._reruns(group, lambda: None))

    def _one_at_a_time(self) -> Steps[None]:
        """So that one held process does for all that are quick."""
        self._has_turn_begun = True
        while self._in_turn:
            cause = max(self._in_turn.values(), key=_sleepiness).trial.cause
            yield from self._reruns(self._in_turn.pop(cause), lambda: None)
        self._has_turn_begun = False

    def settle(
        self, groups: Sequence[Group], progress: Callable[[int], None]
    ) -> list[tuple[Finding, tuple[int, ...]]]:
        """Each group's finding, and the mutants whose verdict was not confirmed."""
        self._in_turn.clear()
        confirmed = count(1)
        # The long sleepers go first, and the others run while they sleep.
        order = sorted(groups, key=_sleepiness, reverse=True)
        works = [self._reruns(group, lambda: progress(next(confirmed))) for group in order]
        settled = {}
        for group, (reruns, trouble) in zip(order, self._runs.finish(works), strict=True):
            if not reruns:
                raise ReplayError(f"could not confirm {group.trial.cause}: {trouble}. Go on with --resume.")
            settled[group.trial.cause] = _settled(group, reruns, self._setup)
        return [settled[group.trial.cause] for group in groups]

    def _reruns(self, group: Group, on_confirmed: Callable[[], None]) -> Steps[tuple[list[_Rerun], str]]:
        """With the reason why the last run that could not be made was not."""
        first, reruns, trouble = group.mutants[0], [], ""
        smallest = yield from shrunk(RunRequest(0, first.faults, first.seed), group.trial.cause)
        for mutant, request in _attempts(group, smallest):
            is_hang = group.trial.verdict is Verdict.HANG
            (reply,) = yield [self._with_short_limit(request) if is_hang else request]
            if reply.trial is None or reply.evidence is None:
                trouble = "; ".join(reply.notes)
                continue
            reruns.append(_Rerun(mutant, reply.request, reply.trial, reply.evidence))
            if _confirms(reply.trial, group.trial):
                on_confirmed()
                break
        return reruns, trouble

    def _with_short_limit(self, request: RunRequest) -> RunRequest:
        edits = self._mutator.edits(request.faults, request.seed)
        full, short = time_limit(self._proven.baseline, edits), short_limit(self._proven.seconds, edits)
        return replace(request, timeout=short) if short < (self._setup.timeout or full) else request


def _sleepiness(group: Group) -> tuple[bool, float]:
    return group.trial.verdict in _SLEEP, group.mutants[0].wait


def _confirms(again: Trial, seen: Trial) -> bool:
    return (again.verdict, again.failed_check) == (seen.verdict, seen.failed_check)


def _attempts(group: Group, smallest: RunRequest) -> Iterator[tuple[Mutant, RunRequest]]:
    """The shrunk mutant, then the same as it was found, then those of other faults."""
    by_fault: dict[str, Mutant] = {}
    for mutant in group.mutants:
        by_fault.setdefault(mutant.fault, mutant)
    first = replace(smallest, confirms=group.trial)
    requests = {first: group.mutants[0]}
    for mutant in islice(dict.fromkeys([*by_fault.values(), *group.mutants]), _MOST_MUTANTS_TRIED):
        requests.setdefault(replace(first, faults=mutant.faults, seed=mutant.seed), mutant)
    return ((mutant, request) for request, mutant in requests.items())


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
