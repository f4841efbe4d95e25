"""What the stand-in took a model to do."""

from dataclasses import dataclass
from enum import StrEnum

GIVING_UP = "I could not finish: a step failed twice."
"""The only words that the stand-in has of its own."""


class Choice(StrEnum):
    """Findings' ids are made from these words."""

    RETRY = "retry"
    STOP = "stop"
    COPY = "copy"
    GO_ON = "go_on"


@dataclass(frozen=True, slots=True)
class Assumption:
    choice: Choice
    text: str = ""
    """Empty where it only goes on from an earlier choice."""
