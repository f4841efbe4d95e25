"""Drives the real agent against a recording."""

import math
import os
import signal
import time
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from replay.agent.tool import Run
from replay.cassette.redact.redactor import Redactor
from replay.judge.state.judging import with_state
from replay.playback.baseline import Baseline
from replay.playback.questions import AnswerChoice
from replay.playback.session import Session
from replay.runner.backing.watching import RowWatch
from replay.runner.clock import Clock, Listener
from replay.runner.environment import agent_environment
from replay.runner.fallback.answers import FallbackAnswers
from replay.runner.fallback.options import ModelFallback
from replay.runner.fallback.waiting import SILENCE, Waits
from replay.runner.node_clock import NodeClock
from replay.runner.proxy.authority import Authority
from replay.runner.proxy.server.channels import Answer, Channels
from replay.runner.proxy.server.connection import Peer, Services, serving
from replay.runner.restarts import through_restarts
from replay.runner.resting import Rest
from replay.runner.sandbox import Forker, Sandbox
from replay.runner.service.client import Client
from replay.runner.service.host import Started
from replay.runner.service.looks import Looks
from replay.runner.streams import Typist
from replay.runner.watching import Watch
from replay.store.continuations import folder_beside
from replay.store.files import AnyPath
from replay.trace.inbound import working_seconds
from replay.trace.waits import asked_wait
from replay.traffic.cassette import Cassette, Outcome, Stopped
from replay.traffic.edit import Act, Edit
from replay.traffic.http import Ending, Request

_SIGNALS = ("KILL", "TERM", "INT", "STOP")
_START_UP_ALLOWANCE = 30.0
# Payment SDKs wait 80 s, and others up to two minutes, before they retry.
_STALL_ALLOWANCE = 120.0
_CLEAN_RUNS_IN_A_HANG, _HANG_MARGIN = 2, 2.0
# A suspended agent wakes to find its response there, rather than racing it.
_RESUMPTION_LAG = 0.05


class Running(Protocol):
    """A service that is already running, and makes its own runs. It can be pickled."""

    @property
    def flags(self) -> tuple[str, ...]:
        """The options that name it."""

    async def run(
        self,
        agent: "Agent",
        baseline: Baseline,
        edits: Sequence[Edit],
        answers: FallbackAnswers,
        choice: AnswerChoice,
    ) -> Cassette: ...


@dataclass(frozen=True)
class Agent:
    """How to start the agent."""

    command: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    cwd: str | None = None
    timeout: float | None = None
    """Seconds until a run counts as a hang; by default worked out from the recording."""
    contain: bool = True
    fallback: ModelFallback = field(default_factory=ModelFallback)
    start_file: bytes | None = field(default=None, repr=False)
    """What NAME.start holds, for a machine that does not have it."""
    forker: Forker | None = None
    """For an agent that is a function. Its command is empty."""
    running: Running | None = None
    """For one that Replay does not start. Its command is empty too."""

    def with_answers_of(self, cassette: AnyPath) -> "Agent":
        """With the answers that are kept beside the cassette, unless the user named others."""
        return replace(
            self, fallback=replace(self.fallback, folder=self.fallback.folder or folder_beside(cassette))
        )


def time_limit(baseline: Baseline, edits: Sequence[Edit]) -> float:
    """Room for a slow machine, and for every wait that the edits ask of a patient agent."""
    recorded = working_seconds(baseline.cassette)
    stalls = [min(edit.schedule.times or 3, 3) for edit in edits if edit.response.ending is Ending.STALL]
    patience = _STALL_ALLOWANCE * max(stalls, default=0)
    return _START_UP_ALLOWANCE + 3 * recorded + _injected_waits(edits) + patience


def short_limit(clean_seconds: float, edits: Sequence[Edit]) -> float:
    """For a hang that has sat out its whole limit once, and need only get stuck again."""
    return round(_CLEAN_RUNS_IN_A_HANG * clean_seconds + _HANG_MARGIN + _injected_waits(edits), 1)


def _delays(edits: Sequence[Edit]) -> bool:
    responses = (edit.response for edit in edits)
    return any(r.ending is Ending.STALL or r.delay or any(c.delay for c in r.chunks) for r in responses)


def _injected_waits(edits: Sequence[Edit]) -> float:
    injected = 0.0
    for edit in edits:
        response = edit.response
        wait = response.delay + sum(chunk.delay for chunk in response.chunks) + (asked_wait(response) or 0)
        injected += wait * min(edit.schedule.times or 3, 10) + (edit.schedule.duration or 0)
    return injected


def environment_in(sandbox: Sandbox, agent: Agent, authority: Authority) -> dict[str, str]:
    environment = agent_environment(agent.env, sandbox.listener.getsockname()[1], authority.ca_file)
    environment.pop("REPLAY_RECORDING_PORT", None)
    if sandbox.beginning.recorded_in:
        environment["PWD"] = sandbox.beginning.recorded_in
    return environment


