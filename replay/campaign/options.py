"""What a campaign can be asked."""

import math
import os
import re
from dataclasses import dataclass, field

from replay.errors import ReplayError
from replay.faults.parameters import MAX_SECONDS, read_seconds
from replay.judge.verdict import Verdict
from replay.runner.scoring import Scoring
from replay.store.files import DEFAULT_DATABASE, AnyPath

MAX_WORKERS = 256
MAX_MUTANTS = 1_000_000
_MOST_DEFAULT_WORKERS = 16


@dataclass(frozen=True)
class Execution:
    """Where and how the runs are made. None of it changes a verdict."""

    workers: int | None = None
    """By default one for each core. With 1, no two runs of the agent are ever alive together."""
    plain: bool = False
    """A fresh process for every run, in real time."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers stand in for ours."""
    allow_real_tools: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise ReplayError(f"the number of workers must be from 1 to {MAX_WORKERS}, not {self.workers}.")

    @property
    def overlaps(self) -> bool:
        """Whether a run may start while others are asleep."""
        return self.workers != 1

    @property
    def processes(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.workers or min(cores or 1, _MOST_DEFAULT_WORKERS)


@dataclass(frozen=True)
class CampaignOptions:
    faults: tuple[str, ...] = ()
    """Specs, whose names may be globs, that narrow the set."""
    rules: tuple[AnyPath, ...] = ()
    """Rule tables, folders or packs, each of whose rules narrows it as a spec does."""
    budget: int | None = None
    """The most mutants for each cassette, over all shards."""
    time: float | None = None
    """The minutes after which no further mutant starts, shared by the cassettes."""
    seed: int = 0
    fuzz: bool = False
    shard: tuple[int, int] = (1, 1)
    fail_on: frozenset[Verdict] | None = None
    resume: bool = False
    db: AnyPath = DEFAULT_DATABASE
    config: str | None = None
    """The file that the settings came from, for the command that repeats a finding."""
    policy: tuple[AnyPath, ...] = ()
    """The files of the policies that were added to them, for the same."""
    accepted: AnyPath | None = None
    """The file of accepted findings; by default ./replay-accepted.yaml, if there is one."""
    execution: Execution = Execution()
    scoring: Scoring = field(default_factory=Scoring)

    def __post_init__(self) -> None:
        if self.budget is not None and not 1 <= self.budget <= MAX_MUTANTS:
            raise ReplayError(f"the budget must be from 1 to {MAX_MUTANTS:,} runs, not {self.budget:,}.")
        if not 0 <= self.seed < 2**63:
            raise ReplayError(f"the seed must be from 0 to 2**63 - 1, not {self.seed}.")
        if not 1 <= self.shard[0] <= self.shard[1] <= MAX_MUTANTS:
            raise ReplayError(f"there is no shard {self.shard[0]}/{self.shard[1]}. In K/N, K is from 1 to N.")
        if self.fuzz and self.shard[1] > 1:
            raise ReplayError(
                "--fuzz steers by all the results so far, which a shard does not see. "
                "Use --scheduler, or give each machine its own --seed."
            )


def parse_minutes(given: float | str | None) -> float | None:
    """A bare number is minutes. Text may have a unit, as `90s` and `2h` do."""
    if given is None:
        return None
    seconds = read_seconds(given.strip()) if isinstance(given, str) else None
    try:
        minutes = seconds / 60 if isinstance(seconds, float) else float(given)
    except (TypeError, ValueError, OverflowError):
        minutes = math.nan
    if not 0 < minutes <= MAX_SECONDS / 60:
        raise ReplayError(
            f"the time must be above 0 and at most a week, not {given!r}. Write minutes, or 90s or 2h."
        )
    return minutes


def parse_shard(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)):
        raise ReplayError(f"--shard {text!r} is not K/N. Write 2/4 for the second of four.")
    return int(found[1]), int(found[2])
