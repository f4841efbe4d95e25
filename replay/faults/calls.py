"""What faults on one of a model's tool calls share: choosing the call."""

from collections.abc import Iterator
from itertools import zip_longest
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Fault
from replay.faults.site import NotApplicable, Site
from replay.traffic.codecs.answer import Answer
from replay.traffic.conversation import ToolCall
from replay.traffic.edit import Edit


class CallFault(Fault):
    call: int | None = Field(None, ge=1, description="Which tool call of the answer, from 1.")

    def choices(self, site: Site) -> Iterator[Self]:
        calls = site.answer.turn.calls
        if not calls:
            raise NotApplicable("the model calls no tool there")
        if self.call is not None and self.call > len(calls):
            raise NotApplicable(f"the model makes only {len(calls)} there")
        if self.call is not None or len(calls) == 1:
            yield from self.options(site)
            return
        writes_first = sorted(
            range(len(calls)), key=lambda at: calls[at].name not in site.around.writing_tools
        )
        options = [self.given(call=at + 1).options(site) for at in writes_first]
        yield from (option for row in zip_longest(*options) for option in row if option)

    def options(self, site: Site) -> list[Self]:
        """The ways to fill in the other parameters, once the call is chosen."""
        return self.ways()

    def chosen(self, site: Site) -> tuple[int, ToolCall]:
        """The call's slot, as locations have it, and the call."""
        at = (self.call or 1) - 1
        return site.answer.call_slots[at], site.answer.turn.calls[at]


class CallValueFault(CallFault):
    """Changes a value of the call, which some streams say more than once."""

    copies: Literal["all", "one"] = Field(
        "all", description="Where a stream repeats the value, change `all` copies, or only the first `one`."
    )

    def choices(self, site: Site) -> Iterator[Self]:
        options = list(super().choices(site))
        repeats = any(place.is_copy for place in site.answer.locations)
        yield from options[:2]
        yield from options[0].also("copies", "one") if repeats and options else ()
        yield from options[2:]

    def edit(self, site: Site, summary: str, answer: Answer) -> Edit:
        if self.copies == "all":
            return site.edit(summary, answer.with_copies_agreeing())
        return site.edit(f"{summary}, in the first copy only", answer)


def fresh_id(like: str, rng: Random) -> str:
    """An id of the same form, or none where the provider gives none."""
    prefix, underscore, rest = like.rpartition("_")
    size = max(len(rest), 8) if like else 0
    return (
        prefix + underscore + "".join(rng.choices("abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ", k=size))
    )
