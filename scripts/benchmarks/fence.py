"""What the fence costs a fresh process, as a ratio to an uncontained one. It needs bubblewrap."""

import asyncio
import os
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay.runner.sandbox import Sandbox
from tests.fence.box import Box

ROUNDS = 5
WORK = {
    "Python imports the OpenAI client": [sys.executable, "-B", "-c", "import openai"],
    "a shell writes and removes 1,000 files": ["bash", "-c", "mkdir x; touch x/{1..1000}; rm -r x"],
}


async def measure():
    async with Sandbox.open(contain=False) as free, Sandbox.open(contain=True) as fenced:
        for name, command in WORK.items():
            ratios = []
            for _ in range(ROUNDS):
                outside, inside = [await each.run(command, env=os.environ) for each in (free, fenced)]
                assert outside.exit_code == inside.exit_code == 0, inside.stderr
                ratios.append(inside.duration / outside.duration)
            print(f"{name}: {statistics.median(ratios):.1f} times as long, the median of {ROUNDS}")


if __name__ == "__main__":
    if sys.argv[1:] == ["inside"]:
        asyncio.run(measure())
    else:
        with tempfile.TemporaryDirectory() as folder:
            done = Box(Path(folder)).run(sys.executable, Path(__file__).resolve(), "inside")
        print((done.stdout + done.stderr).decode(), end="")
        sys.exit(done.returncode)
