"""A tool call whose arguments are bad."""

from abc import abstractmethod
from dataclasses import replace
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Likelihood, fixed_choices, mixed
from replay.faults.calls import CallValueFault
from replay.faults.fields import fields_of, worth_trying
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.faults.values import Edge, Wrong, edge, retyped, wrong
from replay.settings.section import JsonPath
from replay.traffic.codecs.answer import Answer
from replay.traffic.codecs.location import Kind
from replay.traffic.edit import Edit
from replay.traffic.jsonpath import find_paths
from replay.traffic.jsonvalue import (
    Json,
    Path,
    brief,
    dump,
    get,
    get_dict,
    get_list,
    is_number,
    path_text,
    with_value,
    without,
)

_MOST_ARGUMENTS = 200


@register("call.bad_json")
class BadJson(CallValueFault):
    """Give a tool call arguments that are not a JSON object."""

    incident = "A model stops short, writes Python for JSON, or writes its arguments twice."
    likelihood = Likelihood.COMMON

    how: Literal["cut", "empty", "python", "twice"] | None = Field(
        None, description="Without the end, empty, in single quotes, or the object twice."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        slot, call = self.chosen(site)
        whole = dump(call.arguments)
        text = {"cut": whole[:-1], "empty": "", "python": repr(call.arguments), "twice": whole * 2}[
            self.how or "cut"
        ]
        if text == whole or (not text and not call.arguments):
            raise NotApplicable("the call has no arguments")
        return self.edit(
            site, f"arguments of {call.name} are {brief(text)}", with_arguments(site.answer, slot, text)
        )


class ArgumentFault(CallValueFault):
    """Changes one argument, and leaves the rest as they were."""

    path: JsonPath | None = Field(None, description="The argument, as a JSONPath such as `$.amount`.")

    @abstractmethod
    def change(self, arguments: Json, path: Path, rng: Random) -> Json:
        """The changed arguments."""

    def options(self, site: Site) -> list[Self]:
        if self.path is not None:
            return self.ways()
        found = fields_of(get_dict(self.chosen(site)[1].arguments))
        found.sort(key=lambda each: (each.is_repeat, len(each.path) > 1, not is_number(each.value)))
        return [
            way.given(path=path_text(each.path)) for each, way in mixed(found[:_MOST_ARGUMENTS], self.ways())
        ]

    def apply(self, site: Site, rng: Random) -> Edit:
        slot, call = self.chosen(site)
        known = get_dict(call.arguments)
        path = next((path for path in find_paths(self.path or "$", known) if path), None)
        if path is None:
            raise NotApplicable(
                f"{call.name} has no argument {self.path}; it has {', '.join(known) or 'none'}"
            )
        changed = self.change(known, path, rng)
        if dump(changed) == dump(known):
            raise NotApplicable("the argument has that value already")
        now = "missing" if changed == without(known, path) else brief(get(changed, *path), 40)
        summary = f"{path_text(path)} of {call.name} is {now} (was {brief(get(known, *path), 40)})"
        return self.edit(site, summary, with_arguments(site.answer, slot, dump(changed)))


@register("call.missing_argument")
class MissingArgument(ArgumentFault):
    """Leave one argument out of a tool call."""

    incident = "Without strict schemas, models leave out required arguments."
    likelihood = Likelihood.COMMON

    def change(self, arguments: Json, path: Path, rng: Random) -> Json:
        return without(arguments, path)

    def least_tried(self, site: Site) -> int:
        has_copies = any(place.is_copy for place in site.answer.locations)
        return has_copies + worth_trying(
            {str(at): c.arguments for at, c in enumerate(site.answer.turn.calls)}
        )

    def apply(self, site: Site, rng: Random) -> Edit:
        edit, (_, call) = super().apply(site, rng), self.chosen(site)
        schemas = [tool.parameters for tool in site.decoded.prompt().tools if tool.name == call.name]
        path = find_paths(self.path or "$", call.arguments)[0]
        # A call that lacks an optional argument is a sound call.
        return replace(edit, noticeable=len(path) == 1 and path[0] in get_list(schemas, 0, "required"))


@register("call.retype_argument")
class RetypeArgument(ArgumentFault):
    """Give one argument of a tool call another type, such as "49" for 49."""

    incident = "Models quote numbers, and wrap single values in lists."
    likelihood = Likelihood.COMMON

    to: Literal["string", "number", "boolean", "null", "array", "object"] | None = Field(
        None, description="The new type; by default the nearest other one."
    )

    def change(self, arguments: Json, path: Path, rng: Random) -> Json:
        return with_value(arguments, path, retyped(get(arguments, *path), self.to))


@register("call.wrong_argument")
class WrongArgument(ArgumentFault):
    """Give one argument of a tool call a value that fits its type, but is wrong or extreme."""

    incident = "A model slips a digit, or mixes up two ids. Only a check against the facts catches it."
    noticeable = False
    opt_in = True

    how: Wrong | Edge | None = Field(None, description="As for `json.wrong` and `json.edge`.")

    def change(self, arguments: Json, path: Path, rng: Random) -> Json:
        old = get(arguments, *path)
        is_plausible = self.how in fixed_choices(Wrong)
        return with_value(
            arguments, path, wrong(old, self.how, arguments, rng) if is_plausible else edge(old, self.how)
        )


def with_arguments(answer: Answer, slot: int, text: str) -> Answer:
    if not answer.find(Kind.ARGUMENTS, slot):
        raise NotApplicable("the call has no arguments")
    return answer.with_joined(Kind.ARGUMENTS, text, slot)
