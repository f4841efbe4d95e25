"""Runs an agent against a recording any number of times, in forks or in fresh processes."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from replay.judge.table import compare
from replay.judge.verdict import CLEAN
from replay.playback.baseline import Baseline
from replay.playback.questions import AnswerChoice
from replay.runner.backing.data import to_lay
from replay.runner.beginning import Begun, begin
from replay.runner.clock import Wait
from replay.runner.compile_cache import CompileCache
from replay.runner.fallback.answers import FallbackAnswers, ProviderTrouble
from replay.runner.fallback.options import ModelFallback
from replay.runner.fallback.waiting import OutWaited
from replay.runner.import_profile import LEARN_VARIABLE, ImportProfile, NotFast, Rehearsal, listening
from replay.runner.node_clock import NodeClock
from replay.runner.proxy.authority import Authority
from replay.runner.replaying import Agent, environment_in, replay_in, time_limit
from replay.runner.sandbox import Sandbox, Surroundings
from replay.runner.service.ports import NotStarted
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Edit

_MOST_PACKAGES_LEFT_OUT = 3
_MOST_DEATHS = 3
_MOST_FRESH_STARTS = 20
_USUAL = AnswerChoice()
_KEEPS_RUNNING = "The agent keeps running, so its files and databases are neither reset nor judged."


class Runner:
    """Use `open_runner`. Runs go one at a time, and never share state."""

    def __init__(self, agent: Agent, baseline: Baseline, answers: FallbackAnswers | None) -> None:
        self.baseline = baseline
        """May be replaced between runs, as by one that has an outcome."""
        self.notes: tuple[str, ...] = ()
        """Why runs are not fast, and what they leave out."""
        self.notes += (_KEEPS_RUNNING,) * bool(agent.running)
        self.clean_seconds = 0.0
        """What a clean run took in a fork."""
        self._authority = Authority.load()  # A world may not show a file that is made after it.
        self._agent, self._begun = agent, Begun()
        if agent.contain:
            self._begun = begin(baseline.cassette, agent.command, agent.cwd, agent.env, agent.start_file)
            self._begun = replace(self._begun, beginning=to_lay(self._begun.beginning, baseline.settings))
        self._sandboxes, self._servers = AsyncExitStack(), AsyncExitStack()
        self._profile: ImportProfile | None = None
        self._server: Sandbox | None = None
        self._sandbox: Sandbox | None = None
        self._node_clock: NodeClock | None = None
        self._deaths = 0
        self._answers = answers or FallbackAnswers(agent.fallback, agent.env, baseline.settings)
        self._recording_only = FallbackAnswers(ModelFallback(), {}, baseline.settings)

    @property
    def is_fast(self) -> bool:
        """Whether its runs are forks."""
        return self._profile is not None

    def wait(self) -> Wait | None:
        """None unless a run is under way, and is asleep in real time."""
        return next(filter(None, (each.wait() for each in (self._server, self._sandbox) if each)), None)

    def speed_up_like(self, other: "Runner") -> None:
        """In place of `speed_up`, where another runner of the same agent has been through that."""
        self._profile, self._node_clock, self.notes = other._profile, other._node_clock, other.notes

    async def run(
        self,
        edits: Sequence[Edit],
        choice: AnswerChoice = _USUAL,
        is_plain: bool = False,
        timeout: float | None = None,
    ) -> Cassette:
        """A run in which the agent gave up on a slow real model starts again, with that answer at hand."""
        effects = self.baseline.trace.effects
        is_loose = self._agent.running or not self._agent.contain
        agent = replace(self._agent, timeout=timeout) if timeout else self._agent
        really_writes = is_loose and any(effect.observed for effect in effects)
        for _ in range(1 if really_writes else _MOST_FRESH_STARTS):
            with suppress(OutWaited):
                return await self._run(agent, edits, choice, is_plain)
        raise ProviderTrouble(
            "the live model answers more slowly than the agent is willing to wait, which says nothing about "
            "the fault. Its answers so far are kept, so running again gets further."
        )

    async def run_plain(self, edits: Sequence[Edit]) -> Cassette:
        """In a fresh process and in real time, whether or not the runner is fast."""
        return await self.run(edits, is_plain=True)

    async def _run(
        self, agent: Agent, edits: Sequence[Edit], choice: AnswerChoice, is_plain: bool
    ) -> Cassette:
        if running := self._agent.running:
            return await running.run(agent, self.baseline, edits, self._answers, choice)
        profile, node_clock = (None, None) if is_plain else (self._profile, self._node_clock)
        try:
            if profile and (run := await self._run_fast(profile, agent, edits, self._answers, choice)):
                return run
        except NotFast as reason:
            await self._fall_back(reason)
        return await self._run_fresh(agent, edits, self._answers, choice, node_clock)

    async def _run_fresh(
        self,
        agent: Agent,
        edits: Sequence[Edit],
        answers: FallbackAnswers,
        choice: AnswerChoice,
        node_clock: NodeClock | None = None,
    ) -> Cassette:
        sandbox = await self._fresh_sandbox()
        run = await replay_in(
            sandbox, self._authority, agent, self.baseline, edits, answers, choice, node_clock
        )
        if self._begun.unlike and not run.edits and compare(self.baseline, run).verdict not in CLEAN:
            self.notes = tuple(dict.fromkeys((*self.notes, self._begun.doubt)))
        return run

    async def rehearse(self) -> Rehearsal:
        sandbox = await self._fresh_sandbox()
        async with listening(sandbox) as (address, told):
            watched = replace(self._agent, env={**self._agent.env, LEARN_VARIABLE: address})
            run = await self._run_fresh(watched, (), self._recording_only, _USUAL)
        if run.outcome and run.outcome.stopped:
            return Rehearsal(run, NotFast("a clean run did not reach its end"))
        try:
            given = environment_in(sandbox, watched, self._authority)
            return Rehearsal(run, ImportProfile.read(told, self._agent, given))
        except NotFast as reason:
            return Rehearsal(run, reason, has_node=b"" in told)

    async def speed_up(self, rehearsal: Rehearsal | None = None) -> None:
        """Starts a fork server, or puts Node on the clock. A clean run must then go as the rehearsal did.

        By default a rehearsal is made.
        """
        rehearsal = rehearsal or await self.rehearse()
        try:
            if isinstance(rehearsal.profile, NotFast):
                if rehearsal.has_node and await self._has_node_on_clock(rehearsal):
                    return
                raise rehearsal.profile
            await self._prove_forks(rehearsal.profile, rehearsal.run)
        except NotStarted:
            await self._fall_back(NotFast("the service did not start on the virtual clock"))
        except NotFast as reason:
            await self._fall_back(reason)

    async def _prove_forks(self, profile: ImportProfile, plain: Cassette) -> None:
        try:
            fast = await self._run_fast(profile, self._agent, (), self._recording_only, _USUAL)
            if fast is None:
                raise NotFast("its fork server died")
            if difference := _difference(self.baseline, plain, fast):
                raise NotFast(f"a clean run went otherwise in a fork ({difference})")
            self.clean_seconds = fast.outcome.duration if fast.outcome else 0.0
        except (NotFast, NotStarted):
            if not profile.advances:
                raise
            await self._prove_forks(await self._stop_advancing(self._profile or profile), plain)

    async def _stop_advancing(self, profile: ImportProfile) -> ImportProfile:
        await self._close_server()
        return replace(profile, advances=False)

    async def _has_node_on_clock(self, rehearsal: Rehearsal) -> bool:
        if not self._agent.contain:
            raise NotFast("Node is on the virtual clock only in a disposable world")

        async def difference_on(clock: NodeClock) -> str:
            run = await self._run_fresh(self._agent, (), self._recording_only, _USUAL, clock)
            return _difference(self.baseline, rehearsal.run, run)

        # The first run fills the cache, and the second reads it.
        clock = NodeClock(CompileCache())
        if cached := await difference_on(clock) or (clock.was_joined and await difference_on(clock)):
            clock = NodeClock(None)
            if difference := await difference_on(clock):
                raise NotFast(f"a clean run went otherwise on the virtual clock ({difference})")
            self.notes += (
                f"Node compiles in each run, since a clean run went otherwise with a cache ({cached}).",
            )
        self._node_clock = clock if clock.was_joined else None
        return clock.was_joined

    async def _run_fast(
        self,
        profile: ImportProfile,
        agent: Agent,
        edits: Sequence[Edit],
        answers: FallbackAnswers,
        choice: AnswerChoice,
    ) -> Cassette | None:
        """None if the server died, which says nothing about the agent."""
        # A second start must begin at the top, and read what the first has written.
        if profile.advances and any(edit.restarts for edit in edits):
            profile = await self._stop_advancing(profile)
        server = self._server = self._server or await self._start_server(profile)
        run = await replay_in(server, self._authority, agent, self.baseline, edits, answers, choice)
        if not server.is_broken:
            return run
        await self._close_server()
        self._deaths += 1
        if self._deaths >= _MOST_DEATHS:
            raise NotFast("its fork server keeps dying")
        return None

    async def _start_server(self, profile: ImportProfile) -> Sandbox:
        left_out: list[str] = []
        while True:
            server = await self._open_sandbox(self._servers)
            env = profile.environment(environment_in(server, self._agent, self._authority))
            try:
                async with asyncio.timeout(time_limit(self.baseline, ())):
                    refusal = await server.become_fork_server(
                        profile.command, env, profile.cwd, profile.orders(self._authority.any_leaf())
                    )
            except (EOFError, TimeoutError):
                raise NotFast("its libraries could not be loaded ahead of it") from None
            if refusal is None:
                self._profile = profile
                return server
            package, deed = refusal
            if len(left_out) >= _MOST_PACKAGES_LEFT_OUT:
                raise NotFast(f"importing {package} {deed}")
            await self._close_server()
            left_out.append(package)
            profile = profile.without(package)
            self.notes += (f"Each run loads {package} anew, since importing it {deed}.",)

    async def _fresh_sandbox(self) -> Sandbox:
        if self._sandbox is None or self._sandbox.is_broken:
            self._sandbox = await self._open_sandbox(self._sandboxes)
        return self._sandbox

    async def _open_sandbox(self, stack: AsyncExitStack) -> Sandbox:
        agent = self._agent
        beginning, services = self._begun.beginning, self.baseline.settings.services
        surroundings = Surroundings(beginning, agent.cwd, agent.command, agent.env, agent.forker, services)
        return await stack.enter_async_context(Sandbox.open(agent.contain, surroundings))

    async def _close_server(self) -> None:
        self._server = None
        await self._servers.aclose()

    async def _fall_back(self, reason: NotFast) -> None:
        self._profile = None
        self.notes += (f"Each run is a fresh process in real time, since {reason}.",)
        await self._close_server()


def _difference(baseline: Baseline, plain: Cassette, fast: Cassette) -> str:
    if baseline.cassette.outcome is None:
        baseline = baseline.with_outcome(plain.outcome)
    usual, forked = compare(baseline, plain), compare(baseline, fast)
    facts = [
        (
            result.verdict,
            sorted(change.kind for change in result.changes),
            run.outcome and run.outcome.exit_code,
        )
        for result, run in ((usual, plain), (forked, fast))
    ]
    return "" if facts[0] == facts[1] else f"{forked.verdict}: {forked.summary}"


@asynccontextmanager
async def open_runner(
    agent: Agent, baseline: Baseline, answers: FallbackAnswers | None = None
) -> AsyncIterator[Runner]:
    """Its runs are fresh processes in real time, until `speed_up`."""
    runner = Runner(agent, baseline, answers)
    async with runner._sandboxes, runner._servers:
        yield runner
