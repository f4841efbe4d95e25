"""A JSON response whose schema has drifted, or that has another value in one field."""

from abc import abstractmethod
from collections.abc import Iterator
from random import Random
from typing import ClassVar, Literal, Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood, mixed
from replay.faults.fields import fields_of, worth_trying
from replay.faults.parameters import JsonText
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.faults.values import Edge, Wrong, edge, retyped, type_name, wrong
from replay.settings.section import JsonPath
from replay.traffic.edit import Edit
from replay.traffic.jsonpath import find_paths
from replay.traffic.jsonvalue import (
    Json,
    Path,
    brief,
    dump,
    get,
    is_number,
    parse,
    path_text,
    with_value,
    without,
)


class FieldFault(Fault):
    """Works on a tool's result, or on the body of a model's response that is not streamed."""

    results_only: ClassVar[bool] = False

    path: JsonPath | None = Field(None, description="The field, as a JSONPath such as `$.total`.")

    @abstractmethod
    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        """The changed document, and words for what was done to the field, such as "is missing"."""

    def document(self, site: Site) -> Json:
        if site.decoded.is_model and self.results_only:
            raise NotApplicable("it is not a tool call")
        if site.decoded.is_model and site.body.streamed:
            raise NotApplicable("it is streamed, and so is not one JSON document")
        document = site.body.get(0) if site.decoded.is_model else site.result
        if not isinstance(document, (dict, list)):
            raise NotApplicable("it holds no JSON object or array")
        return document

    def suits(self, value: Json) -> bool:
        return True

    def choices(self, site: Site) -> Iterator[Self]:
        document = self.document(site)
        found = (field for field in fields_of(document) if self.suits(field.value))
        ranked = sorted(found, key=lambda field: (field.is_repeat, -_tells(site, field.value)))
        fields = [field.path for field in ranked]
        if self.path is not None and self._paths(document):
            yield from self.ways()
        elif self.path is None and fields:
            yield from (way.given(path=path_text(path)) for path, way in mixed(fields, self.ways()))
        else:
            others = ", ".join(path_text(path) for path in fields[:12])
            lacks = f"it has no field {self.path} that suits" if self.path else "it has no field that suits"
            raise NotApplicable(f"{lacks}; it has {others}" if others else lacks)

    def weight(self, site: Site) -> int:
        # What a read returns steers what the agent does next; a write's receipt comes too late.
        return 0 if site.decoded.is_model else 1 if site.is_effect else 2

    def apply(self, site: Site, rng: Random) -> Edit:
        document, words = self.document(site), ""
        paths = self._paths(document)
        # Backwards, so that removing an element does not move the others.
        for path in reversed(paths):
            document, words = self.change(document, path, rng)
        summary = f"{path_text(paths[0]) if len(paths) == 1 else self.path} {words}"
        if site.decoded.is_model:
            return site.edit(summary, site.body.with_value(0, (), document))
        return site.edit_result(summary, document)

    def _paths(self, document: Json) -> list[Path]:
        found = find_paths(self.path or "$", document)
        return [path for path in found if path and self.suits(get(document, *path))]


@register("json.drop")
class DropField(FieldFault):
    """Remove a field from a JSON response."""

    incident = "A new version of an API stops sending a field, or omits it when it is empty."

    def least_tried(self, site: Site) -> int:
        return 0 if site.decoded.is_model else worth_trying(site.result)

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
        return _changed(document, path, retyped(get(document, *path), self.to))


@register("json.null")
class NullField(FieldFault):
    """Set a field of a JSON response to null."""

    incident = "A join finds no row, and a field that always had a value has none."

    def suits(self, value: Json) -> bool:
        return value is not None

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        return _changed(document, path, None)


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


@register("json.wrong")
class WrongValue(FieldFault):
    """Give a field of a tool's result a value that is plausible but wrong."""

    incident = "Cents come for dollars, a credit for a debit, or a value from the neighbouring record."
    results_only = True
    noticeable = False

    how: Wrong | None = Field(
        None,
        description="Times 100, another of the result's values, negated, one more, or a boolean turned over.",
    )

    def suits(self, value: Json) -> bool:
        return value is not None and not isinstance(value, (dict, list))

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        return _changed(document, path, wrong(get(document, *path), self.how, document, rng))


@register("json.edge")
class EdgeValue(FieldFault):
    """Give a field of a tool's result a value at the edge of its type."""

    incident = "Real records hold empty strings, quotes, emoji, zeros and numbers too large for a double."
    results_only = True
    likelihood = Likelihood.RARE
    # The tool may well mean it, and an agent that passes it on has done nothing wrong.
    noticeable = False

    how: Edge | None = Field(None, description="Which edge.")

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        return _changed(document, path, edge(get(document, *path), self.how))


@register("json.set")
class SetValue(FieldFault):
    """Give a field of a JSON response a value of your choice."""

    incident = "Whatever you have seen: a moderation flag, a low confidence, a status that is new."
    noticeable = False
    opt_in = True

    value: JsonText | None = Field(None, description="The value: JSON, or else text.")

    def choices(self, site: Site) -> Iterator[Self]:
        if self.path is None or self.value is None:
            raise NotApplicable("it needs path= and value=")
        return super().choices(site)

    def change(self, document: Json, path: Path, rng: Random) -> tuple[Json, str]:
        return _changed(document, path, parse(self.value or "", self.value))


def _changed(document: Json, path: Path, new: Json) -> tuple[Json, str]:
    old = get(document, *path)
    if new == old and type(new) is type(old):
        raise NotApplicable("it has that value already")
    return with_value(document, path, new), f"is {brief(new, 40)} (was {brief(old, 40)})"


def _tells(site: Site, value: Json) -> int:
    """A value tells most if the agent goes on to write it, and then if the answer states it."""
    if isinstance(value, (dict, list)) or value is None:
        return 0
    plain = int(value) if isinstance(value, float) and value.is_integer() else value
    written = dump(plain) in site.around.written_values
    return 1 + 4 * written + 2 * (str(plain) in site.around.final_answer) + is_number(value)
