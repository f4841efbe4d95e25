"""Runs an agent against one baseline and judges each run. Every entry point that starts an agent uses it."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from replay.judge.result import Result
from replay.judge.table import judge
from replay.judge.verdict import Verdict
from replay.playback.baseline import Baseline
from replay.playback.questions import AnswerChoice
from replay.runner.clock import Wait
from replay.runner.fallback.answers import FallbackAnswers
from replay.runner.import_profile import Rehearsal
from replay.runner.proving import steadily
from replay.runner.replaying import Agent, short_limit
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
    """Whether a run may start while others are asleep."""
    repeats_strays: bool = True
    """Whether a run that leaves the recording before its fault is learned from and made again."""


class Driver:
    """Keeps its fast runners, one for each run that is under way. A plain run gets a new one."""

    def __init__(self, job: Job) -> None:
        self.notes: tuple[str, ...] = ()
        """Why runs are not fast, and why a model gave no answer."""
        self._job, self._baseline = job, job.baseline
        self._answers = FallbackAnswers(job.agent.fallback, job.agent.env, job.baseline.settings)
        self._stack = AsyncExitStack()
        self._first: Runner | None = None
        self._idle: list[Runner] = []
        self._busy: dict[Runner, Sequence[Edit]] = {}
        self._opening, self._holding = asyncio.Lock(), asyncio.Lock()
        self._rehearsal = job.rehearsal
        self._held: Runner | None = None
        self._sampler = Sampler(self.attempt, job.agent.fallback.samples, job.fail_on)

    @property
    def agents_under_way(self) -> int:
        return len(self._busy)

    @property
    def forks_at_work(self) -> int:
        return sum(runner.is_fast for runner in self._busy)

    @property
    def needs_fork_server(self) -> bool:
        """Whether one more run would have to start one."""
        return bool(self._first and self._first.is_fast and not self._idle)

    def waits(self) -> Iterator[Wait | None]:
        """For each run of the agent that is under way, newest first. None if it is not asleep."""
        for runner, edits in reversed(self._busy.items()):
            wait = runner.wait()
            yield wait and replace(wait, faults=tuple(dict.fromkeys(s for e in edits for s in e.specs)))

    async def aclose(self) -> None:
        self._first, self._held, self._idle = None, None, []
        await self._stack.aclose()

    async def result(self, edits: Sequence[Edit], seed: int) -> Result:
        """Over as many samples as the job asks for."""
        return await self._sampler.result(edits, seed)

    async def plain_result(self, edits: Sequence[Edit], seed: int, timeout: float | None) -> Result:
        """The same, with the run that is shown made in a fresh process and in real time."""
        return await self._sampler.result(edits, seed, partial(self.attempt, is_plain=True, timeout=timeout))

    async def confirmation(
        self, edits: Sequence[Edit], seed: int, timeout: float | None, agrees: Callable[[Result], bool]
    ) -> Result:
        """Like `plain_result`, but a run that goes on from a held process will do if it `agrees`.

        A `timeout` is the `short_limit` of a fresh process.
        """

        async def attempt(edits: Sequence[Edit], choice: AnswerChoice) -> Result:
            baseline = self._baseline
            if run := await self._run_held(edits, choice, timeout):
                result = await judged(baseline, run, self._job.scoring)
                if not result.strayed and agrees(result):
                    return result
            return await self.attempt(edits, choice, is_plain=True, timeout=timeout)

        return await self._sampler.result(edits, seed, attempt)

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
            if is_plain or not self._job.fast:
                run = await self._run_plain(edits, choice, timeout)
            else:
                run = await self._run_fast(edits, choice)
            return await judged(baseline, run, self._job.scoring)

        return await (steadily(once, first) if self._job.repeats_strays else once(first))

    async def is_fast(self) -> bool:
        """Starts the fork server, if one is wanted, and says whether runs are its forks."""
        return self._job.fast and (await self._first_runner()).is_fast

    async def _first_runner(self) -> Runner:
        async with self._opening:
            if self._first is None:
                runner = await self._open()
                self._rehearsal = self._rehearsal or await runner.rehearse()
                await runner.speed_up(self._rehearsal)
                self._take_notes(runner)
                self._first = runner
                self._idle.append(runner)
            return self._first

    async def _open(self) -> Runner:
        return await self._stack.enter_async_context(
            open_runner(self._job.agent, self._baseline, self._answers)
        )

    async def _run_fast(self, edits: Sequence[Edit], choice: AnswerChoice) -> Cassette:
        first = await self._first_runner()
        if self._idle:
            runner = self._idle.pop()
        else:
            runner = await self._open()
            runner.speed_up_like(first)
        runner.baseline = self._baseline
        try:
            return await self._run_on(runner, edits, choice)
        finally:
            self._take_notes(runner)
            self._idle.append(runner)

    async def _run_plain(
        self, edits: Sequence[Edit], choice: AnswerChoice, timeout: float | None
    ) -> Cassette:
        async with open_runner(self._job.agent, self._baseline, self._answers) as runner:
            run = await self._run_on(runner, edits, choice, timeout)
        self._take_notes(runner)
        return run

    async def _run_held(
        self, edits: Sequence[Edit], choice: AnswerChoice, timeout: float | None
    ) -> Cassette | None:
        """None if the agent cannot be held, or the held process is in use."""
        rehearsal = self._rehearsal
        profile = rehearsal and rehearsal.held
        # A second start must make up its own ids, which a fork would inherit.
        if not (rehearsal and profile) or self._holding.locked() or any(edit.restarts for edit in edits):
            return None
        async with self._holding:
            if self._held is None:
                self._held = await self._open()
                await self._held.speed_up(replace(rehearsal, profile=profile))
            self._held.baseline = self._baseline
            timeout = timeout and min(timeout, short_limit(self._held.clean_seconds, edits))
            return await self._run_on(self._held, edits, choice, timeout) if self._held.is_fast else None

    async def _run_on(
        self, runner: Runner, edits: Sequence[Edit], choice: AnswerChoice, timeout: float | None = None
    ) -> Cassette:
        self._busy[runner] = edits
        try:
            return await runner.run(edits, choice, timeout=timeout)
        finally:
            del self._busy[runner]

    def _take_notes(self, runner: Runner) -> None:
        self.notes = tuple(dict.fromkeys((*self.notes, *runner.notes, *self._answers.notes)))


async def judged(baseline: Baseline, run: Cassette, scoring: Scoring) -> Result:
    result = judge(baseline, run)
    return result if scoring == Scoring() else await asyncio.to_thread(score, result, scoring)
