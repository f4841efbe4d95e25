"""What a mutant costs on a large recording, in CPU time and memory. The upstream is scripted.

Run: python scripts/benchmarks/large.py results [MB...]   one JSON tool result of 2 MB, and of 20 MB
     python scripts/benchmarks/large.py turns [COUNT...]  50 turns, and 200, with 1 KB of result in each

A clean run is `replay run` with no fault. A mutant is a whole `replay test`, with its clean runs, planning
and confirmations, divided by its budget. Its faults are the dearest: each changes the first result,
and the stand-in answers from there on. Time is that of all processes, and memory that of the largest.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from replay.demo.chat import chat_completion
from replay.demo.script import Call, ToolResult, Turn
from replay.demo.server import Reply, Request, Server

MUTANTS, TARGET, MOST_GROWTH = 6, 1.5, 1.2
CAMPAIGN = ("test", "--fault", "json.*@2", "--budget", str(MUTANTS), "--workers", "1")
ROW_BYTES = 114
AGENT = """
import json, sys
from urllib.request import Request, urlopen

def call(path, body=None):
    data = body and json.dumps(body).encode()
    return json.load(urlopen(Request(sys.argv[1] + path, data, {"Content-Type": "application/json"})))

tools = [{"type": "function", "function": {"name": "get_page", "parameters": {"type": "object"}}}]
messages = [{"role": "user", "content": "Read every page."}]
while True:
    asked = {"model": "gpt-4o-mini", "messages": messages, "tools": tools}
    messages.append(said := call("/v1/chat/completions", asked)["choices"][0]["message"])
    for each in said.get("tool_calls") or sys.exit(print(said["content"])):
        page = call(f"/pages/{json.loads(each['function']['arguments'])['page']}")
        messages.append({"role": "tool", "tool_call_id": each["id"], "content": json.dumps(page)})
"""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def cost(folder: Path, *arguments: str) -> Cost:
    command = [sys.executable, "-m", "replay", *arguments]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        _, status, used = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, int(arguments[0] == "test")):
        sys.exit((folder / "log").read_text())
    return Cost(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def recorded(folder: Path, turns: int, size: int) -> list[str]:
    """Gives the agent's command."""

    def script(task: str, results: Sequence[ToolResult]) -> Turn:
        if len(results) == turns:
            return Turn(("I have read every page.",))
        return Turn(calls=(Call(str(len(results)), "get_page", (json.dumps({"page": len(results)}),)),))

    def page(request: Request) -> Reply:
        draw, note = Random(request.path).random, "plain words about this row " * 2
        rows = [{"id": n, "name": f"item {draw()}", "note": note} for n in range(size // ROW_BYTES)]
        return Reply.of_json({"rows": rows})

    (folder / "agent.py").write_text(AGENT)
    with Server({"POST /v1/*": partial(chat_completion, script), "GET /pages/*": page}) as upstream:
        command = [sys.executable, "agent.py", upstream.url]
        cost(folder, "record", "-o", "large.cassette", "--", *command)
    return command


def measured(title: str, turns: int, size: int) -> tuple[Cost, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        agent = ["large.cassette", "--", *recorded(Path(scratch), turns, size)]
        run = cost(Path(scratch), "run", *agent)
        whole = cost(Path(scratch), *CAMPAIGN, *agent)
    mutant = whole._replace(seconds=whole.seconds / MUTANTS)
    print(
        f"{title:>10}  a clean run {run.seconds:6.2f} s, {run.mebibytes:4.0f} MiB   "
        f"a mutant {mutant.seconds:6.2f} s, {mutant.mebibytes:4.0f} MiB   "
        f"ratio {mutant.seconds / run.seconds:.2f}",
        flush=True,
    )
    return run, mutant


def main(kind: str, given: Sequence[int]) -> bool:
    if kind == "results":
        sizes = traffic = given or (2, 20)
        rows = [measured(f"{size} MB", 1, size * 10**6) for size in sizes]
    else:
        sizes = given or (50, 200)
        # Each request repeats the conversation.
        traffic = [turns**2 for turns in sizes]
        rows = [measured(f"{turns} turns", turns, 1000) for turns in sizes]
    first, last = rows[0][1], rows[-1][1]
    time, memory = last.seconds / first.seconds, last.mebibytes / first.mebibytes
    more = traffic[-1] / traffic[0]
    print(f"{more:.0f} times the traffic takes {time:.1f} times the CPU and {memory:.1f} times the memory.")
    is_linear = max(time, memory) <= MOST_GROWTH * more
    is_cheap = all(mutant.seconds <= TARGET * run.seconds for run, mutant in rows)
    return is_linear and (is_cheap or kind == "turns")


if __name__ == "__main__":
    if sys.argv[1:2] not in (["results"], ["turns"]):
        sys.exit(__doc__)
    sys.exit(0 if main(sys.argv[1], list(map(int, sys.argv[2:]))) else 1)
