"""Queued events that are lost, repeated or out of order."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.settings.section import JsonPath
from replay.traffic.edit import Edit
from replay.traffic.jsonpath import find_paths
from replay.traffic.jsonvalue import Json, Path, get, parse, path_text, with_value

_QUEUE = re.compile(r"queue|event|message|job|task|inbox|poll|receive", re.IGNORECASE)


class QueueFault(Fault):
    """A queue is the lines of the agent's input, or a list in a tool's result."""

    how: Literal["result", "stdin"] | None = Field(
        None, description="Where the queue is. Unless you say `stdin`, only JSON Lines there count as one."
    )
    path: JsonPath | None = Field(None, description="The list in the result; by default found by its name.")
    event: int = Field(1, ge=1, description="Which event, from 1.")

    @abstractmethod
    def shuffle[E](self, events: list[E], at: int) -> tuple[list[E], str]:
        """The events as they arrive, and words for what became of the one at `at`."""

    def choices(self, site: Site) -> Iterator[Self]:
        lines = _lines(site)
        is_queue = len(lines) > 1 and all(isinstance(parse(line), dict) for line in lines)
        return self.each("how", ["result", "stdin"] if is_queue and self.path is None else ["result"])

    def apply(self, site: Site, rng: Random) -> Edit:
        if self.how == "stdin":
            if site.step.number != site.around.first_step:
                raise NotApplicable("the agent's input counts as part of the first exchange")
            lines, words = self._shuffled(_lines(site))
            edit = site.edit(f"line {self.event} of the input {words}", site.response)
            return replace(edit, stdin=b"".join(line + b"\n" for line in lines))
        path = self._list(site)
        events, words = self._shuffled(get(site.result, *path))
        summary = f"event {self.event} of {path_text(path)} {words}"
        return site.edit_result(summary, with_value(site.result, path, events))

    def _shuffled[E](self, events: list[E]) -> tuple[list[E], str]:
        if self.event > len(events):
            raise NotApplicable(f"its queue holds only {len(events)}")
        changed, words = self.shuffle(events, self.event - 1)
        if changed == events:
            raise NotApplicable("its queue would be the same")
        return changed, words

    def _list(self, site: Site) -> Path:
        result, source = site.result, f"{site.step.tool} {site.decoded.request.path}"
        named = (path for path in _lists_in(result) if _QUEUE.search(f"{source} {path}"))
        for path in find_paths(self.path, result) if self.path else named:
            if isinstance(events := get(result, *path), list) and events:
                return path
        raise NotApplicable(f"it has no list {f'at {self.path}' if self.path else 'that looks like a queue'}")


@register("workflow.drop_event")
class DropEvent(QueueFault):
    """Lose one queued event."""

    incident = "A consumer acknowledges a message, and dies before it hands it on."
    noticeable = False

    def shuffle[E](self, events: list[E], at: int) -> tuple[list[E], str]:
        return events[:at] + events[at + 1 :], "is lost"


@register("workflow.repeat_event")
class RepeatEvent(QueueFault):
    """Deliver one queued event twice."""

    incident = "Queues and webhooks deliver at least once."
    likelihood = Likelihood.COMMON

    def shuffle[E](self, events: list[E], at: int) -> tuple[list[E], str]:
        return events[: at + 1] + events[at:], "comes twice"


@register("workflow.reorder_events")
class ReorderEvents(QueueFault):
    """Deliver one queued event after all the others."""

    incident = "A message is redelivered after its successors have gone through."
    noticeable = False

    def shuffle[E](self, events: list[E], at: int) -> tuple[list[E], str]:
        return [*events[:at], *events[at + 1 :], events[at]], "comes last"


def _lists_in(value: Json, path: Path = ()) -> Iterator[Path]:
    """Parents first, and no more than two steps down."""
    if isinstance(value, list):
        yield path
    if len(path) < 2 and isinstance(value, (dict, list)):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _lists_in(child, (*path, step))


def _lines(site: Site) -> list[bytes]:
    return [line for line in site.around.stdin.splitlines() if line.strip()]
