"""Drives the real agent against a recording."""

import asyncio
import os
import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from replay.agent.runs import announced
from replay.agent.tool import Run
from replay.model.cassette import Cassette, Stopped
from replay.model.edit import Edit
from replay.model.http import Ending, Request, Response
from replay.playback.baseline import Baseline
from replay.playback.session import Session
from replay.proxy.authority import Authority
from replay.proxy.server.answers import Answer
from replay.proxy.server.channels import Channels
from replay.proxy.server.connection import Peer, Services
from replay.proxy.server.listener import serving
from replay.redact.redactor import Redactor
from replay.runner.environment import agent_environment
from replay.runner.sandbox import Sandbox
from replay.trace.waits import asked_wait

_SILENCE = Response(0, ending=Ending.STALL)
_SIGNALS = ("KILL", "TERM", "INT", "STOP")
_START_UP_ALLOWANCE = 30.0


@dataclass(frozen=True)
class Agent:
    """How to start the agent."""

    command: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    cwd: str | None = None
    timeout: float | None = None
    """Seconds until a run counts as a hang; by default worked out from the recording."""
    contain: bool = True


def time_limit(baseline: Baseline, edits: Sequence[Edit]) -> float:
    """Room for a slow machine, and for every wait that the edits ask of a patient agent."""
    recorded = baseline.cassette.outcome.duration if baseline.cassette.outcome else 0.0
    injected = 0.0
    for edit in edits:
        response = edit.response
        wait = response.delay + sum(chunk.delay for chunk in response.chunks) + (asked_wait(response) or 0)
        injected += wait * min(edit.schedule.times or 3, 10) + (edit.schedule.duration or 0)
    return _START_UP_ALLOWANCE + 3 * recorded + injected


async def replay_in(sandbox: Sandbox, agent: Agent, baseline: Baseline, edits: Sequence[Edit]) -> Cassette:
    """One run, returned as a cassette of its own."""
    authority = Authority.load()
    session = Session(baseline, edits, time.time(), Redactor(agent.env, baseline.cassette.salt))
    loop = asyncio.get_running_loop()
    began = loop.time()
    resumptions: list[asyncio.TimerHandle] = []
    channels = Channels(lambda: loop.time() - began, sandbox.stop)

    def respond(request: Request, peer: Peer) -> Answer:
        if peer.branch is None:
            peer.branch = sandbox.branches.of(peer.port)
        reply = session.respond(request, loop.time() - began, peer.branch)
        if reply.stop:
            sandbox.stop(reply.stop)
            return _SILENCE
        if reply.signal in _SIGNALS:
            sandbox.signal(signal.Signals[f"SIG{reply.signal}"], peer.branch)
        if reply.signal == "STOP":
            resumptions.append(
                loop.call_later(reply.response.delay, sandbox.signal, signal.SIGCONT, peer.branch)
            )
        return channels.answer(reply)

    port = sandbox.listener.getsockname()[1]
    environment = agent_environment(agent.env, port, authority.ca_file)
    environment.pop("REPLAY_RECORDING_PORT", None)
    services = Services(respond, authority.server_context)
    async with serving(sandbox.listener, services, lambda: sandbox.stop(Stopped.INTERRUPT)):
        try:
            with announced(sandbox.pid, Run(port, is_recording=False)):
                outcome = await sandbox.run(
                    agent.command,
                    env=environment,
                    cwd=agent.cwd,
                    stdin=session.stdin,
                    timeout=agent.timeout or time_limit(baseline, edits),
                )
        finally:
            for resumption in resumptions:
                resumption.cancel()
    return session.cassette(outcome)
