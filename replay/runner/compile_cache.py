"""What Node compiled and resolved in a clean run, for the runs that follow.

replay/agent/startup/node-cache writes and reads it, and checks each entry against its source.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from mmap import PAGESIZE
from pathlib import Path

from replay.agent.mounts import MAILBOX
from replay.runner.world import World
from replay.traffic.limits import MIB
from replay.traffic.state import Type

# By its name it is a cache, which is never judged.
_WRITTEN_TO = "/dev/shm/.replay-cache/compiled"
_IN_MAILBOX = "compiled"
_MOST_BYTES = 48 * MIB
# Node would parse its public roots, whose servers no world can reach.
# By the two spaces, the preload tells this from an option of the user's, and takes it out again.
_FEWER_ROOTS = "--use-openssl-ca  "


class CompileCache:
    def __init__(self) -> None:
        self._files: dict[str, bytes] | None = None

    def environment(self, world: World, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, for the next run in this world. Once the cache is filled, runs can only read it."""
        env = {**env, "NODE_OPTIONS": _FEWER_ROOTS + env["NODE_OPTIONS"]}
        if self._files is None:
            return env | {"REPLAY_COMPILE_TO": _WRITTEN_TO}
        folder = Path(world.mailbox, _IN_MAILBOX)
        if not folder.exists():
            for name, data in self._files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(data)
        return env | {"REPLAY_COMPILED": f"{MAILBOX}/{_IN_MAILBOX}"}

    def fill(self, world: World) -> None:
        """From the first run, which has just ended. The largest files save the most."""
        if self._files is not None:
            return
        self._files, room = {}, _MOST_BYTES
        marks = world.marks(lambda folder: not f"{folder}/".startswith("/dev/"))
        for path, mark in sorted(marks, key=lambda each: -each[1].size):
            size = mark.size + -mark.size % PAGESIZE
            if mark.type is Type.FILE and path.startswith(f"{_WRITTEN_TO}/") and size <= room:
                room -= size
                with suppress(OSError):
                    self._files[os.path.relpath(path, _WRITTEN_TO)] = Path(world.source(path)).read_bytes()
