"""What the disposable world adds to a forked mutant, as a ratio to the same mutant uncontained.

    python scripts/benchmarks/world.py [--rounds 20]

The agent is on the `openai` package, and the upstream that it is recorded against is scripted. The two sides
take turns, run by run, comparison included. The contained side also has its end state read and judged. An
agent that writes costs more, since the parts of the world that it wrote to are made anew. CPU time covers
Replay and all its descendants, but not what the kernel frees in the background. Run it on a quiet machine:
an uncontained run of over 0.25 s pays for a count of all the machine's processes, which flatters the world.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay import api
from replay.faults.mutation.mutator import Mutator
from replay.judge.table import compare
from replay.runner.proving import prove
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.runner.sandbox import Sandbox
from scripts.benchmarks.fast_path import PROMPT
from tests.support import agents
from tests.support.recordings import record_once
from tests.support.upstream import API_KEY

TARGET = 1.10
WRITER = """
import pathlib, runpy, sys
pathlib.Path("notes.txt").write_text("refunding")
del sys.argv[0]
sys.path[0] = str(pathlib.Path(sys.argv[0]).parent)
runpy.run_path(sys.argv[0], run_name="__main__")
"""
become_fork_server = Sandbox.become_fork_server


async def become_with_cheap_tls(sandbox, *arguments):
    """Only a contained server is spared certifi's roots, which would flatter the world."""
    with patch.object(sandbox, "contained", True):
        return await become_fork_server(sandbox, *arguments)


def cpu_seconds(lasting):
    """Ours, that of these processes, and that of the children which they have waited for."""
    theirs = sum(sum(each.cpu_times()[:4]) for each in lasting)
    return time.process_time() + theirs


async def fast_runner(stack, agent, baseline):
    proof = await prove(agent, baseline, rehearse=True)
    runner = await stack.enter_async_context(open_runner(agent, proof.baseline))
    # Only a contained server runs the agent's start-up, which would flatter the world.
    await runner.speed_up(replace(proof.rehearsal, profile=replace(proof.rehearsal.profile, advances=False)))
    if proof.failure or not runner.is_fast:
        sys.exit(f"No clean forked run: {proof.failure and proof.failure.summary} {' '.join(runner.notes)}")
    return runner


async def measure(title, agent, baseline, rounds):
    mutants = [Mutator(baseline.trace).edits([spec]) for spec in PROMPT]
    wall, cpu = {True: 0.0, False: 0.0}, {True: 0.0, False: 0.0}
    async with AsyncExitStack() as stack:
        runners = {side: await fast_runner(stack, replace(agent, contain=side), baseline) for side in wall}
        lasting = psutil.Process().children(recursive=True)
        for number in range(rounds * len(mutants)):
            # Each mutant has each side first in every other round.
            for side in sorted(runners, reverse=bool((number + number // len(mutants)) % 2)):
                used, began = cpu_seconds(lasting), time.perf_counter()
                compare(runners[side].baseline, await runners[side].run(mutants[number % len(mutants)]))
                wall[side] += time.perf_counter() - began
                cpu[side] += cpu_seconds(lasting) - used
        if not all(runner.is_fast for runner in runners.values()):
            sys.exit("A fork server was lost on the way.")
    print(f"{title}, load {os.getloadavg()[0]:.1f}")
    for name, total in (("wall", wall), ("CPU", cpu)):
        free, held = (total[side] * 1000 / rounds / len(mutants) for side in (False, True))
        print(f"  {name:4}  uncontained {free:6.1f} ms   in a world {held:6.1f} ms   {held / free:.3f}")
    return cpu[True] / cpu[False]


async def main(recording, rounds):
    baseline, _ = api.prepare(recording.cassette, (), 0, None)
    folder, (python, *words) = recording.cassette.parent, recording.command
    (folder / "writer.py").write_text(WRITER)
    subjects = {
        "writes nothing": (python, *words),
        "writes a file": (python, str(folder / "writer.py"), *words),
    }
    ratios = [
        await measure(f"an agent that {title}", Agent(command, cwd=str(folder)), baseline, rounds)
        for title, command in subjects.items()
    ]
    sys.exit(max(ratios) > TARGET and f"The target of {TARGET:.2f} is missed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=20, help=f"each has {len(PROMPT)} mutants on each side")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as home,
        patch.object(Sandbox, "become_fork_server", become_with_cheap_tls),
    ):
        os.environ.update(REPLAY_HOME=home, OPENAI_API_KEY=API_KEY)
        asyncio.run(main(record_once(Path(home), agents.OPENAI), options.rounds))
