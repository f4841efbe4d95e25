"""Makes the runs of one worker process."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from replay.campaign.orders import Evidence, Job, Order, Report
from replay.comparison.finding_causes import trial_of
from replay.comparison.finding_trails import trail_of
from replay.comparison.result import Result, effect_json
from replay.errors import ReplayError
from replay.model.cassette import Cassette
from replay.model.edit import Edit
from replay.mutation.mutator import Mutator
from replay.playback.baseline import Baseline
from replay.runner.proving import steadily
from replay.runner.runners import Runner, open_runner
from replay.runner.sampling import Draw, Sampler
from replay.runner.trial import judged


class Bench:
    """Keeps one fast runner, and opens a plain one for each run that needs it."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._baseline = job.baseline
        self._mutator = Mutator(self._baseline.trace)
        self._stack = AsyncExitStack()
        self._fast: Runner | None = None
        self._can_be_fast = job.fast
        self._notes: tuple[str, ...] = ()
        self._turn = asyncio.Lock()
        self._sampler = Sampler(self._attempt, job.agent.onward.samples, job.fail_on)

    @property
    def may_overlap(self) -> bool:
        return self._job.overlap and not self._turn.locked()

    async def close(self) -> None:
        self._fast = None
        await self._stack.aclose()

    async def report(self, order: Order) -> Report:
        try:
            edits = self._mutator.edits(order.faults, order.seed)
        except ReplayError as refusal:
            return Report(order, None, (str(refusal),))
        if order.afresh_from:
            result = await self._attempt(edits, Draw(order.seed, order.afresh_from))
        else:
            confirm = partial(self._attempt_plain, order.timeout) if order.confirms else None
            result = await self._sampler.result(edits, order.seed, confirm)
        if result.strayed:
            return Report(order, None, self._notes, stray=result.cassette)
        evidence = None
        if order.confirms:
            evidence = Evidence(trail_of(result), tuple(map(effect_json, result.effects)), result.cassette)
        trial = trial_of(order.number, result)
        return Report(
            order, trial, self._notes, evidence, bool(result.fired), result.alignment.run.is_continued
        )

    async def _attempt(self, edits: Sequence[Edit], draw: Draw) -> Result:
        async def run() -> Cassette:
            return await self._run_fast(edits, draw) or await self._run_plain(edits, draw, None)

        return await self._steadily(run)

    async def _attempt_plain(self, timeout: float | None, edits: Sequence[Edit], draw: Draw) -> Result:
        return await self._steadily(partial(self._run_plain, edits, draw, timeout))

    async def _steadily(self, run: Callable[[], Awaitable[Cassette]]) -> Result:
        first = self._baseline

        async def once(baseline: Baseline) -> Result:
            if baseline is not first:
                self._baseline = baseline
            return await judged(self._baseline, await run(), self._job.scoring)

        return await steadily(once, first)

    async def _run_fast(self, edits: Sequence[Edit], draw: Draw) -> Cassette | None:
        async with self._turn:
            if self._can_be_fast and self._fast is None:
                opening = open_runner(self._job.agent, self._baseline)
                self._fast = await self._stack.enter_async_context(opening)
                await self._fast.speed_up(self._job.rehearsal)
                self._take_notes(self._fast)
            if self._fast is None or not self._fast.is_fast:
                self._can_be_fast = False
                await self.close()
                return None
            self._fast.baseline = self._baseline
            run = await self._fast.run(edits, draw)
            self._take_notes(self._fast)
            return run

    async def _run_plain(self, edits: Sequence[Edit], draw: Draw, timeout: float | None) -> Cassette:
        agent = replace(self._job.agent, timeout=timeout or self._job.agent.timeout)
        async with open_runner(agent, self._baseline) as runner:
            run = await runner.run(edits, draw)
            self._take_notes(runner)
            return run

    def _take_notes(self, runner: Runner) -> None:
        self._notes = tuple(dict.fromkeys((*self._notes, *runner.notes)))
