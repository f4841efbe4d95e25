"""Runs an agent against one baseline and judges each run. Every entry point that starts an agent uses it."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from replay.judge.result import Result
from replay.judge.table import judge
from replay.judge.verdict import Verdict
from replay.playback.baseline import Baseline
from replay.playback.questions import AnswerChoice
from replay.runner.fallback.answers import FallbackAnswers
from replay.runner.import_profile import Rehearsal
from replay.runner.proving import steadily
from replay.runner.replaying import Agent
from replay.runner.runners import Runner, open_runner
from replay.runner.sampling import Sampler
from replay.runner.scoring import Scoring, score
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Edit


@dataclass(frozen=True)
class Job:
    """What all the runs of one driver share. It can be pickled."""

    agent: Agent
    baseline: Baseline
    scoring: Scoring = field(default_factory=Scoring)
    fail_on: frozenset[Verdict] | None = None
    fast: bool = False
    rehearsal: Rehearsal | None = None
    """Without one, a fast driver makes its own."""
    overlap: bool = False
    """Whether a plain run may start while others are asleep."""
    repeats_strays: bool = True
    """Whether a run that leaves the recording before its fault is learned from and made again."""


class Driver:
    """Keeps one fast runner, and opens a plain one for each run that needs it."""

    def __init__(self, job: Job) -> None:
        self.notes: tuple[str, ...] = ()
        """Why runs are not fast, and why a model gave no answer."""
        self._job, self._baseline = job, job.baseline
        self._answers = FallbackAnswers(job.agent.fallback, job.agent.env, job.baseline.settings)
        self._stack = AsyncExitStack()
        self._fast: Runner | None = None
        self._can_be_fast = job.fast
        self._turn = asyncio.Lock()
        self._sampler = Sampler(self.attempt, job.agent.fallback.samples, job.fail_on)

    @property
    def may_overlap(self) -> bool:
        return self._job.overlap and not self._turn.locked()

    async def aclose(self) -> None:
        self._fast = None
        await self._stack.aclose()

    async def result(self, edits: Sequence[Edit], seed: int) -> Result:
        """Over as many samples as the job asks for."""
        return await self._sampler.result(edits, seed)

    async def plain_result(self, edits: Sequence[Edit], seed: int, timeout: float | None) -> Result:
        """The same, with the run that is shown made in a fresh process and in real time."""
        return await self._sampler.result(edits, seed, partial(self.attempt, is_plain=True, timeout=timeout))

    async def attempt(
        self,
        edits: Sequence[Edit],
        choice: AnswerChoice,
        is_plain: bool = False,
        timeout: float | None = None,
    ) -> Result:
        first = self._baseline

        async def once(baseline: Baseline) -> Result:
            if baseline is not first:
                self._baseline = baseline
            baseline = self._baseline  # Another attempt may replace it during this run.
            run = None if is_plain else await self._run_fast(edits, choice)
            return await judged(
                baseline, run or await self._run_plain(edits, choice, timeout), self._job.scoring
            )

        return await (steadily(once, first) if self._job.repeats_strays else once(first))

    async def is_fast(self) -> bool:
        """Starts the fork server, if one is wanted."""
        if self._can_be_fast and self._fast is None:
            opening = open_runner(self._job.agent, self._baseline, self._answers)
            self._fast = await self._stack.enter_async_context(opening)
            await self._fast.speed_up(self._job.rehearsal)
            self._take_notes(self._fast)
        if self._fast is None or not self._fast.is_fast:
            self._can_be_fast = False
            await self.aclose()
        return self._can_be_fast

    async def _run_fast(self, edits: Sequence[Edit], choice: AnswerChoice) -> Cassette | None:
        async with self._turn:
            if not await self.is_fast() or self._fast is None:
                return None
            self._fast.baseline = self._baseline
            run = await self._fast.run(edits, choice)
            self._take_notes(self._fast)
            return run

    async def _run_plain(
        self, edits: Sequence[Edit], choice: AnswerChoice, timeout: float | None
    ) -> Cassette:
        agent = replace(self._job.agent, timeout=timeout or self._job.agent.timeout)
        async with open_runner(agent, self._baseline, self._answers) as runner:
            run = await runner.run(edits, choice)
            self._take_notes(runner)
            return run

    def _take_notes(self, runner: Runner) -> None:
        self.notes = tuple(dict.fromkeys((*self.notes, *runner.notes, *self._answers.notes)))


async def judged(baseline: Baseline, run: Cassette, scoring: Scoring) -> Result:
    result = judge(baseline, run)
    return result if scoring == Scoring() else await asyncio.to_thread(score, result, scoring)
