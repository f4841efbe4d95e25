"""What a plain run teaches about a Python agent, and whether a fork server can stand in for its command."""

import asyncio
import marshal
import os
import re
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from replay.runner.proxy.branches import ENVIRONMENT_LAUNCHERS
from replay.runner.replaying import Agent
from replay.runner.sandbox import Sandbox
from replay.traffic.cassette import Cassette

LEARN_VARIABLE = "REPLAY_LEARN"
_HOLD_VARIABLE = "REPLAY_HOLD"
_PYTHON = re.compile(r"python[\d.]*[dt]?", re.IGNORECASE)


class NotFast(Exception):
    """Why the fast path cannot be trusted with this agent."""


@dataclass(frozen=True)
class ImportProfile:
    command: tuple[str, ...]
    """The interpreter itself, with no shim or launcher."""
    cwd: str
    changes: Mapping[str, str | None]
    """What a launcher did to the environment."""
    facts: Mapping[str, Any]
    """From replay/agent/learning.py, for replay/agent/warming.py."""
    advances: bool = False
    """Whether the server also runs the agent's own start-up, as in replay/agent/advancing.py."""

    @property
    def is_held(self) -> bool:
        """Whether the server is an ordinary run that is held, as in replay/agent/holding.py."""
        return _HOLD_VARIABLE in self.changes

    @classmethod
    def read(cls, told: Sequence[bytes], agent: Agent, given: Mapping[str, str]) -> Self:
        """`told` holds a message from each Python process of a run that had the environment `given`."""
        try:
            found = [marshal.loads(message) for message in told if message]
        except (EOFError, ValueError):
            found = []
        if not found:
            raise NotFast(
                "the agent is not CPython 3.9 or later, runs with -I, -E or -S, or skips its exit handlers"
            )
        facts = _agent_among(found, agent)
        seen = facts["environments"][0]
        changes = {name: seen.get(name) for name in {*seen, *given} if seen.get(name) != given.get(name)}
        return cls((facts["executable"], *facts["arguments"]), facts["cwd"], changes, facts, agent.contain)

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in {**base, **self.changes}.items() if value is not None}

    def orders(self, leaf: str) -> Mapping[str, Any] | None:
        """What the server is told, unless it is held."""
        return None if self.is_held else {**self.facts, "advances": self.advances, "leaf": leaf}

    def without(self, package: str) -> Self:
        kept = [entry for entry in self.facts["libraries"] if entry[0].partition(".")[0] != package]
        return replace(self, facts={**self.facts, "libraries": kept})


@dataclass(frozen=True)
class Rehearsal:
    """A clean run in a fresh process. It holds that process's environment, so it stays on this machine."""

    run: Cassette
    profile: ImportProfile | NotFast
    has_node: bool = False
    """Whether a Node process took part."""

    @property
    def held(self) -> ImportProfile | None:
        """That of a held process. None if the run did something before most of its imports."""
        if isinstance(self.profile, NotFast) or not (module := self.profile.facts["hold"]):
            return None
        return replace(self.profile, changes={**self.profile.changes, _HOLD_VARIABLE: module}, advances=False)


@asynccontextmanager
async def listening(sandbox: Sandbox) -> AsyncIterator[tuple[str, list[bytes]]]:
    """Yields an address for LEARN_VARIABLE, and a list that holds every message once the block has ended.

    A socket rather than files, since the messages hold the agent's environment, keys included.
    """
    told: list[bytes] = []

    async def hear(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError):
            told.append(await reader.read())

    with sandbox.shared_path("profile") as (ours, theirs):
        async with await asyncio.start_unix_server(hear, ours):
            yield theirs, told


def _agent_among(found: list[dict[str, Any]], agent: Agent) -> dict[str, Any]:
    program = agent.command[0]
    name = os.path.basename(program)
    place = os.path.join(agent.cwd or "", program) if os.sep in program else program
    path = Path(shutil.which(place, path=agent.env.get("PATH")) or program)
    is_launcher = name in ENVIRONMENT_LAUNCHERS
    if is_launcher and len(found) > 1:
        found = [each for each in found if name not in map(os.path.basename, each["arguments"][:2])]

    def is_agent(facts: dict[str, Any]) -> bool:
        own = facts["own_arguments"]
        before = [os.path.basename(word) for word in agent.command[: len(agent.command) - len(own)]]
        script = [os.path.basename(word) for word in facts["arguments"][: len(facts["arguments"]) - len(own)]]
        if list(agent.command[len(before) :]) != own or before[-1:] != script[-1:]:
            return False
        is_wrapped = len(before) > 1 and not _PYTHON.fullmatch(name) and path.parent.name != "shims"
        return not is_wrapped or (is_launcher and not {"sh", "bash", "zsh"} & set(before))

    # The agent may start a copy of itself.
    if matches := sorted(filter(is_agent, found), key=lambda facts: facts["began"]):
        return matches[0]
    raise NotFast(f"the agent is started through {name}, whose own steps a fork would skip")
