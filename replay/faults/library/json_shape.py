"""A field of a JSON response missing, or of another type."""

from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.fields import FieldFault
from replay.faults.registry import register
from replay.model.jsonvalue import Json, Path, brief, dump, get, is_number, parse, with_value, without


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
        return _type_name(value) != self.to

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        old = get(document, *path)
        new = retyped(old, self.to)
        return with_value(document, path, new), f"is {brief(new, 40)} (was {brief(old, 40)})"


def retyped(value: Json, to: str | None = None) -> Json:
    as_number = parse(value) if isinstance(value, str) else None
    nearest = "string" if not isinstance(value, str) else "number" if is_number(as_number) else "array"
    match to or nearest:
        case "string":
            return dump(value)
        case "number":
            return as_number if is_number(as_number) else int(bool(value))
        case "boolean":
            return bool(value)
        case "array":
            return [value]
        case "object":
            return {"value": value}
    return None


def _type_name(value: Json) -> str:
    names = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}
    return names.get(type(value), "null")
