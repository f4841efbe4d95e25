"""Command lines for the refund agents.

All agents of one format send the same requests, so one replays another's cassette. The light agents
are the demo's, and speak OpenAI's format.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

PARALLEL = ("--task", "Please refund orders A-1001 and A-1002.")
SEARCH = ("--task", "Please refund the blue kettle.")


@dataclass(frozen=True)
class Agent:
    script: Path
    flags: tuple[str, ...] = ()

    def using(self, *flags):
        return Agent(self.script, (*self.flags, *flags))

    def command(self, url):
        return [sys.executable, str(self.script), "--url", url, *self.flags]

    def __str__(self):
        return " ".join([self.script.stem, *self.flags])


LIGHT = Agent(ROOT / "replay/demo/agent.py")
LIGHT_CAREFUL = Agent(ROOT / "replay/demo/careful_agent.py")

# For their flags, see tests/agents/refund.py.
OPENAI = Agent(ROOT / "tests/agents/refund.py", ("--sdk", "openai"))
ANTHROPIC = Agent(ROOT / "tests/agents/refund.py", ("--sdk", "anthropic"))
SDK_AGENTS = (OPENAI, OPENAI.using("--async"), ANTHROPIC, ANTHROPIC.using("--async"))


def slow_but(quick, agents):
    """The agents as parameters of a test, all marked slow except the `quick` ones."""
    return [pytest.param(each, marks=() if each in quick else pytest.mark.slow) for each in agents]
