"""Runs that send the same requests go the same way, so each way is worked out only once.

Nothing is matched or judged here. A course holds what the session and the judge said to the first run on it.
"""

from dataclasses import dataclass, field

from replay.staging.runs import RunSummary
from replay.staging.serving.keys import Key
from replay.traffic.http import Response

_MOST_COURSES = 4096


@dataclass(eq=False, slots=True)
class Course:
    """Some requests, from the start of a run."""

    response: Response
    """To the last of them."""
    answered: int = 0
    """A bit for each recorded step that has answered one of them."""
    next: dict[Key, "Course"] = field(default_factory=dict)
    summaries: dict[bool, RunSummary] = field(default_factory=dict)
    """Of a run that has come so far, by whether it is over."""


class Courses:
    """Past a limit they are all forgotten, and worked out again as they come."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.start, self._count = Course(Response(0)), 0

    def add(self, before: Course, key: Key, after: Course) -> Course:
        if self._count >= _MOST_COURSES:
            self.forget()
        self._count += 1
        return before.next.setdefault(key, after)
