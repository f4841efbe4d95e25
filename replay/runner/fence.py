"""Worlds inside the fence, where there are no namespaces: asking for them, and reading what a run wrote."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from replay.agent.fence import COPIES, FULL, JOURNAL, MAILBOX
from replay.errors import ReplayError
from replay.runner.world import Mark, World, mark_of_file, statuses_in
from replay.traffic.state import Type


class Fence(World):
    """Our end of `replay.agent.fence.serving`.

    A folder holds the run's own files, and a journal says which real ones they hide.
    """

    way = "fence"

    def _ready(self, message: tuple[Any, ...], fds: list[int]) -> None:
        _, self.supervisor, scratch = message
        self.mailbox = os.path.join(scratch, MAILBOX)
        self._scratch = Path(scratch)

    async def blocked(self) -> list[str]:
        try:
            message, _ = await self._ask("blocked")
        except EOFError:
            message = ("ended", "its process has gone")
        if message[0] != "blocked":
            raise ReplayError(f"the fence around the agent failed, and the run was ended: {message[1]}.")
        return list(message[1])

    def marks(self, skip: Callable[[str], bool]) -> Iterator[tuple[str, Mark]]:
        owned: dict[str, dict[str, None]] = defaultdict(dict)
        for path in map(os.fsdecode, (self._scratch / JOURNAL).read_bytes().split(b"\0")[:-1]):
            owned[os.path.dirname(path)][path] = None
        waiting = [("/", True)]
        while waiting:
            folder, is_real = waiting.pop()
            hidden = owned[folder] if is_real else {}
            for name, status in statuses_in(self.source(folder)):
                path = os.path.join(folder, name)
                is_own = hidden.pop(path, False) is None
                if stat.S_ISDIR(status.st_mode):
                    hides = is_own and os.path.lexists(path)
                    yield path, Mark(Type.FOLDER, mode=stat.S_IMODE(status.st_mode), hides=hides)
                    if not skip(path):
                        waiting.append((path, is_real and not is_own))
                elif mark := mark_of_file(status):
                    yield path, mark
            yield from ((path, Mark(Type.ABSENT)) for path in hidden if os.path.lexists(path))

    def source(self, path: str) -> str:
        return f"{self._scratch / COPIES}{path}"

    def is_full(self) -> bool:
        return (self._scratch / FULL).exists()
