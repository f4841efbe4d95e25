"""A shell script, watched as a recording is or run in a world, without the cost of a proxy."""

import asyncio
import os
import shlex
import sys
from pathlib import Path

import pytest

from replay.runner.beginning import begin
from replay.runner.keeping import Keeping
from replay.runner.proxy.recording.destination import Destination
from replay.runner.sandbox import CannotContain, Sandbox, Surroundings
from replay.traffic.cassette import Cassette

LISTING = (
    r"find . -mindepth 1 -name 'a.cassette' -o -type d -printf '%p %m\n' -o -type l -printf '%p %l\n'"
    r" -o -printf '%p %m %s\n' | sort; find . -type f ! -name a.cassette -exec cksum {} + | sort"
)


def python(code):
    return shlex.join([sys.executable, "-S", "-c", f"import os\n{code}"])


def files(**contents):
    """Two underscores stand for a slash."""
    for name, text in contents.items():
        path = Path(name.replace("__", "/"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def watched(script):
    """A cassette with nothing but a start, what the script printed, and what Replay says."""

    async def main():
        with Keeping(Destination.choose("a.cassette"), None, os.environ) as keeping:
            async with Sandbox.open(False) as sandbox:
                keeping.watch(sandbox)
                outcome = await sandbox.run(["sh", "-ec", script], env=os.environ)
                start = await keeping.start(sandbox, sandbox.listener.getsockname()[1])
            return start, outcome, keeping.save()

    start, outcome, notes = asyncio.run(main())
    if start is None:
        pytest.skip(notes[0])
    assert outcome.exit_code == 0, outcome.stderr
    return Cassette((), outcome, start=start), os.fsdecode(outcome.stdout), notes


def begun(cassette):
    return begin(cassette, ["sh"], None, os.environ)


def in_world(script, cassette=None):
    """What the script prints in a world that begins where the cassette did."""

    async def main():
        async with Sandbox.open(True, Surroundings(begun(cassette or Cassette(())).beginning)) as sandbox:
            return await sandbox.run(["sh", "-ec", script], env=os.environ)

    try:
        outcome = asyncio.run(main())
    except CannotContain as refusal:
        pytest.skip(refusal.why)
    assert outcome.exit_code == 0, outcome.stderr
    return os.fsdecode(outcome.stdout)


def changed(cassette):
    """The type of each path that is listed, but for Replay's own."""
    listed = {each.path: str(each.type) for each in cassette.start.originals}
    own = ("a.cassette", "a.start", ".replay", "tests/pins")
    return {path: kind for path, kind in listed.items() if path not in own}
