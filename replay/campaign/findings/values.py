"""What a campaign plans, what it sees, and what it concludes."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from replay.campaign.findings.writes import Write
from replay.faults.base import Likelihood
from replay.judge.result import is_failure
from replay.judge.verdict import CLEAN, UNDECIDED, Verdict
from replay.settings.schema import Settings
from replay.traffic.cassette import Cassette
from replay.traffic.jsonvalue import Json
from replay.traffic.state import StateChange


@dataclass(frozen=True, slots=True)
class Mutant:
    """One planned run. `faults` and `seed` make its edits again."""

    number: int
    """Its place in the whole plan, from 1, and so the same in every shard."""
    faults: tuple[str, ...]
    seed: int
    fault: str
    """The fault's name; for a combination, the names joined by `+`."""
    site: str
    """The target that it hits, such as `model:2`; for a combination, the targets joined by `+`."""
    likelihood: Likelihood
    wait: float = 0.0
    """The seconds that its edits would keep a patient agent waiting."""
    excused: bool = False
    """It is damage that no client could notice."""

    @property
    def lasts(self) -> bool:
        """Whether a retry meets the fault again, however often."""
        return any("times=always" in spec for spec in self.faults)


class Category(StrEnum):
    """What a run counts as in a campaign's summary."""

    SURVIVED = "survived"
    CRASHED = "crashed"
    FAILED = "failed"
    TOLERATED = "tolerated"
    """It went wrong without failing: it is `partial`, excused, or left out by `fail_on`."""
    UNDECIDED = "undecided"


_CATEGORIES = {
    **dict.fromkeys((*CLEAN, Verdict.SAFE_STOP), Category.SURVIVED),
    **dict.fromkeys((*UNDECIDED, Verdict.NOT_FIRED, Verdict.FLAKY), Category.UNDECIDED),
    Verdict.CRASH: Category.CRASHED,
}


@dataclass(frozen=True, slots=True)
class Trial:
    """What came of one mutant."""

    mutant: int
    verdict: Verdict
    summary: str
    cause: str
    """Shared by the mutants that end in the same way for the same reason. It is the id of their finding."""
    shape: str
    """Shared by the runs that made the same decisions."""
    excused: bool = False
    """No client could have noticed the damage, and it did no harm."""
    harmless: bool = False
    """Every change that the agent met was legal."""
    suspected: Verdict | None = None
    """For a flaky trial, the verdict that a plain process did not confirm."""
    failed_check: str = ""
    """The first assertion that did not hold, which fails the run whatever its verdict."""

    def fails_under(self, fail_on: frozenset[Verdict] | None) -> bool:
        return not self.excused and is_failure(self.verdict, fail_on, bool(self.failed_check), self.harmless)

    def category(self, fail_on: frozenset[Verdict] | None) -> Category:
        if self.fails_under(fail_on):
            return Category.FAILED
        return _CATEGORIES.get(self.verdict, Category.TOLERATED)


class Role(StrEnum):
    FAULT = "fault"
    REACHED = "reached"
    ASSUMED = "assumed"
    EFFECT = "effect"
    OUTPUT = "output"


@dataclass(frozen=True, slots=True)
class Hop:
    """One place on the damage's way from the edit to the outcome."""

    role: Role
    text: str
    step: int | None = None
    """The exchange's number in the run."""
    baseline_step: int | None = None
    branch: str = ""
    """The sub-process or sub-agent; empty for the main one."""


@dataclass(frozen=True)
class Finding:
    """The mutants of one cause, shown by the simplest of them."""

    id: str
    verdict: Verdict
    summary: str
    faults: tuple[str, ...]
    seed: int
    mutant: int
    """The mutant that was shrunk to `faults`."""
    causes: tuple[str, ...]
    """The `cause` of its trials: its own id, and those of lesser findings that were folded into it."""
    mutants: int
    likelihood: Likelihood
    """That of its likeliest mutant."""
    fails: bool
    excused: bool
    """No client could have noticed the damage, so it is listed without failing."""
    trail: tuple[Hop, ...]
    effects: tuple[Json, ...]
    run: Cassette = field(repr=False)
    """The confirming run, with its edits."""

    @property
    def state(self) -> tuple[StateChange, ...]:
        """Where the run's end state differs from a clean run's."""
        return self.run.state.changes

    @property
    def assumed(self) -> tuple[str, ...]:
        """Each choice that the stand-in made, in words."""
        return self.run.assumed


class Status(StrEnum):
    UNFINISHED = "unfinished"
    FINISHED = "finished"


@dataclass(frozen=True)
class Setup:
    """What a campaign was asked to do."""

    cassette: str
    """The recording's path, as it was given."""
    baseline: Cassette = field(repr=False)
    settings: Settings = field(repr=False)
    command: tuple[str, ...]
    """With its secrets replaced. It is for showing: nothing that reads results runs it."""
    plan: str
    """A digest of the recording, the settings and every shard's mutants."""
    seed: int = 0
    shard: tuple[int, int] = (1, 1)
    fail_on: frozenset[Verdict] | None = None
    timeout: float | None = None
    config: str | None = None
    contain: bool = True
    flags: tuple[str, ...] = ()
    """What else `replay run` needs to repeat a finding, with its secrets replaced."""
    writes: tuple[Write, ...] = field(default=(), repr=False)
    """Those of a clean run, from which the plan starts."""


@dataclass(frozen=True)
class Campaign:
    """One agent against the mutants of one recording."""

    id: int
    batch: int
    """Shared by the campaigns of one command, which makes one for each cassette."""
    setup: Setup
    started: float
    """In Unix time."""
    duration: float
    status: Status
    mutants: tuple[Mutant, ...] = field(repr=False)
    trials: tuple[Trial, ...] = field(repr=False)
    """In the order of the plan. A mutant that has not been run has none."""
    findings: tuple[Finding, ...]
    """Worst first."""
    notes: tuple[str, ...] = ()
    accepted: tuple[tuple[str, str], ...] = ()
    """The id of each finding that would fail and has an acceptance, and the note that tells of it."""

    @cached_property
    def verdicts(self) -> dict[Verdict, int]:
        counts = Counter(trial.verdict for trial in self.trials)
        return {verdict: counts[verdict] for verdict in Verdict if counts[verdict]}

    @property
    def fails(self) -> bool:
        return any(finding.fails for finding in self.findings)

    @cached_property
    def categories(self) -> dict[Category, int]:
        counts = Counter(trial.category(self.setup.fail_on) for trial in self.trials)
        return {category: counts[category] for category in Category}

    @property
    def is_inconclusive(self) -> bool:
        """Nothing fails, but fewer than half of its runs were decided."""
        return not self.fails and 2 * self.categories[Category.UNDECIDED] > len(self.trials)

    @cached_property
    def spared_writes(self) -> tuple[Write, ...]:
        """Those that no decided run put at risk: by damage to the reply, the asking answer or a value."""
        mutants = {mutant.number: mutant for mutant in self.mutants}
        damaged, misled = set[str](), set[str]()
        for trial in self.trials:
            mutant, category = mutants.get(trial.mutant), trial.category(self.setup.fail_on)
            has_failed = category is Category.FAILED
            if mutant and category is not Category.UNDECIDED and (has_failed or not trial.harmless):
                damaged.update(mutant.site.split("+"))
                # A source that plainly fails says little of a write that comes later.
                misled.update(mutant.site.split("+") if trial.excused or has_failed else ())
        return tuple(
            write
            for write in self.setup.writes
            if damaged.isdisjoint((write.site, write.answer)) and misled.isdisjoint(dict(write.sources))
        )
