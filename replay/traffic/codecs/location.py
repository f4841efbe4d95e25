"""Typed places in a model's response."""

from dataclasses import dataclass
from enum import StrEnum

from replay.traffic.jsonvalue import Path


class Kind(StrEnum):
    TEXT = "text"
    REASONING = "reasoning"
    CALL_ID = "call_id"
    CALL_NAME = "call_name"
    CALL_INDEX = "call_index"
    """The number by which a stream says which call a fragment belongs to."""
    ARGUMENTS = "arguments"
    """A fragment of JSON text, or the whole object."""
    STOP = "stop"
    INPUT_TOKENS = "input_tokens"
    OUTPUT_TOKENS = "output_tokens"
    TOTAL_TOKENS = "total_tokens"
    TERMINAL = "terminal"
    """The event that tells a client that the stream is whole: its terminator, else its finish reason."""
    ERROR = "error"
    """The message of an error inside a response whose status is 200."""


CALL_PARTS = (Kind.CALL_ID, Kind.CALL_NAME, Kind.ARGUMENTS)


@dataclass(frozen=True, slots=True)
class Location:
    kind: Kind
    frame: int
    path: Path = ()
    slot: int = 0
    """Which tool call, counted from 0 in order, which block of text, or which part of a token count."""
    is_copy: bool = False
    """The slot's whole value said again, as some streams do in their closing events."""
