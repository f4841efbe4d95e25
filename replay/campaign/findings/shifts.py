"""What changed between two agents under the very same mutants."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from replay.campaign.findings.values import Campaign, Finding, Trial
from replay.judge.verdict import Verdict


@dataclass(frozen=True)
class Shift:
    before: Campaign
    after: Campaign

    @cached_property
    def pairs(self) -> list[tuple[Trial, Trial]]:
        earlier = {trial.mutant: trial for trial in self.before.trials}
        return [(earlier[trial.mutant], trial) for trial in self.after.trials if trial.mutant in earlier]

    @cached_property
    def moves(self) -> list[tuple[Verdict, Verdict, int]]:
        """How many mutants went from one verdict to another, the most first."""
        counts = Counter((old.verdict, new.verdict) for old, new in self.pairs if old.verdict != new.verdict)
        return [(old, new, count) for (old, new), count in counts.most_common()]

    @cached_property
    def failing(self) -> tuple[frozenset[int], frozenset[int]]:
        """The mutants that fail before, and after."""
        fail_on = self.after.setup.fail_on
        return (
            frozenset(old.mutant for old, _ in self.pairs if old.fails_under(fail_on)),
            frozenset(new.mutant for _, new in self.pairs if new.fails_under(fail_on)),
        )

    @property
    def fixed(self) -> list[Finding]:
        return _without(self.before, self.after)

    @property
    def new(self) -> list[Finding]:
        return _without(self.after, self.before)

    @property
    def kept(self) -> list[Finding]:
        new = {finding.id for finding in self.new}
        return [finding for finding in self.after.findings if finding.fails and finding.id not in new]

    @property
    def is_worse(self) -> bool:
        before, after = self.failing
        return bool(self.new or after - before)


def _without(campaign: Campaign, other: Campaign) -> list[Finding]:
    shared = {cause for finding in other.findings if finding.fails for cause in finding.causes}
    return [finding for finding in campaign.findings if finding.fails and not shared & set(finding.causes)]
