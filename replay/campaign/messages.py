"""What goes to a worker, and what comes back. All of it can be pickled."""

from dataclasses import dataclass

from replay.campaign.findings.values import Hop, Trial
from replay.errors import ReplayError
from replay.runner.clock import Wait
from replay.traffic.cassette import Cassette
from replay.traffic.jsonvalue import Json


@dataclass(frozen=True, slots=True)
class RunRequest:
    """One run to make."""

    number: int
    faults: tuple[str, ...]
    seed: int
    confirms: Trial | None = None
    """What it is to show again. It uses a plain process, and sends the evidence back."""
    timeout: float | None = None
    afresh_from: int | None = None
    """The exchange from which the model answers even what the recording holds."""


@dataclass(frozen=True)
class Evidence:
    trail: tuple[Hop, ...]
    effects: tuple[Json, ...]
    run: Cassette


@dataclass(frozen=True, slots=True)
class RunReply:
    request: RunRequest
    trial: Trial | None
    """None if Replay could not make the run, which says nothing about the agent. `notes` say why."""
    notes: tuple[str, ...] = ()
    evidence: Evidence | None = None
    fired: bool = False
    was_continued: bool = False
    seconds: float = 0.0
    """How long it took on its own clock, and so would take in real time."""
    stray: Cassette | None = None
    """In place of a trial: the last of several runs that all left the recording before the fault fired."""


type News = RunReply | tuple[Wait, ...] | ReplayError | None
"""From a worker: a reply, its runs that wait in real time, what ends the campaign, or that it wants more."""
