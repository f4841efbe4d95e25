"""What faults on one of a model's tool calls share: choosing the call."""

from collections.abc import Iterator
from random import Random
from typing import Self

from pydantic import Field

from replay.faults.base import Fault
from replay.faults.site import NotApplicable, Site
from replay.model.conversation import ToolCall


class CallFault(Fault):
    call: int | None = Field(None, ge=1, description="Which tool call of the answer, from 1.")

    def choices(self, site: Site) -> Iterator[Self]:
        calls = site.answer.turn.calls
        if not calls:
            raise NotApplicable("the model calls no tool there")
        if self.call is not None and self.call > len(calls):
            raise NotApplicable(f"the model makes only {len(calls)} there")
        if self.call is not None or len(calls) == 1:
            yield self
            return
        writes_first = sorted(
            range(len(calls)), key=lambda at: calls[at].name not in site.around.writing_tools
        )
        yield from (self.given(call=at + 1) for at in writes_first)

    def chosen(self, site: Site) -> tuple[int, ToolCall]:
        """The call's slot, as locations have it, and the call."""
        at = (self.call or 1) - 1
        return site.answer.call_slots[at], site.answer.turn.calls[at]


def fresh_id(like: str, rng: Random) -> str:
    """An id of the same form, or none where the provider gives none."""
    prefix, underscore, rest = like.rpartition("_")
    size = max(len(rest), 8) if like else 0
    return (
        prefix + underscore + "".join(rng.choices("abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ", k=size))
    )
