"""The loop that campaigns and sweeps share: prove each baseline, and then have workers make its runs."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from replay.campaign.cluster import ClusterPool, cluster_pool
from replay.campaign.messages import RunReply, RunRequest
from replay.campaign.options import Execution
from replay.campaign.pool import LocalPool
from replay.campaign.progress import OnWait, Progress, Stage, Teller, Watch, unwatched
from replay.errors import ReplayError
from replay.judge.result import Result
from replay.judge.table import judge
from replay.judge.verdict import Verdict
from replay.playback.baseline import Baseline
from replay.runner.driver import Job
from replay.runner.fallback.estimate import announce
from replay.runner.import_profile import ImportProfile
from replay.runner.loops import wait_for
from replay.runner.proving import Proof, prove, replays
from replay.runner.replaying import Agent
from replay.runner.scoring import Scoring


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
    agent: Agent
    """With the answers that are kept for it."""
    execution: Execution

    @property
    def may_fork(self) -> bool:
        return bool(self.rehearsal and isinstance(self.rehearsal.profile, ImportProfile))


def proven_baselines(
    baselines: Mapping[str, Baseline], agent: Agent, execution: Execution, runs: Mapping[str, int]
) -> dict[str, Proven]:
    """What comes before so many `runs` of each. Nothing is run until all that can be refused has been."""
    if agent.fallback.real_model and execution.scheduler is not None:
        raise ReplayError(
            "--live cannot go with --scheduler, since its caps are counted on one machine. "
            "Run it here first; the cluster can then use the continuations."
        )
    for name, baseline in baselines.items():
        _refuse_real_tools(name, baseline, agent, execution)
    announce(agent.fallback, [(baselines[name], count) for name, count in runs.items()])
    return {name: proven_baseline(name, each, agent, execution) for name, each in baselines.items()}


def run_all(
    proven: Proven, requests: Sequence[RunRequest], watch: Watch, notes: dict[str, None]
) -> Generator[RunReply]:
    """For runs that are all known beforehand. `notes` gains those on how they were made."""
    notes.update(dict.fromkeys(proven.notes))
    teller = Teller(watch)
    teller.tell(Progress(proven.cassette, Stage.RUNS, 0, len(requests)))
    with open_pool(proven, on_wait=teller.on_wait) as pool:
        for done, reply in enumerate(pool.run(requests), 1):
            notes.update(dict.fromkeys(reply.notes))
            teller.tell(Progress(proven.cassette, Stage.RUNS, done, len(requests)))
            yield reply


def _refuse_real_tools(cassette: str, baseline: Baseline, agent: Agent, execution: Execution) -> None:
    names = dict.fromkeys(effect.tool for effect in baseline.trace.effects if effect.observed)
    how = "with --to" if agent.running else "with --no-contain"
    if names and not agent.contain and not execution.allow_real_tools:
        raise ReplayError(
            f"in {cassette}, {', '.join(names)} runs inside the agent, where Replay cannot stand in for it: "
            f"{how} it would really run, once or more for every mutant. Wrap it with "
            "@replay.tool and record again, list it under effects.reads in replay.yaml if it changes "
            "nothing, or pass --allow-real-tools."
        )


def proven_baseline(cassette: str, baseline: Baseline, agent: Agent, execution: Execution) -> Proven:
    """A check that fails with no fault would fail every mutant, so it breaks the baseline too."""
    forks_here = not execution.plain and execution.scheduler is None
    proof = wait_for(prove(agent, baseline, rehearse=forks_here))
    clean = judge(proof.baseline, (proof.failure or proof.runs[0]).cassette)
    if not replays(clean) or clean.failed_checks:
        raise BrokenBaseline(cassette, replace(clean, notes=proof.notes, is_unproven=True))
    return Proven(
        **vars(proof), cassette=cassette, agent=agent.with_answers_of(cassette), execution=execution
    )


@dataclass(frozen=True)
class WorkerPool:
    """Ends the campaign if the baseline stops replaying, since no verdict could be trusted."""

    workers: LocalPool | ClusterPool
    proven: Proven

    def run(self, requests: Iterable[RunRequest]) -> Iterator[RunReply]:
        """One reply for each request, as they finish. Read it to its end before the next call."""
        for reply in self.workers.run(requests):
            if reply.stray:
                raise BrokenBaseline(self.proven.cassette, judge(self.proven.baseline, reply.stray))
            yield reply


@contextmanager
def open_pool(
    proven: Proven,
    scoring: Scoring | None = None,
    fail_on: frozenset[Verdict] | None = None,
    on_wait: OnWait = unwatched,
) -> Iterator[WorkerPool]:
    execution = proven.execution
    job = Job(
        proven.agent,
        proven.baseline,
        scoring or Scoring(),
        fail_on,
        not execution.plain,
        proven.rehearsal,
        execution.overlaps,
    )
    if execution.scheduler is not None:
        with cluster_pool(job, execution.scheduler) as cluster:
            yield WorkerPool(cluster, proven)
    else:
        with closing(LocalPool(job, execution.processes, on_wait)) as local:
            local.start_workers(1)
            yield WorkerPool(local, proven)
