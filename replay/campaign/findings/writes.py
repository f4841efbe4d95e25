"""What a clean run does to the world, and where in the recording each such write comes from."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Write:
    """Steps are named as targets are, such as `model:2`. One that the write does not have is empty."""

    name: str
    """`POST /refunds`, `tool charge`, or the places that it changes."""
    kind: str
    """Equal for the writes of one tool or endpoint, or to places of one sort."""
    site: str = ""
    """The step whose reply tells the agent or the model that it was done."""
    answer: str = ""
    """The model call that asks for it."""
    call: int = 0
    """Which of that answer's tool calls, from 1. 0 if the answer asks in text or code."""
    values: tuple[str, ...] = ()
    """The numbers and words that it takes from that answer, the most telling first."""
    sources: tuple[tuple[str, str], ...] = ()
    """The earlier steps that give it values: a result with a field's JSONPath, or an answer with a number."""
