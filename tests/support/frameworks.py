"""Command lines for the refund agent on each framework and client. All take `--task`."""

from tests.support.agents import ROOT, Agent

_AGENTS = ROOT / "tests/agents"

OPENAI_AGENTS = Agent(_AGENTS / "with_openai_agents.py")
LANGGRAPH = Agent(_AGENTS / "with_langgraph.py")
PYDANTIC_AI = Agent(_AGENTS / "with_pydantic_ai.py")
FRAMEWORK_AGENTS = (OPENAI_AGENTS, LANGGRAPH, PYDANTIC_AI)
