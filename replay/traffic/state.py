"""Files as a run finds them, and how those that it leaves differ from a clean run's."""

from dataclasses import dataclass
from enum import StrEnum


class Type(StrEnum):
    ABSENT = "absent"
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"


@dataclass(frozen=True, slots=True)
class Entry:
    """What stands at one path."""

    path: str
    type: Type
    data: bytes = b""
    """A file's content, or a link's target."""
    mode: int = 0
    modified: int = 0
    """In nanoseconds of Unix time."""


@dataclass(frozen=True, slots=True)
class Beginning:
    """How a run's world differs from the real disk as the run starts."""

    entries: tuple[Entry, ...] = ()
    """By absolute path, parents first. An absent folder takes all that is in it."""
    recorded_in: str = ""
    """If the project has moved, its path in the recording. The agent then finds it there too."""
    data: frozenset[str] = frozenset()
    """The files and folders that are the data of services."""


class How(StrEnum):
    WRONG = "wrong"
    EXTRA = "extra"
    REPEATED = "repeated"
    LOST = "lost"


@dataclass(frozen=True, slots=True)
class StateChange:
    """One place that a run left otherwise than a clean run does."""

    place: str
    """A path (`src/app.py`, `~/notes.txt`), a table (`shop.db:fees`) or a repository's commits (`.git`)."""
    how: How
    expected: str | None
    got: str | None
    """On each side, the lines, rows or values that differ, one to a line. None if the place is absent."""
    step: int | None = None
    """The run's model call after whose answer it happened, counted from 1. 0 is before the first."""
    baseline_step: int | None = None
    """The same in the recording, for the clean run's change."""


@dataclass(frozen=True, slots=True)
class State:
    changes: tuple[StateChange, ...] = ()
    bookkeeping: tuple[str, ...] = ()
    """Places that changed and are not judged: the agent's logs, caches and transcripts."""
    left_out: tuple[str, ...] = ()
    """What could not be compared, each with the limit that it is past."""
    tools: tuple[str, ...] = ()
    """The tools whose work shows in the state, of this run or of a clean one."""
    made: tuple[str, ...] = ()
    """Places that the run changed as a clean run does, wholly or in part."""
