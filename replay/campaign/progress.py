"""How far a campaign has come."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum


class Stage(StrEnum):
    MUTANTS = "mutants"
    CONFIRMING = "confirmed"
    RUNS = "runs"


@dataclass(frozen=True, slots=True)
class Progress:
    cassette: str
    stage: Stage
    done: int
    total: int
    findings: int | None = None
    """So far, and before they are confirmed."""


type Watch = Callable[[Progress], None]


def unwatched(progress: Progress) -> None:
    """For callers that show nothing."""
