"""The code that Node 22.1 or later compiled in a clean run, for the runs that follow.

Node checks each entry against its source, so none can go stale.
"""

import os
from contextlib import suppress
from mmap import PAGESIZE
from pathlib import Path

from replay.agent.mounts import MAILBOX
from replay.runner.world import World
from replay.traffic.limits import MIB
from replay.traffic.state import Type

VARIABLE = "NODE_COMPILE_CACHE"
# By its name it is a cache, which is never judged.
_WRITTEN_TO = "/dev/shm/.replay-cache"
_IN_MAILBOX = "compiled"
_MOST_BYTES = 12 * MIB


class CompileCache:
    def __init__(self) -> None:
        self._files: dict[str, bytes] | None = None

    def environment(self, world: World) -> dict[str, str]:
        """For the next run in this world. Once it is filled, runs can only read it."""
        if self._files is None:
            return {VARIABLE: _WRITTEN_TO}
        folder = Path(world.mailbox, _IN_MAILBOX)
        if not folder.exists():
            for name, data in self._files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(data)
        return {VARIABLE: f"{MAILBOX}/{_IN_MAILBOX}"} if self._files else {}

    def fill(self, world: World) -> None:
        """From the first run, which has just ended."""
        if self._files is not None:
            return
        self._files, room = {}, _MOST_BYTES
        for path, mark in world.marks(lambda folder: not f"{folder}/".startswith("/dev/")):
            size = mark.size + -mark.size % PAGESIZE
            if mark.type is Type.FILE and path.startswith(f"{_WRITTEN_TO}/") and size <= room:
                room -= size
                with suppress(OSError):
                    self._files[os.path.relpath(path, _WRITTEN_TO)] = Path(world.source(path)).read_bytes()
