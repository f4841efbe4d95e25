"""Our end of the line to a process that makes disposable worlds, and that starts the supervisor."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

from replay.agent import channel
from replay.errors import ReplayError
from replay.runner.streams import readable
from replay.runner.world import World

_PATIENCE = 60.0


class Maker(ABC):
    way: ClassVar[str]
    """For `replay/agent/start.py`."""
    world: World
    mailbox: str
    """Our path to the one folder that a world shares with Replay."""
    supervisor: int

    def __init__(self) -> None:
        self._line, self._theirs = socket.socketpair()
        self._line.settimeout(_PATIENCE)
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

    @abstractmethod
    def _ready(self, message: tuple[Any, ...], fds: list[int]) -> None: ...

    async def _ask(self, *message: object) -> tuple[tuple[Any, ...], list[int]]:
        with suppress(ConnectionError):  # The receive reports it.
            channel.send(self._line, message)
        try:
            await readable(self._line.fileno())
        finally:
            # Even if the run is cancelled, or the next question would get this answer.
            answer = channel.receive(self._line)
        return answer
