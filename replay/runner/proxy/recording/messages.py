"""What `replay record` and its proxy process tell each other, in this order, over private pipes.

Secrets cross here, and not in a command line or a file.
"""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from replay.runner.proxy.recording.route import Route
from replay.traffic.cassette import Outcome
from replay.traffic.start import Start


@dataclass(frozen=True, slots=True)
class Plan:
    path: Path
    authority: Path
    route: Route
    command: tuple[str, ...]
    environment: Mapping[str, str]
    personal: bool
    root_pid: int
    """The process that the agent runs under."""


@dataclass(frozen=True, slots=True)
class Listening:
    port: int


@dataclass(frozen=True, slots=True)
class Refused:
    """Sent in place of Listening."""

    reason: str


@dataclass(frozen=True, slots=True)
class AgentEnded:
    outcome: Outcome
    start: Start | None = None


@dataclass(frozen=True, slots=True)
class Report:
    failures: tuple[str, ...]
    """Why the cassette is not whole."""
    notes: tuple[str, ...]


type Dispatch = Plan | Listening | Refused | AgentEnded | Report


def send(pipe: IO[bytes], message: Dispatch) -> None:
    """Says nothing if the other process has ended; the next `receive` shows that."""
    try:
        pipe.write(pickle.dumps(message))
        pipe.flush()
    except BrokenPipeError:
        return


def receive(pipe: IO[bytes]) -> Dispatch | None:
    """None once the other process has ended."""
    try:
        message: Dispatch = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return None
    return message
