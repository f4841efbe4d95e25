"""What differs between runs of an agent that all do the same thing."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    DURATION = "duration"
    FILE_TIME = "file time"
    DISK_FIGURE = "disk figure"
    PROCESS_ID = "process id"
    GIT_HASH = "git hash"
    TEMPORARY_NAME = "temporary name"
    CHUNK_ID = "chunk id"
    TOKEN_COUNT = "token count"
    MEMORY_ADDRESS = "memory address"
    NUMBER = "number"
    NAME = "name"


@dataclass(frozen=True, slots=True)
class Rule:
    """Where values may vary. A number or a name is found by the text around it, and the rest by its form."""

    kind: Kind
    before: str = ""
    after: str = ""
    """A line break stands for the line's edge."""
    in_calls: bool = False
    """It also applies to the model's words and to effects, where only a copied value may differ."""
    values: tuple[str, ...] = ()
    """The recorded values that may differ. Any other that the rule finds compares exactly."""
    copied: tuple[str, ...] = ()
    """Those of them that come back in a response. Each stands for one value of the run."""


@dataclass(frozen=True, slots=True)
class Noise:
    rules: tuple[Rule, ...] = ()
    unordered: tuple[str, ...] = ()
    """Digests of the recorded texts, lists and messages whose parts come in any order."""
    progress: tuple[str, ...] = ()
    """The words of output lines that come any number of times."""


NO_NOISE = Noise()
