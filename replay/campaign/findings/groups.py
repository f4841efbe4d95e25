"""From trials to a short, ranked list. It depends on no order of arrival, so shards can be merged."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from replay.campaign.findings.values import Finding, Mutant, Trial
from replay.faults.base import Likelihood
from replay.judge.verdict import HARMFUL, WORST_FIRST, Verdict

LIKELIEST_FIRST = tuple(Likelihood)
_FEWEST_LISTED, _LISTED_PER_EXCHANGE = 25, 4


@dataclass(frozen=True)
class Group:
    """The mutants of one cause, simplest first."""

    trial: Trial
    """That of the first mutant, as it was before any confirmation."""
    mutants: tuple[Mutant, ...]

    @property
    def likelihood(self) -> Likelihood:
        return min((mutant.likelihood for mutant in self.mutants), key=LIKELIEST_FIRST.index)


def simplicity(mutant: Mutant) -> tuple[int, float, bool, bool, int, int]:
    """Fewest edits, then the quickest to confirm in real time, then the fairest and the likeliest."""
    likelihood = LIKELIEST_FIRST.index(mutant.likelihood)
    return len(mutant.faults), round(mutant.wait), mutant.lasts, mutant.excused, likelihood, mutant.number


def as_first_seen(trial: Trial) -> Trial:
    return replace(trial, verdict=trial.suspected, suspected=None) if trial.suspected else trial


def is_listed(trial: Trial, fail_on: frozenset[Verdict] | None) -> bool:
    """Whatever would fail if it were not excused, and what a person must look at."""
    seen = replace(as_first_seen(trial), excused=False)
    if seen.verdict in (Verdict.PARTIAL, Verdict.UNCLEAR):
        return True
    return seen.fails_under(None) or (not trial.excused and seen.fails_under(fail_on))


def grouped(
    mutants: Mapping[int, Mutant], trials: Iterable[Trial], fail_on: frozenset[Verdict] | None
) -> list[Group]:
    by_cause = defaultdict(list)
    for trial in trials:
        if is_listed(trial, fail_on):
            by_cause[trial.cause].append(trial)
    groups = []
    for _, members in sorted(by_cause.items()):
        members.sort(key=lambda trial: simplicity(mutants[trial.mutant]))
        groups.append(Group(as_first_seen(members[0]), tuple(mutants[each.mutant] for each in members)))
    return groups


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    def rank(finding: Finding) -> tuple[bool, int, int, int, str]:
        harm, likelihood = WORST_FIRST.index(finding.verdict), LIKELIEST_FIRST.index(finding.likelihood)
        return not finding.fails, harm, likelihood, -finding.mutants, finding.id

    return tuple(sorted(findings, key=rank))


def folded(findings: Sequence[Finding], exchanges: int) -> tuple[Finding, ...]:
    """Past the limit, the verdict with the most findings has its last one folded into the one before."""
    kinds: dict[tuple[Verdict, bool], list[Finding]] = defaultdict(list)
    for finding in ranked(findings):
        kinds[finding.verdict, finding.fails].append(finding)
    for _ in range(len(findings) - max(_FEWEST_LISTED, _LISTED_PER_EXCHANGE * exchanges)):
        # Harm is folded last: each harmful cause needs a cure of its own.
        lists = [each for each in kinds.values() if len(each) > 1]
        longest = max(lists, key=lambda each: (each[0].verdict not in HARMFUL, len(each)))
        last = longest.pop()
        kept = longest[-1]
        longest[-1] = replace(kept, causes=kept.causes + last.causes, mutants=kept.mutants + last.mutants)
    return ranked(finding for each in kinds.values() for finding in each)
