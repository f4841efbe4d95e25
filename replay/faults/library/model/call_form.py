"""Tool calls as careless servers write them."""

from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault
from replay.faults.calls import CallFault
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.codecs.location import Kind
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import dump


@register("call.ids")
class ClashingIds(Fault):
    """Give the tool calls of one answer the same id, or an empty one."""

    incident = "Compatible servers number calls badly, and an agent that keys them by id loses one."

    how: Literal["same", "blank"] | None = Field(None, description="The first call's id, or an empty one.")
    copies: Literal["all", "one"] = Field(
        "all", description="Where a stream repeats an id, change `all` copies, or only the first `one`."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        answer = site.answer
        places = answer.find(Kind.CALL_ID)
        if len(places) < (2 if self.how == "same" else 1):
            raise NotApplicable("it has too few tool calls with ids")
        new = answer.value(places[0]) if self.how == "same" else ""
        places += answer.copies(Kind.CALL_ID) if self.copies == "all" else []
        body = answer.body.with_values((place.frame, place.path, new) for place in places)
        return site.edit(f"every call has the id {dump(new)}", body)


@register("call.index")
class NoIndex(Fault):
    """Stream tool calls without the index that says which call a delta belongs to."""

    incident = "Some compatible servers send null for the index, or leave it out."

    how: Literal["null", "absent"] | None = Field(None, description="What becomes of the index.")

    def apply(self, site: Site, rng: Random) -> Edit:
        body, places = site.stream, site.answer.find(Kind.CALL_INDEX)
        if not places:
            raise NotApplicable("it streams no tool call with an index")
        body = body.with_values((place.frame, place.path, None) for place in places)
        for place in places if self.how == "absent" else ():
            body = body.without_value(place.frame, place.path)
        return site.edit(f"index of each call delta is {self.how}", body)


@register("call.encoding")
class ArgumentEncoding(CallFault):
    """Send arguments as an object where the protocol has JSON text, or the reverse."""

    incident = "A server that translates between protocols leaves the arguments as it got them."

    def apply(self, site: Site, rng: Random) -> Edit:
        (slot, call), answer = self.chosen(site), site.answer
        places = answer.find(Kind.ARGUMENTS, slot)
        if not places or not isinstance(call.arguments, dict):
            raise NotApplicable("the call has no readable arguments")
        was_text = isinstance(answer.value(places[-1]), str)
        new = call.arguments if was_text else dump(call.arguments)
        changes = [(place, "") for place in places[:-1] if was_text]
        whole = [(place, new) for place in (places[-1], *answer.copies(Kind.ARGUMENTS, slot))]
        body = answer.body.with_values((p.frame, p.path, value) for p, value in (*changes, *whole))
        if answer.with_body(body).turn.calls != answer.turn.calls:
            raise NotApplicable("its protocol has no room for the other form")
        return site.edit(f"arguments of {call.name} come as {'an object' if was_text else 'text'}", body)
