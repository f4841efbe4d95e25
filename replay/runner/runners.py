"""The one way to run an agent against a recording, any number of times."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from replay.model.cassette import Cassette
from replay.model.edit import Edit
from replay.playback.baseline import Baseline
from replay.runner.replaying import Agent, replay_in
from replay.runner.sandbox import Sandbox


class Runner:
    """Use `open_runner`. Runs go one at a time, and never share state."""

    def __init__(self, agent: Agent, baseline: Baseline, sandbox: Sandbox) -> None:
        self.baseline = baseline
        """May be replaced between runs, as by one that has an outcome."""
        self.is_fast = False
        self.notes: tuple[str, ...] = ()
        """Why runs are not fast, and that they are not contained."""
        self._agent, self._sandbox = agent, sandbox
        if agent.contain and not sandbox.contained:
            self.notes += (
                f"Not contained, since {sandbox.why_not}: an agent that ignores the proxy gets out.",
            )

    async def run(self, edits: Sequence[Edit]) -> Cassette:
        return await replay_in(self._sandbox, self._agent, self.baseline, edits)


@asynccontextmanager
async def open_runner(agent: Agent, baseline: Baseline, fast: bool) -> AsyncIterator[Runner]:
    async with Sandbox.open(agent.contain) as sandbox:
        yield Runner(agent, baseline, sandbox)
