"""Mutants a second in forks on the virtual clock, against a fresh process for each.

    python scripts/benchmarks/fast_path.py [--agent openai] [--repeats 10]

The agent is on a real SDK, and the upstream that it is recorded against is scripted. One worker runs the
same mutants on both paths in alternating rounds, comparison included. CPU time covers Replay and the agent.
The headline leaves out every mutant that waits, so that it measures the fork alone.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay import api
from replay.faults.mutation.mutator import Mutator
from replay.judge.table import judge
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from tests.support import agents, frameworks
from tests.support.recordings import record_once
from tests.support.upstream import API_KEY

AGENTS = {
    "openai": agents.OPENAI,
    "anthropic": agents.ANTHROPIC,
    "openai-agents": frameworks.OPENAI_AGENTS,
    "langgraph": frameworks.LANGGRAPH,
    "pydantic-ai": frameworks.PYDANTIC_AI,
}
PROMPT = (
    "call.duplicate@model:2",
    "stream.truncate@model:last,part=text",
    "stream.duplicate@model:2,part=arguments",
    "json.drop@tool:get_order",
    "stream.rechunk@model:1",
    "http.status@model:2,code=400",
    "call.bad_json@model:1",
    "model.empty@model:last",
)
WAITING = ("http.status@model:2,code=503,times=always", "http.rate_limit@model:1", "http.latency@model:2")


def cpu_seconds():
    ours = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (ours, *ours.children(recursive=True)))


async def measure(runner, mutants, repeats):
    totals = {"fresh": [0.0, 0.0], "fast": [0.0, 0.0]}
    for spec, edits in mutants:
        verdicts = set()
        for path, run, count in (("fresh", runner.run_plain, 1), ("fast", runner.run, repeats)):
            cpu, wall = cpu_seconds(), time.perf_counter()
            for _ in range(count):
                verdicts.add(judge(runner.baseline, await run(edits)).verdict)
            totals[path][0] += (time.perf_counter() - wall) / count / len(mutants)
            totals[path][1] += (cpu_seconds() - cpu) / count / len(mutants)
        if len(verdicts) > 1:
            sys.exit(f"The paths disagree on {spec}: {sorted(verdicts)}")
    for column, name in enumerate(("wall", "CPU")):
        fresh, fast = totals["fresh"][column], totals["fast"][column]
        print(f"  {name:4}  fresh {fresh * 1000:6.0f} ms   fast {fast * 1000:5.0f} ms   {fresh / fast:5.1f}x")


async def main(recording, repeats):
    baseline, _ = api.prepare(recording.cassette, (), 0, None)
    mutator, began = Mutator(baseline.trace), time.perf_counter()
    async with open_runner(Agent(tuple(recording.command)), baseline) as runner:
        await runner.speed_up()
        if not runner.is_fast:
            sys.exit(" ".join(runner.notes))
        print(
            f"{recording.agent}: opened in {time.perf_counter() - began:.1f} s, load {os.getloadavg()[0]:.1f}"
        )
        for title, specs in (("mutants that never wait", PROMPT), ("back-off and delays", WAITING)):
            print(f"{title}, each")
            await measure(runner, [(spec, mutator.edits([spec])) for spec in specs], repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--agent", choices=AGENTS, default="openai")
    parser.add_argument("--repeats", type=int, default=10, help="fast runs for each fresh one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            REPLAY_HOME=folder,
            OPENAI_API_KEY=API_KEY,
            ANTHROPIC_API_KEY=API_KEY,
            OPENAI_AGENTS_DISABLE_TRACING="1",
            LANGSMITH_TRACING="false",
            LOGFIRE_SEND_TO_LOGFIRE="false",
        )
        asyncio.run(main(record_once(Path(folder), AGENTS[options.agent]), options.repeats))