async def replay_in(
    sandbox: Sandbox,
    authority: Authority,
    agent: Agent,
    baseline: Baseline,
    edits: Sequence[Edit],
    answers: FallbackAnswers,
    choice: AnswerChoice,
    node_clock: NodeClock | None = None,
    row_steps: bool = False,
) -> Cassette:
    """One run, as a cassette of its own. It takes real time, unless the sandbox or Node is on the clock."""
    fallback = answers.fallback
    redactor = Redactor(agent.env, baseline.cassette.salt, agent.command)
    choice = replace(choice, stand_in=fallback.use_of_stand_in)
    session = Session(baseline, edits, time.time(), redactor, choice, answers.sources)
    clock = Clock()
    waits = Waits(answers, session, clock, sandbox.stop)
    channels = Channels(clock.now, sandbox.stop, clock.call_later)
    watch = Watch(sandbox, sandbox.world, agent.env, baseline.settings.files) if sandbox.world else None
    typist = Typist(session.stdin, lambda: session.log.count)
    rows = RowWatch(sandbox.services, watch.footprint, baseline) if watch and sandbox.services else None
    if rows and (row_steps or fallback.real_model):
        rows.look_at_every_step()

    def respond(request: Request, peer: Peer) -> Answer | Awaitable[Answer]:
        tree = sandbox.branches.tree() if watch else None
        if peer.branch is None:
            peer.branch = sandbox.branches.of(peer.port, tree)
        if watch:
            watch.note(session.log.count, tree)
        typist.note()
        if rows:
            rows.note(session.log.count)
        reply = session.respond(request, clock.now(), peer.branch)
        if reply.question and fallback.real_model:
            return waits.answer(reply.question)
        if reply.stop:
            sandbox.stop(reply.stop)
            return SILENCE
        if reply.signal == "KILL" and session.is_due_to_restart:
            sandbox.kill()
            return SILENCE
        if reply.signal in _SIGNALS:
            sandbox.signal(signal.Signals[f"SIG{reply.signal}"], peer.branch)
        if reply.signal == "STOP":
            resume = partial(sandbox.signal, signal.SIGCONT, peer.branch)
            clock.skip_to(clock.call_later(reply.response.delay + _RESUMPTION_LAG, resume))
        return channels.answer(reply)

    sandbox.discard_connections()
    is_learning = baseline.cassette.usual is None
    # Only a look between two swapped requests shows that the late one overwrote the other's work.
    has_swap = any(edit.client and edit.client.act is Act.SWAP for edit in edits)
    looks = Looks(watch, rows, lambda: session.log.count) if watch and (is_learning or has_swap) else None
    client = Client(Started(sandbox), session, agent.env, clock, looks) if baseline.cassette.inbound else None
    services = Services(
        client.watching(respond) if client else respond, authority.server_context, clock.sleep
    )
    run = Run(sandbox.listener.getsockname()[1], is_recording=False)
    with (
        Listener.like(sandbox.listener) as listener,
        closing(clock),
        closing(waits),
        sandbox.announced(run),
    ):
        async with serving(listener, services, lambda: sandbox.stop(Stopped.INTERRUPT)):
            limit = agent.timeout or time_limit(baseline, edits)
            if fallback.real_model:
                waits.limit(limit)
                limit = math.inf
            stdin = typist if baseline.trace.approvals.given else session.stdin
            launch = partial(sandbox.run, agent.command, stdin=stdin, timeout=limit, clock=clock)

            async def start(keeps_world: bool) -> Outcome:
                if sandbox.takes_clock:
                    rest = Rest(sandbox.branches, sandbox.contained)
                    async with clock.shared(listener, sandbox.is_undisturbed, rest, _delays(edits)) as fds:
                        return await launch(env={}, clock_fds=fds, keeps_world=keeps_world)
                env = environment_in(sandbox, agent, authority)
                if node_clock is None:
                    return await launch(env=env, cwd=agent.cwd, keeps_world=keeps_world)
                async with node_clock.shared(clock, listener, sandbox, env) as env:
                    return await launch(env=env, cwd=agent.cwd, keeps_world=keeps_world)

            outcome = await through_restarts(
                session, partial(client.during, listener, start) if client else start
            )
            outcome = await waits.finished(replace(outcome, typed=tuple(typist.typed)))
    if outcome.stopped is Stopped.TIMEOUT and (clock.agents_deadline or 0) > outcome.duration:
        outcome = replace(outcome, would_wake=clock.agents_deadline)
    footprint = watch.finish(session.log.count) if watch and not sandbox.is_broken else None
    if rows and footprint:
        await rows.finish(session.log.count, outcome)
    inbound = client.exchanges() if client else ()
    cassette = replace(session.cassette(replace(outcome, footprint=footprint)), inbound=inbound)
    made = with_state(baseline, cassette, redactor)
    if rows and rows.needs_steps(made):
        return await replay_in(
            sandbox, authority, agent, baseline, edits, answers, choice, node_clock, row_steps=True
        )
    return made
