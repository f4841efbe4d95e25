"""JSON Schemas for the files that users write, made from the models that read them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from replay.settings.accepted import AcceptedFile
from replay.settings.pin import Pin
from replay.settings.policy import Policy
from replay.settings.rules import RuleTable
from replay.settings.schema import Settings
from replay.staging.experiments.plan import ExperimentFile
from replay.staging.live.rules import LiveTable

# One value of each JSON type that a validator may turn into the field's own, and how to say so.
_SHORTHANDS: tuple[tuple[tuple[Any, ...], dict[str, Any]], ...] = (
    ((None,), {"type": "null"}),
    (("5s", "5%"), {"type": "string"}),
    ((5,), {"type": "number"}),
    ((True,), {"type": "boolean"}),
    (({"key": 1},), {"type": "object"}),
)


FILES: dict[str, tuple[type[BaseModel], str]] = {
    "accepted": (AcceptedFile, "Replay's accepted findings"),
    "experiment": (ExperimentFile, "A Replay experiment"),
    "live-rules": (LiveTable, "Replay's rules for live traffic"),
    "pin": (Pin, "A Replay pin"),
    "policy": (Policy, "A policy for an agent's tools"),
    "rules": (RuleTable, "Replay's fault rules"),
    "settings": (Settings, "Replay's settings"),
}


def schema_of(kind: str) -> dict[str, Any]:
    model, title = FILES[kind]
    schema = model.model_json_schema(schema_generator=_AsTyped)
    schema.pop("description", None)
    return {"$schema": _AsTyped.schema_dialect, **schema, "title": title}


class _AsTyped(GenerateJsonSchema):
    """Also allows the short forms that the models take, such as one value for a list or `30s` for 30."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        forms = [full, *_short_forms(schema["function"]["function"], full)]
        distinct = [form for at, form in enumerate(forms) if form not in forms[:at]]
        return {"anyOf": distinct} if len(distinct) > 1 else full


def _short_forms(convert: Any, full: JsonSchemaValue) -> Iterator[JsonSchemaValue]:
    """Found by trying the validator, so that they cannot fall behind it."""
    for samples, form in _SHORTHANDS:
        for sample in samples:
            with suppress(ValueError, TypeError):
                made = convert(sample)
                if type(made) is type(sample):
                    continue
                is_wrapped = isinstance(made, (list, tuple)) and [type(each) for each in made] == [
                    type(sample)
                ]
                yield full["items"] if is_wrapped and "items" in full else form
    if "items" in full:
        # Numbers may be read as text, in a list too.
        with suppress(ValueError, TypeError):
            if list(convert([5])) == ["5"]:
                yield {"type": "array", "items": {"anyOf": [full["items"], {"type": "number"}]}}
