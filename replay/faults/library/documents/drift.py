"""A JSON response whose schema has drifted."""

from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault
from replay.faults.fields import FieldFault
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.faults.values import retyped, type_name
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import Json, Path, brief, get, with_value, without


@register("json.drop")
class DropField(FieldFault):
    """Remove a field from a JSON response."""

    incident = "A new version of an API stops sending a field, or omits it when it is empty."

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        return without(document, path), f"is missing (was {brief(get(document, *path), 40)})"


@register("json.retype")
class RetypeField(FieldFault):
    """Give a field of a JSON response another type, such as "49" for 49."""

    incident = "A service moves to another serialiser, and numbers become strings."

    to: Literal["string", "number", "boolean", "null", "array", "object"] | None = Field(
        None, description="The new type; by default the nearest other one."
    )

    def suits(self, value: Json) -> bool:
        return type_name(value) != self.to

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        old = get(document, *path)
        new = retyped(old, self.to)
        return with_value(document, path, new), f"is {brief(new, 40)} (was {brief(old, 40)})"


@register("json.null")
class NullField(FieldFault):
    """Set a field of a JSON response to null."""

    incident = "A join finds no row, and a field that always had a value has none."

    def suits(self, value: Json) -> bool:
        return value is not None

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        return with_value(document, path, None), f"is null (was {brief(get(document, *path), 40)})"


@register("json.rename")
class RenameField(FieldFault):
    """Give a field of a JSON response another name."""

    incident = "A new version of an API goes from snake case to camel case, or renames a field."

    to: str | None = Field(None, min_length=1, description="The new name; by default one like the old.")

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        old, parent = path[-1], get(document, *path[:-1])
        if not isinstance(old, str):
            raise NotApplicable("an element of an array has no name")
        first, *rest = old.split("_")
        camel = first + "".join(word.title() for word in rest)
        new = self.to or (camel if camel not in parent else f"{old}_value")
        renamed = {new if key == old else key: value for key, value in parent.items()}
        return with_value(document, path[:-1], renamed), f"is named {new}"


@register("json.reshape")
class Reshape(Fault):
    """Return a tool's whole result in another shape: an array for an object, or the reverse."""

    incident = "An endpoint gains paging or an envelope, or returns a single match bare."

    how: Literal["array", "envelope", "element"] | None = Field(
        None, description="Put it in an array, put it under `data`, or return its first element alone."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        result = site.result
        if self.how == "array" and isinstance(result, dict):
            return site.edit_result("result comes in an array", [result])
        if self.how == "envelope" and isinstance(result, (dict, list)):
            return site.edit_result("result comes under `data`", {"data": result})
        if self.how == "element" and isinstance(result, list) and result:
            return site.edit_result("first element comes in place of the array", result[0])
        raise NotApplicable(f"how={self.how} does not suit its result, a JSON {type_name(result)}")
