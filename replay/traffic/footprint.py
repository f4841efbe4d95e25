"""What one run did to files, rows and commits, and what clean runs do. Neither is ever stored."""

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Place(NamedTuple):
    path: str
    """Relative to the project or to `~`, or else absolute."""
    table: str = ""
    is_service: bool = False
    """Then `path` is its name."""

    def __str__(self) -> str:
        return f"{self.path}:{self.table}" if self.table else self.path


class Form(StrEnum):
    """What a place is made of, and so what its units are."""

    LINES = "lines"
    VALUES = "values"
    ROWS = "rows"
    COMMITS = "commits"
    WHOLE = "whole"
    FOLDER = "folder"


@dataclass(frozen=True, slots=True)
class Delta:
    """How a place differs from the beginning."""

    form: Form
    existed: bool = True
    exists: bool = True
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    layout: str = ""
    """A digest of where the added units stand among the others. Empty where order means nothing."""
    is_private: bool = False
    """It is hidden, lies outside the project, or only its owner may read it."""


class Version(NamedTuple):
    after: int
    """How many requests the run had made."""
    delta: Delta | None
    """None if the place is back as it began."""


@dataclass
class Footprint:
    history: dict[Place, list[Version]] = field(default_factory=dict)
    unread: set[str] = field(default_factory=set)
    """Caches, and what the settings ignore."""
    temporary: set[str] = field(default_factory=set)
    """The paths that lie in a temporary folder."""
    programs: set[int] = field(default_factory=set)
    """After how many requests the agent had, each time, run another program to its end."""
    commits: set[str] = field(default_factory=set)
    """The ids of those that the run made."""
    left_out: list[str] = field(default_factory=list)
    visits: dict[int, dict[Place, int]] = field(default_factory=dict)
    """For each request to a service, how many versions each place had when it was sent."""
    late: set[Place] = field(default_factory=set)
    """What a service wrote after it had seemed to be done."""
    has_row_steps: bool = True
    """If not, services were looked at only at the end, so nothing tells when their rows changed."""


class End(NamedTuple):
    delta: Delta | None
    added: tuple[str, ...]
    removed: tuple[str, ...]


@dataclass(frozen=True)
class Expected:
    """What clean runs do to one place. Units are counted by their keys, which hold no noise."""

    place: Place
    end: Delta | None
    added: tuple[str, ...]
    removed: tuple[str, ...]
    """The keys of the units in `end`."""
    may_add: Counter[str]
    may_remove: Counter[str]
    """Also what stood there only for a while."""
    templates: tuple[re.Pattern[str], ...]
    """Units in which a part differs from one clean run to the next."""
    is_ordered: bool
    steps: dict[str, int]
    """For each key, the recording's model call after which it first shows."""
    earlier: dict[int, "End"] = field(default_factory=dict)
    """For each request to a service, the end of a clean run whose client stops before it."""


@dataclass(frozen=True)
class Usual:
    """What clean runs leave. Places are known by their keys, since a name may hold noise too."""

    places: dict[Place, Expected] = field(default_factory=dict)
    bookkeeping: frozenset[Place] = frozenset()
    own_folders: frozenset[str] = frozenset()
    """Hidden folders in which the agent keeps its transcripts."""
    names: tuple[re.Pattern[str], ...] = ()
    """Paths in which a part differs from one clean run to the next."""
    tools: frozenset[str] = frozenset()
    writes_late: bool = False
    """Whether a service does some of its work after it seems to be done."""
