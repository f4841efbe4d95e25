"""Whether a recording replays with no fault. Every entry point asks here before it tries one."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from replay.comparison.compare import compare
from replay.comparison.result import Result
from replay.comparison.verdict import CLEAN
from replay.model.cassette import Cassette
from replay.playback.baseline import Baseline
from replay.redact.redactor import Redactor
from replay.runner.lessons import Rehearsal
from replay.runner.live.options import Onward
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.state.judging import usual_of, with_state

_SUPPLIED = "The cassette has no outcome, so a clean run supplied the baseline's output."

type IsClean = Callable[[Result], bool]


@dataclass(frozen=True)
class Proof:
    baseline: Baseline
    """The recording, with all that its clean runs have taught."""
    runs: tuple[Result, ...]
    """The last runs with no fault, held against `baseline`."""
    failure: Result | None
    """The first of them that is not clean. If there is one, the baseline is broken."""
    notes: tuple[str, ...] = ()
    rehearsal: Rehearsal | None = None
    """One of the runs, if it was asked to prepare for forks."""

    @property
    def seconds(self) -> float:
        """What a run takes in a plain process."""
        return max((run.outcome.duration for run in self.runs if run.outcome), default=0.0)


def replays(result: Result) -> bool:
    return result.verdict in CLEAN


async def prove(
    agent: Agent, baseline: Baseline, is_clean: IsClean = replays, *, rehearse: bool = False
) -> Proof:
    """Needs two clean runs in a row, offline."""
    runs = _CleanRuns(replace(agent, onward=Onward()), rehearse)
    baseline = baseline.with_usual(None)
    proof = proof_from(*_with_states(agent, baseline, await runs.pair(baseline)), is_clean)
    return replace(proof, notes=(*runs.notes, *proof.notes), rehearsal=runs.rehearsal)


def _with_states(
    agent: Agent, baseline: Baseline, runs: Sequence[Cassette]
) -> tuple[Baseline, list[Cassette]]:
    """The expected end comes from the clean runs, so a cassette of any age has one."""
    baseline = baseline.with_usual(usual_of(baseline, runs))
    redactor = Redactor(agent.env, baseline.cassette.salt, agent.command)
    return baseline, [with_state(baseline, run, redactor) for run in runs]


def proof_from(baseline: Baseline, runs: Sequence[Cassette], is_clean: IsClean = replays) -> Proof:
    """What runs with no fault say of a recording, and add to it."""
    notes = []
    # A recording that was imported or cut short never saw how the agent ended.
    if baseline.cassette.outcome is None and replays(compare(baseline, runs[0])):
        baseline = baseline.with_outcome(runs[0].outcome)
        notes.append(_SUPPLIED)
    results = tuple(compare(baseline, run) for run in runs)
    return Proof(baseline, results, next((each for each in results if not is_clean(each)), None), (*notes,))


class _CleanRuns:
    """Not fast: runs forked from one process would share whatever it made up at import."""

    def __init__(self, agent: Agent, rehearse: bool) -> None:
        self.notes: tuple[str, ...] = ()
        self.rehearsal: Rehearsal | None = None
        self._agent, self._rehearses = agent, rehearse

    async def pair(self, baseline: Baseline) -> list[Cassette]:
        if not self._agent.contain:
            return [await self._run(baseline, self._rehearses), await self._run(baseline, False)]
        tasks = [asyncio.create_task(self._run(baseline, each)) for each in (self._rehearses, False)]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, baseline: Baseline, rehearses: bool) -> Cassette:
        async with open_runner(self._agent, baseline) as runner:
            if rehearses:
                self.rehearsal = await runner.rehearse()
            run = self.rehearsal.run if rehearses and self.rehearsal else await runner.run(())
        self.notes = tuple(dict.fromkeys((*self.notes, *runner.notes)))
        return run
