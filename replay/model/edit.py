"""A fault made concrete: what one exchange answers instead, and when."""

from dataclasses import dataclass

from replay.model.http import Response


@dataclass(frozen=True, slots=True)
class Schedule:
    """Which of the requests that match an exchange get the edit."""

    times: int | None = 1
    """How many of them, in one run; None for all."""
    p: float = 1.0


@dataclass(frozen=True, slots=True)
class Edit:
    """Holds the damaged response itself, so a stored mutant never depends on the fault's code."""

    exchange: int
    specs: tuple[str, ...]
    """Fault specs that make this very edit again, with every choice spelled out."""
    summary: str
    response: Response
    schedule: Schedule = Schedule()
    seed: int = 0
    committed: bool = True
    """Whether the upstream did the work."""
    noticeable: bool = True
    """Whether a client could tell that something is wrong."""
    harmless: bool = False
    """Whether the change is legal, and so must not alter behaviour."""
    window: int | None = None
    """Once fired, model requests of more tokens than this get the provider's overflow error."""
