"""What comes before any mutant: a baseline that replays, and workers to run them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from replay.campaign.cluster import cluster_crew
from replay.campaign.crew import LocalCrew
from replay.campaign.options import Execution
from replay.campaign.orders import Crew, Job
from replay.comparison.result import Result
from replay.comparison.verdict import CLEAN, Verdict
from replay.errors import ReplayError
from replay.playback.baseline import Baseline
from replay.runner.lessons import Rehearsal
from replay.runner.loops import wait_for
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.runner.scoring import Scoring
from replay.runner.trial import judged, offline, with_outcome_of
from replay.store.continuations import folder_beside


class BrokenBaseline(ReplayError):
    """With no fault at all, the agent does not do what was recorded. The CLI exits with 3."""

    def __init__(self, cassette: str, result: Result) -> None:
        super().__init__(f"{cassette} does not replay, so no fault was tried ({result.summary}).")
        self.cassette, self.result = cassette, result


@dataclass(frozen=True)
class Proven:
    """A baseline that the agent has just replayed."""

    baseline: Baseline
    seconds: float
    """What that took in a plain process."""
    notes: tuple[str, ...]
    rehearsal: Rehearsal | None
    """That run, if it can spare the workers one of their own."""


def refuse_live_on_cluster(agent: Agent, execution: Execution) -> None:
    if agent.onward.live and execution.scheduler is not None:
        raise ReplayError(
            "--live cannot go with --scheduler, since its caps are counted on one machine. "
            "Run it here first; the cluster can then use the continuations."
        )


def refuse_real_tools(cassette: str, baseline: Baseline, execution: Execution) -> None:
    names = dict.fromkeys(effect.tool for effect in baseline.trace.effects if effect.observed)
    if names and not execution.allow_real_tools:
        raise ReplayError(
            f"in {cassette}, {', '.join(names)} runs inside the agent, where Replay cannot stand in for it: "
            "it would really run, once or more for every mutant. Wrap it with @replay.tool and record "
            "again, list it under effects.reads in replay.yaml if it changes nothing, "
            "or pass --allow-real-tools."
        )


def for_cassette(agent: Agent, cassette: str) -> Agent:
    """With the continuations that lie beside the cassette, unless the user named others."""
    return replace(agent, onward=replace(agent.onward, folder=agent.onward.folder or folder_beside(cassette)))


def prove(cassette: str, baseline: Baseline, agent: Agent, execution: Execution) -> Proven:
    clean, rehearsal = wait_for(_clean_run(offline(agent), baseline, execution))
    if clean.verdict not in CLEAN or clean.failed_checks or not clean.outcome:
        raise BrokenBaseline(cassette, clean)
    if baseline.cassette.outcome is not None:
        return Proven(baseline, clean.outcome.duration, (), rehearsal)
    note = "The cassette has no outcome, so a clean run supplied the baseline's output."
    return Proven(with_outcome_of(clean, baseline), clean.outcome.duration, (note,), rehearsal)


async def _clean_run(
    agent: Agent, baseline: Baseline, execution: Execution
) -> tuple[Result, Rehearsal | None]:
    forks_here = not execution.plain and execution.scheduler is None
    async with open_runner(agent, baseline) as runner:
        rehearsal = await runner.rehearse() if forks_here else None
        run = rehearsal.run if rehearsal else await runner.run(())
    return replace(await judged(baseline, run, Scoring()), notes=runner.notes), rehearsal


@contextmanager
def open_crew(
    agent: Agent,
    proven: Proven,
    execution: Execution,
    scoring: Scoring | None = None,
    fail_on: frozenset[Verdict] | None = None,
) -> Iterator[Crew]:
    baseline = proven.baseline
    job = Job(agent, baseline.cassette, baseline.settings, not execution.plain, execution.workers != 1)
    job = replace(job, scoring=scoring or Scoring(), fail_on=fail_on, rehearsal=proven.rehearsal)
    if execution.scheduler is not None:
        with cluster_crew(job, execution.scheduler) as cluster:
            yield cluster
    else:
        with closing(LocalCrew(job, execution.processes)) as local:
            yield local
