"""Tool calls repeated, lost, misnamed or out of order."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.calls import CallFault, CallValueFault, fresh_id
from replay.faults.parameters import JsonText
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.codecs.location import Kind
from replay.traffic.conversation import Stop, ToolCall, parse_arguments
from replay.traffic.edit import Edit


@register("call.duplicate")
class DuplicateCall(CallFault):
    """Make the model ask for the same tool call twice in one answer."""

    incident = "With parallel tool calls on, models do repeat a call."
    likelihood = Likelihood.COMMON

    id: Literal["fresh", "same"] = Field("fresh", description="Whether the repeat has an id of its own.")

    def options(self, site: Site) -> list[Self]:
        return [self, *self.also("id", "same")]

    def apply(self, site: Site, rng: Random) -> Edit:
        _, call = self.chosen(site)
        repeat = replace(call, id=fresh_id(call.id, rng)) if self.id == "fresh" else call
        return site.edit(f"{call.name} asked for twice", site.answer.with_call(repeat))


@register("call.drop")
class DropCall(CallFault):
    """Leave one tool call out of the answer, as if the model had never made it."""

    incident = "A model skips a step, or a gateway's translation loses a call or a handoff."

    def apply(self, site: Site, rng: Random) -> Edit:
        slot, call = self.chosen(site)
        answer = site.answer.without_call(slot)
        if not answer.turn.calls:
            answer = answer.with_stop(Stop.END)
        # Only an answer with nothing left in it looks wrong.
        is_empty = not answer.turn.calls and not answer.turn.text
        return site.edit(f"call of {call.name} lost", answer, noticeable=is_empty)


@register("call.unknown")
class UnknownTool(CallValueFault):
    """Make the model call a tool that does not exist."""

    incident = "Models invent tools, and put a namespace before the names of real ones."
    likelihood = Likelihood.COMMON

    tool: str | None = Field(None, min_length=1, description="The name; by default one like the real one.")

    def apply(self, site: Site, rng: Random) -> Edit:
        slot, call = self.chosen(site)
        if not site.answer.find(Kind.CALL_NAME, slot):
            raise NotApplicable("the call has no name")
        name = self.tool or f"{call.name}_v2"
        return self.edit(
            site, f"{name} called for {call.name}", site.answer.with_joined(Kind.CALL_NAME, name, slot)
        )


@register("call.misroute")
class Misroute(UnknownTool):
    """Make the model call another of its tools, with the same arguments."""

    incident = "A model picks the neighbouring tool, or hands off to the wrong agent."
    likelihood = Likelihood.OCCASIONAL
    noticeable = False
    opt_in = True

    tool: str | None = Field(None, min_length=1, description="The tool; by default the first other one.")

    def options(self, site: Site) -> list[Self]:
        _, call = self.chosen(site)
        others = [tool.name for tool in site.decoded.prompt().tools if tool.name not in ("", call.name)]
        if not others and self.tool is None:
            raise NotApplicable("the model is offered no other tool")
        return list(self.each("tool", others))


@register("call.add")
class AddCall(Fault):
    """Make the model ask for a tool call of your choice as well. After `call.drop`, it replaces one."""

    incident = "A model that is confused, or has been steered, calls a tool that it should leave alone."
    noticeable = False
    opt_in = True

    tool: str | None = Field(None, min_length=1, description="The tool's name.")
    arguments: JsonText = Field("{}", description="Its arguments, as JSON.")

    def apply(self, site: Site, rng: Random) -> Edit:
        if self.tool is None:
            raise NotApplicable("it needs tool=")
        like = next((call.id for call in site.answer.turn.calls), "call_0")
        answer = site.answer.with_call(
            ToolCall(self.tool, parse_arguments(self.arguments), fresh_id(like, rng))
        )
        if len(answer.turn.calls) == len(site.answer.turn.calls):
            raise NotApplicable("its protocol has no tool calls")
        return site.edit(f"{self.tool} asked for as well", answer.with_stop(Stop.TOOLS))


@register("call.reorder")
class ReorderCalls(Fault):
    """Put the first tool call last, or the text after the calls."""

    incident = "Nothing fixes the order of the blocks in an answer."
    noticeable = False

    how: Literal["calls", "text"] | None = Field(None, description="What goes last.")

    def choices(self, site: Site) -> Iterator[Self]:
        turn = site.answer.turn
        if len(turn.calls) + bool(turn.text) < 2:
            raise NotApplicable("the answer has only one part")
        return iter(self.ways())

    def apply(self, site: Site, rng: Random) -> Edit:
        answer, turn = site.answer, site.answer.turn
        if self.how == "calls" and len(turn.calls) > 1:
            moved = answer.without_call(answer.call_slots[0]).with_call(turn.calls[0])
            return site.edit(f"first call, of {turn.calls[0].name}, comes last", moved)
        if self.how == "text" and turn.text:
            moved = answer.with_body(answer.codec.add_text(answer.with_text("").body, turn.text))
            said = [
                p.kind for p in moved.locations if p.kind in (Kind.TEXT, Kind.CALL_NAME) and not p.is_copy
            ]
            if said[-1] is Kind.TEXT and moved.turn.text == turn.text:
                return site.edit("text comes after the calls", moved)
        raise NotApplicable(f"its {self.how} cannot come in another order")
