"""A world that remembers its last walk tells what a new walk would."""

import asyncio
import os
import sys
from random import Random

import pytest

from replay.runner.loops import wait_for
from replay.runner.overlays import Overlays
from replay.runner.sandbox import Sandbox, Surroundings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="overlays take Linux")

DEEDS = (
    *("echo {0} > {0}", "echo {1} 1<> {0}", "echo >> {0}", "mv {0} {1}", "rm -r {0}", "mkdir {0}"),
    *("chmod 7{2}{2} {0}", "ln -s {0} {1}", "echo > {0}/{1}", "rm -r {0}; mkdir {0}", "true"),
    "touch -r {0} /tmp/then; echo {1} 1<> {0}; touch -r /tmp/then {0}",
)


def test_no_change_is_missed_however_soon_it_follows_a_look(tmp_path):
    rng, seen = Random(4), set()
    (tmp_path / "a").mkdir()
    (tmp_path / "b").write_text("b\n")

    def never(_):
        return False

    async def run():
        async with Sandbox.open(True, Surroundings(cwd=str(tmp_path))) as sandbox:
            if not isinstance(world := sandbox.world, Overlays):
                pytest.skip("this system has no namespaces")
            for turn in range(60):
                deed = rng.choice(DEEDS).format(*rng.sample("abc", 2), rng.choice("057"))
                await sandbox.run(["sh", "-c", deed], env=os.environ, cwd=tmp_path, keeps_world=turn % 20 > 0)
                remembered = list(world.marks(never))
                assert remembered == list(world.marks(lambda _: False)), deed
                seen.add(tuple(remembered))
                await asyncio.sleep(rng.choice([0, 0.025]))
                list(world.marks(never))

    wait_for(run())
    assert len(seen) > 20
