"""Frameworks against faults, as the table in docs/contributing/frameworks.md. Run it with .venv/bin/python.

Each agent is recorded against the scripted upstream and meets a whole campaign.
"""

import os
import sys
import tempfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay import api
from replay.campaign.findings.values import Likelihood, Mutant
from replay.judge.verdict import Verdict
from tests.support.agents import ANTHROPIC, OPENAI
from tests.support.both_paths import mutants_of, verdicts
from tests.support.frameworks import LANGGRAPH, OPENAI_AGENTS, PYDANTIC_AI
from tests.support.upstream import API_KEY, Upstream

AGENTS = {
    f"openai {version('openai')}": OPENAI,
    f"anthropic {version('anthropic')}": ANTHROPIC,
    f"openai-agents {version('openai-agents')}": OPENAI_AGENTS,
    f"langgraph {version('langgraph')}": LANGGRAPH,
    f"pydantic-ai {version('pydantic-ai-slim')}": PYDANTIC_AI,
    "careful, on openai": OPENAI.using("--careful"),
}
FAULTS = (
    "stream.duplicate@model:2,part=arguments",
    "call.duplicate@model:2",
    "http.status@*/refunds,committed=true",
    "stream.truncate@model:last,part=text",
    "stream.truncate@model:2,part=arguments",
    "model.length@model:last",
    "model.empty@model:last",
    "call.unknown@model:1",
    "model.429",
    "model.503,times=always",
    "stream.stall@model:2",
    "cost.loop@model:1",
    "context.overflow@tool:get_order",
    "stream.rechunk@model",
)


def column(agent):
    with tempfile.TemporaryDirectory() as folder, Upstream() as upstream:
        command = agent.command(upstream.url)
        baseline, plan = mutants_of(api.record(command, Path(folder, "run"), upstream_ca=upstream.ca))
    named = [Mutant(-at, (spec,), 0, "", "", Likelihood.COMMON) for at, spec in enumerate(FAULTS, 1)]
    found = verdicts(baseline, command, [*named, *plan], plain=False, workers=2)
    totals = Counter(found[" ".join(mutant.faults)] for mutant in plan)
    return {**{f"`{spec}`": found[spec] for spec in FAULTS}, "Mutants": len(plan), **totals}


def main():
    os.environ.update(OPENAI_API_KEY=API_KEY, ANTHROPIC_API_KEY=API_KEY, OPENAI_AGENTS_DISABLE_TRACING="1")
    os.environ.update(LANGSMITH_TRACING="false", DO_NOT_TRACK="1")
    columns = [column(agent) for agent in AGENTS.values()]
    met = [verdict for verdict in Verdict if any(verdict in each for each in columns)]
    for heading, rows in (("Fault", [f"`{spec}`" for spec in FAULTS]), ("Whole campaign", ["Mutants", *met])):
        print(f"\n| {heading} | {' | '.join(AGENTS)} |\n|{'---|' * (len(AGENTS) + 1)}")
        for row in rows:
            print(f"| {row} | {' | '.join(str(each.get(row, 0)) for each in columns)} |")


if __name__ == "__main__":
    main()
