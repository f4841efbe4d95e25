"""A run's disposable world, as Replay sees it from outside."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import replace
from mmap import PAGESIZE
from typing import NamedTuple, Protocol

from replay.errors import ReplayError
from replay.traffic.limits import MIB
from replay.traffic.state import Beginning, Entry, Type

_ROOM_VARIABLE = "REPLAY_WORLD_MIB"
_ROOM_MIB = 1024
MOST_FILES_WRITTEN = 200_000


class Mark(NamedTuple):
    """What stands at a path that the world has a version of. It changes with every write."""

    type: Type
    size: int = 0
    mode: int = 0
    modified: int = 0
    inode: int = 0
    hides: bool = False
    """A folder that was made in the place of the real one, none of whose files show."""


def mark_of_file(status: os.stat_result) -> Mark | None:
    """None for a socket or the like, which is not compared."""
    mode = status.st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return None
    kind = Type.FILE if stat.S_ISREG(mode) else Type.LINK
    return Mark(kind, status.st_size, stat.S_IMODE(mode), status.st_mtime_ns, status.st_ino)


class World(Protocol):
    """It can be read while a run goes on, and until the next one starts."""

    def marks(self, skip: Callable[[str], bool]) -> Iterator[tuple[str, Mark]]:
        """Every absolute path at which it may differ from the real disk, parents first.

        That may include the entries of the beginning. Folders for which `skip` holds are not entered.
        """
        ...

    def source(self, path: str) -> str:
        """Where Replay can read the version of a marked path."""
        ...

    def is_full(self) -> bool:
        """Whether the run has used up its room, in bytes or in files."""
        ...


def room(beginning: Beginning) -> int:
    """How many bytes a run may write."""
    given = os.environ.get(_ROOM_VARIABLE) or str(_ROOM_MIB)
    if not re.fullmatch(r"[1-9][0-9]{0,8}", given):
        raise ReplayError(
            f"{_ROOM_VARIABLE} is {given[:40]!r}. Set it to the MiB that a run may write, a whole number "
            f"from 1 to 999999999, or unset it for {_ROOM_MIB}."
        )
    # Memory is handed out in whole pages.
    return int(given) * MIB + sum(
        len(entry.data) + -len(entry.data) % PAGESIZE for entry in beginning.entries
    )


def resolved(beginning: Beginning) -> Beginning:
    """With the real disk's links taken out of its paths, since a world knows each file by one name."""
    folders: dict[str, str] = {}
    entries: list[Entry] = []
    for entry in beginning.entries:
        parent, name = os.path.split(os.path.normpath(os.path.join("/", entry.path.lstrip("/"))))
        if parent not in folders:
            folders[parent] = os.path.realpath(parent)
        entries.append(replace(entry, path=os.path.join(folders[parent], name)))
        folders[os.path.join(parent, name)] = entries[-1].path
    return Beginning(tuple(entries), beginning.recorded_in and os.path.realpath(beginning.recorded_in))
