"""Any path as a run found it, and as it now stands in the run's world."""

import hashlib
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress

from replay.agent.originals import parents
from replay.runner.world import Mark, World
from replay.traffic.limits import MAX_COMPARED_BYTES
from replay.traffic.state import Beginning, Entry, Type

TOO_LARGE = b"\0too large: "
"""How the stand-in for such a file's content begins. Its first bytes and its digest follow."""


class Versions:
    def __init__(self, world: World, beginning: Beginning) -> None:
        self.laid = {entry.path: entry for entry in beginning.entries}
        self.marks: Mapping[str, Mark] = {}
        self._world = world

    def before(self, path: str) -> Entry:
        if path in self.laid:
            return self.laid[path]
        laid = (self.laid.get(parent) for parent in parents(path))
        is_hidden = any(entry and entry.type is not Type.FOLDER for entry in laid)
        return Entry(path, Type.ABSENT) if is_hidden else _read(path, path)

    def now(self, path: str) -> Entry:
        source = self.source(path)
        return _read(path, source) if source else Entry(path, Type.ABSENT)

    def source(self, path: str) -> str:
        """Where the world's version can be read; nothing if it has none."""
        if mark := self.marks.get(path):
            return "" if mark.type is Type.ABSENT else self._world.source(path)
        return "" if any(hides(self.marks.get(parent)) for parent in parents(path)) else path

    def began_below(self, folder: str) -> Iterator[str]:
        """Every path that was in the folder, and perhaps some that the beginning took away."""
        yield from (path for path in self.laid if path.startswith(f"{folder}/"))
        if not os.path.islink(folder):
            for parent, folders, files in os.walk(folder):
                yield from (os.path.join(parent, name) for name in (*folders, *files))


def hides(mark: Mark | None) -> bool:
    """Whether it keeps all that the real disk has below its path out of the world."""
    return mark is not None and (mark.hides or mark.type is not Type.FOLDER)


def _read(path: str, source: str) -> Entry:
    try:
        status = os.lstat(source)
    except OSError:
        return Entry(path, Type.ABSENT)
    mode = stat.S_IMODE(status.st_mode)
    if stat.S_ISDIR(status.st_mode):
        return Entry(path, Type.FOLDER, mode=mode)
    if stat.S_ISLNK(status.st_mode):
        return Entry(path, Type.LINK, os.fsencode(os.readlink(source)))
    if not stat.S_ISREG(status.st_mode):
        return Entry(path, Type.ABSENT)
    data = b"\0unreadable"
    # The agent may have put a link or a pipe there since we looked.
    with suppress(OSError), open(os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if status.st_size <= MAX_COMPARED_BYTES:
            data = file.read()
        else:
            data = TOO_LARGE + file.read(16) + _large_digest(file.fileno(), status.st_size)
    return Entry(path, Type.FILE, data, mode)


def _large_digest(file: int, size: int) -> bytes:
    """A file larger than any world can only have been deleted, and one with holes is mostly nothing."""
    total = hashlib.sha256(b"%d" % size)
    for at in range(0, min(size, 8 * MAX_COMPARED_BYTES), 1 << 20):
        total.update(os.pread(file, 1 << 20, at))
    return total.digest()
