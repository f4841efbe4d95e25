"""What a sandbox needs in order to run an agent that is a function, and not a command."""

from collections.abc import Sequence
from typing import Protocol

from replay.errors import ReplayError


class Child(Protocol):
    @property
    def pid(self) -> int: ...

    def kill(self) -> None: ...

    def wait(self) -> int: ...


class Forker(Protocol):
    def start(self, fds: Sequence[int]) -> Child:
        """A process that does what `replay.agent.start` does, and whose runs are forks of itself."""
        ...


def without_namespaces(why: str) -> ReplayError:
    return ReplayError(
        f"only Linux's namespaces can contain a function, and there are none here ({why}). A replay could "
        "change real files and reach real servers, so it was not started. Run the agent as a command, with "
        "`replayer.run`. Or, on a copy that you can lose and with dummy keys, give the marker contain=False."
    )
