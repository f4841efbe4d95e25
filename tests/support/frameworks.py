"""Command lines for the refund agent on each framework and client. All take `--task`."""

import shutil
from dataclasses import dataclass, replace

from tests.support.agents import ROOT, Agent

_AGENTS = ROOT / "tests/agents"


@dataclass(frozen=True)
class ForeignAgent(Agent):
    """One that is not written in Python."""

    interpreter: str = "node"
    needs: str = "node"
    has_packages: bool = False

    def using(self, *flags):
        return replace(self, flags=(*self.flags, *flags))

    def command(self, url):
        return [self.interpreter, *super().command(url)[1:]]


OPENAI_AGENTS = Agent(_AGENTS / "with_openai_agents.py")
LANGGRAPH = Agent(_AGENTS / "with_langgraph.py")
PYDANTIC_AI = Agent(_AGENTS / "with_pydantic_ai.py")
FRAMEWORK_AGENTS = (OPENAI_AGENTS, LANGGRAPH, PYDANTIC_AI)

GOOGLE_GENAI = Agent(_AGENTS / "with_google_genai.py")
BOTO3 = Agent(_AGENTS / "with_boto3.py")
OLLAMA = Agent(_AGENTS / "with_ollama.py")
REQUESTS = Agent(_AGENTS / "with_requests.py")
AIOHTTP = Agent(_AGENTS / "with_aiohttp.py")
CURL = ForeignAgent(_AGENTS / "with_curl.sh", interpreter="sh", needs="curl")
VERCEL_AI = ForeignAgent(_AGENTS / "node/with_vercel_ai.js", has_packages=True)
FETCH = ForeignAgent(_AGENTS / "node/with_fetch.js")
CLIENT_MATRIX = (*FRAMEWORK_AGENTS, GOOGLE_GENAI, BOTO3, OLLAMA, REQUESTS, AIOHTTP, CURL, VERCEL_AI, FETCH)

# These two need `Upstream.hold_conversations()`.
HELP_DESK = Agent(_AGENTS / "help_desk.py")
TEAM = Agent(_AGENTS / "team.py")


def why_unavailable(agent):
    """Empty if the agent can run on this machine."""
    if not isinstance(agent, ForeignAgent):
        return ""
    if not shutil.which(agent.needs):
        return f"{agent.needs} is not installed"
    if agent.has_packages and not (agent.script.parent / "node_modules").is_dir():
        return "tests/agents/node has no node_modules; scripts/test installs them"
    return ""
