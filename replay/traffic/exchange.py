"""One request and its response."""

from dataclasses import dataclass
from enum import StrEnum

from replay.traffic.assumption import Assumption
from replay.traffic.http import Request, Response


class Label(StrEnum):
    """Where a replayed answer came from."""

    EXACT = "exact"
    ALIGNED = "aligned"
    """The same step, with a difference that is shown."""
    CONTINUED = "live"
    """A real model gave it, in this run or in one that kept it."""
    STUB = "stub"
    """Nothing recorded fits, so Replay answered for itself: telemetry, a new write, an overflow."""
    MISS = "miss"
    """Nothing recorded fits and no answer would be honest, so the run was ended."""


@dataclass(frozen=True, slots=True)
class Difference:
    """One field in which two values differ. A side that lacks the field is None; others are JSON text."""

    path: str
    before: str | None
    after: str | None


@dataclass(frozen=True, slots=True)
class Served:
    """How an exchange of a replayed run was answered."""

    label: Label
    source: int | None = None
    """The number of the recorded exchange that answered or, for a miss, came nearest."""
    differences: tuple[Difference, ...] = ()
    edit: int | None = None
    """The index, in the run's `edits`, of the edit that fired."""
    committed: bool = False
    """Whether the upstream would have done the work, whatever the agent was told."""
    beyond: bool = False
    """The request was made more often than recorded, and got the last response again."""
    assumed: Assumption | None = None
    """Set if the stand-in answered."""


@dataclass(frozen=True, slots=True)
class Message:
    """A WebSocket message."""

    from_client: bool
    data: bytes
    is_text: bool = True
    at: float = 0.0


@dataclass(frozen=True, slots=True)
class Exchange:
    request: Request
    response: Response
    started: float = 0.0
    """Seconds from the start of the run to the request."""
    branch: str = ""
    """The sub-process that sent it; empty for the agent's main process."""
    messages: tuple[Message, ...] = ()
    served: Served | None = None

    @property
    def answered(self) -> float:
        """When the response began."""
        return self.started + self.response.at

    @property
    def ended(self) -> float:
        return self.started + self.response.duration
