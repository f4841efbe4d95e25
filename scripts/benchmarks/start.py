"""What keeping the start costs a recording, and what holding renames costs a run in a world.

Each figure is the median of several runs, beside the same work unwatched. Run it with .venv/bin/python.
"""

import asyncio
import os
import statistics
import sys
import tempfile

from replay.runner.keeping import Keeping
from replay.runner.proxy.recording.destination import Destination
from replay.runner.sandbox import Sandbox

_TIMES = 2000
_RUNS = 5
_WORK = {
    "read a file": "open('f').close()",
    "write a file": "open('f', 'w').close()",
    "make and remove a file": "open(str(n), 'w').close(); os.remove(str(n))",
    "rename a file and back": "os.rename('f', 'g'); os.rename('g', 'f')",
}
_LOOP = """
import os, time
open('f', 'w').close()
began = time.perf_counter()
for n in range({times}):
    {work}
print(time.perf_counter() - began)
"""


async def microseconds(work: str, *, contain: bool = False, watch: bool = False) -> float:
    command = [sys.executable, "-S", "-c", _LOOP.format(times=_TIMES, work=work)]
    with Keeping(Destination.choose("a.cassette"), None, os.environ) as keeping:
        async with Sandbox.open(contain) as sandbox:
            if watch:
                keeping.watch(sandbox)
            return float((await sandbox.run(command, env=os.environ)).stdout) / _TIMES * 1e6


async def main() -> None:
    print(f"{'microseconds':24}{'unwatched':>12}{'recorded':>18}{'in a world':>18}")
    for name, work in _WORK.items():
        ways = ({}, {"watch": True}, {"contain": True})
        runs = [[await microseconds(work, **way) for way in ways] for _ in range(_RUNS)]
        plain, *others = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:24}{plain:12.0f}", *(f"{each:9.0f} ({each / plain:4.1f}x)" for each in others))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        asyncio.run(main())
