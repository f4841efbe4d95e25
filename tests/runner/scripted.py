"""Small agents that talk to one recorded URL, and a runner to try them on."""

import asyncio
import os
import sys
import textwrap
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace

from replay.playback.baseline import Baseline
from replay.runner.loops import wait_for
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.settings.schema import Settings
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request, Response

ANSWER = Response.of_json(200, {"total": 49})
URLS = ("http://shop.test/order", "https://shop.test/secure")
BASELINE = Baseline(Cassette(tuple(Exchange(Request("GET", url), ANSWER) for url in URLS)), Settings())
FETCH = "import urllib.request; urllib.request.urlopen('http://shop.test/order').read()\n"

# A clean run has no input, and so only fetches. Any other runs the case that it is given.
_INTERPRETER = f"""
import asyncio, concurrent.futures, datetime, os, queue, select, signal, socket, subprocess, sys
import threading, time, urllib.request

def fetch(secure=False, timeout=None):
    with urllib.request.urlopen({URLS}[secure], timeout=timeout) as response:
        return response.read().decode()

exec(compile(sys.stdin.read() or "print(fetch())", "case", "exec"))
"""


def interpreter(folder, python=sys.executable, **options):
    script = folder / "agent.py"
    script.write_text(_INTERPRETER)
    return Agent((python, str(script)), cwd=str(folder), **options)


def project(folder, library="", agent="", command=("agent.py",)):
    """An agent with a module of its own, and one installed library that knows who loaded it."""
    packages = folder / "site-packages"
    packages.mkdir(exist_ok=True)
    (packages / "library.py").write_text(f"import os\npid = os.getpid()\n{library}")
    (folder / "own.py").write_text("import os\npid = os.getpid()")
    (folder / "agent.py").write_text(f"import os, sys, own\n{FETCH}{agent or 'import library'}")
    return Agent((sys.executable, *command), {**os.environ, "PYTHONPATH": str(packages)}, str(folder))


def case(code, **changes):
    """The edits that give the interpreter this code and, with `changes`, alter both responses."""
    edits = [Edit(1, (), "input", ANSWER, stdin=textwrap.dedent(code).encode())]
    signal = changes.pop("signal", "")
    if changes or signal:
        edits += [Edit(number, (), "changed", replace(ANSWER, **changes), signal=signal) for number in (1, 2)]
    return edits


@asynccontextmanager
async def _fast_runner(agent, baseline):
    async with open_runner(agent, baseline) as runner:
        await runner.speed_up()
        assert runner.is_fast, runner.notes
        yield runner


def opened(agent, *mutants):
    """The runner after these runs, and their outcomes."""

    async def run():
        async with open_runner(agent, BASELINE) as runner:
            await runner.speed_up()
            return runner, [(await runner.run(edits)).outcome for edits in mutants]

    return wait_for(run())


@contextmanager
def kept_open(agent, baseline=BASELINE):
    """One fast runner for a whole module. Yields it, and a function that waits for one of its calls."""
    with asyncio.Runner() as loop:
        stack = AsyncExitStack()
        try:
            yield loop.run(stack.enter_async_context(_fast_runner(agent, baseline))), loop.run
        finally:
            loop.run(stack.aclose())
