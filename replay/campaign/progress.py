"""How far a campaign has come."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

from replay.runner.clock import Wait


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
    waits: tuple[Wait, ...] = ()
    """The runs that have been asleep for a while, in real time."""


type Watch = Callable[[Progress], None]
type OnWait = Callable[[tuple[Wait, ...]], None]


def unwatched(news: object) -> None:
    """For callers that show nothing."""


class Teller:
    """Joins the count of runs with the news of those that wait, which comes between results."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._latest: Progress | None = None
        self._waits: tuple[Wait, ...] = ()

    def tell(self, progress: Progress) -> None:
        self._latest = progress
        self._watch(replace(progress, waits=self._waits))

    def on_wait(self, waits: tuple[Wait, ...]) -> None:
        self._waits = waits
        if self._latest:
            self.tell(self._latest)
