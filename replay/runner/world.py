"""A run's disposable world, as Replay sees it from outside."""

import asyncio
import os
import re
import socket
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from mmap import PAGESIZE
from typing import Any, ClassVar, NamedTuple

from replay.agent import channel
from replay.errors import ReplayError
from replay.runner.streams import readable
from replay.traffic.limits import MIB
from replay.traffic.state import Beginning, Entry, Type

_ROOM_VARIABLE = "REPLAY_WORLD_MIB"
_ROOM_MIB = 1024
_PATIENCE = 60.0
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


def statuses_in(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    # The agent may be at work, and may have made a folder that nobody can enter.
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                yield entry.name, entry.stat(follow_symlinks=False)


def mark_of_file(status: os.stat_result) -> Mark | None:
    """None for a socket or the like, which is not compared."""
    mode = status.st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return None
    kind = Type.FILE if stat.S_ISREG(mode) else Type.LINK
    return Mark(kind, status.st_size, stat.S_IMODE(mode), status.st_mtime_ns, status.st_ino)


class World(ABC):
    """Our end of the line to a process that starts the supervisor, and that makes each run's world.

    The world can be read while a run goes on, and until the next one starts.
    """

    way: ClassVar[str]
    """For `replay/agent/start.py`."""
    mailbox: str
    """Our path to the one folder that a world shares with Replay."""
    supervisor: int
    has_own_processes = False

    def __init__(self) -> None:
        self._line, self._theirs = socket.socketpair()
        self._line.settimeout(_PATIENCE)
        self._turn = asyncio.Lock()
        self.their_end = self._theirs.fileno()

    async def start(self, plan: Mapping[str, Any]) -> str:
        """Why the system refuses, or nothing. EOFError if the process has died."""
        self._theirs.close()
        message, fds = await self._ask("plan", plan)
        if message[0] != "ready":
            return str(message[1])
        self._ready(message, fds)
        return ""

    async def fresh_world(self, proxy_port: int) -> list[int]:
        """The descriptor of its namespace, if it has one. EOFError if the process has died."""
        message, fds = await self._ask("world", proxy_port)
        if message[0] != "world":
            raise ReplayError(f"could not make a disposable world for the run: {message[1]}.")
        return fds

    async def way_to(self, host: str, port: int) -> tuple[socket.socket, tuple[str, int]]:
        """A new socket, and the address at which it reaches that port of the world's loopback. Or OSError."""
        message, fds = await self._ask("way", host, port)
        if not fds:
            raise ConnectionRefusedError
        return socket.socket(fileno=fds[0]), message[1:]

    async def blocked(self) -> list[str]:
        """What the run that has just ended tried to reach, beyond what the supervisor saw."""
        return []

    def close(self) -> None:
        """Returns once the maker has ended the supervisor, and is itself on its way out."""
        self._theirs.close()
        with self._line, suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
            while self._line.recv(4096):
                pass

    async def _ask(self, *message: object) -> tuple[tuple[Any, ...], list[int]]:
        async with self._turn:
            with suppress(ConnectionError):  # The receive reports it.
                channel.send(self._line, message)
            try:
                await readable(self._line.fileno())
            finally:
                # Even if the run is cancelled, or the next question would get this answer.
                answer = channel.receive(self._line)
        return answer

    @abstractmethod
    def _ready(self, message: tuple[Any, ...], fds: list[int]) -> None: ...

    @abstractmethod
    def marks(self, skip: Callable[[str], bool]) -> Iterator[tuple[str, Mark]]:
        """Every absolute path at which it may differ from the real disk, parents first.

        That may include the entries of the beginning. Folders for which `skip` holds are not entered.
        """

    @abstractmethod
    def source(self, path: str) -> str:
        """Where Replay can read the version of a marked path."""

    @abstractmethod
    def is_full(self) -> bool:
        """Whether the run has used up its room, in bytes or in files."""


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
    recorded_in = beginning.recorded_in and os.path.realpath(beginning.recorded_in)
    return Beginning(tuple(entries), recorded_in, frozenset(map(os.path.realpath, beginning.data)))
