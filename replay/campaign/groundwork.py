"""What comes before any mutant: a baseline that replays, and workers to run them."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from replay.campaign.cluster import cluster_crew
from replay.campaign.crew import LocalCrew
from replay.campaign.options import Execution
from replay.campaign.orders import Crew, Job, Order, Report
from replay.checks.judge import judge
from replay.comparison.result import Result
from replay.comparison.verdict import Verdict
from replay.errors import ReplayError
from replay.playback.baseline import Baseline
from replay.runner.loops import wait_for
from replay.runner.proving import Proof, prove, replays
from replay.runner.replaying import Agent
from replay.runner.scoring import Scoring
from replay.store.continuations import folder_beside


class BrokenBaseline(ReplayError):
    """With no fault at all, the agent does not do what was recorded. The CLI exits with 3."""

    def __init__(self, cassette: str, result: Result) -> None:
        self.consequence = "so the campaign was ended" if result.cassette.edits else "so no fault was tried"
        super().__init__(f"{cassette} does not replay, {self.consequence} ({result.summary}).")
        self.cassette, self.result = cassette, result


@dataclass(frozen=True, kw_only=True)
class Proven(Proof):
    cassette: str
    """The path of the baseline."""


def refuse_live_on_cluster(agent: Agent, execution: Execution) -> None:
    if agent.onward.live and execution.scheduler is not None:
        raise ReplayError(
            "--live cannot go with --scheduler, since its caps are counted on one machine. "
            "Run it here first; the cluster can then use the continuations."
        )


def refuse_real_tools(cassette: str, baseline: Baseline, agent: Agent, execution: Execution) -> None:
    names = dict.fromkeys(effect.tool for effect in baseline.trace.effects if effect.observed)
    if names and not agent.contain and not execution.allow_real_tools:
        raise ReplayError(
            f"in {cassette}, {', '.join(names)} runs inside the agent, where Replay cannot stand in for it: "
            "with --no-contain it would really run, once or more for every mutant. Wrap it with "
            "@replay.tool and record again, list it under effects.reads in replay.yaml if it changes "
            "nothing, or pass --allow-real-tools."
        )


def for_cassette(agent: Agent, cassette: str) -> Agent:
    """With the continuations that lie beside the cassette, unless the user named others."""
    return replace(agent, onward=replace(agent.onward, folder=agent.onward.folder or folder_beside(cassette)))


def proven_baseline(cassette: str, baseline: Baseline, agent: Agent, execution: Execution) -> Proven:
    """A check that fails with no fault would fail every mutant, so it breaks the baseline too."""
    forks_here = not execution.plain and execution.scheduler is None
    proof = wait_for(prove(agent, baseline, rehearse=forks_here))
    clean = judge(proof.baseline, (proof.failure or proof.runs[0]).cassette)
    if not replays(clean) or clean.failed_checks:
        raise BrokenBaseline(cassette, replace(clean, notes=proof.notes, is_unproven=True))
    return Proven(**vars(proof), cassette=cassette)


@contextmanager
def open_crew(
    agent: Agent,
    proven: Proven,
    execution: Execution,
    scoring: Scoring | None = None,
    fail_on: frozenset[Verdict] | None = None,
) -> Iterator[Crew]:
    job = Job(agent, proven.baseline, not execution.plain, execution.workers != 1)
    job = replace(job, scoring=scoring or Scoring(), fail_on=fail_on, rehearsal=proven.rehearsal)
    if execution.scheduler is not None:
        with cluster_crew(job, execution.scheduler) as cluster:
            yield _Watched(cluster, proven)
    else:
        with closing(LocalCrew(job, execution.processes)) as local:
            yield _Watched(local, proven)


@dataclass(frozen=True)
class _Watched:
    """Ends the campaign if the baseline stops replaying, since no verdict could be trusted."""

    crew: Crew
    proven: Proven

    def run(self, orders: Iterable[Order]) -> Iterator[Report]:
        for report in self.crew.run(orders):
            if report.stray:
                raise BrokenBaseline(self.proven.cassette, judge(self.proven.baseline, report.stray))
            yield report
