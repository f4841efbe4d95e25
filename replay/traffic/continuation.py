"""What a real model said past the end of a recording."""

from dataclasses import dataclass

from replay.traffic.http import Response


@dataclass(frozen=True, slots=True)
class Continuation:
    response: Response
    """Redacted."""
    ids: tuple[str, ...] = ()
    """The ids that the agent had made up in its request, in order. The response may repeat them."""
    model: str = ""
    asked: str = ""
    said: str = ""
    """These three are for whoever reads the file."""
