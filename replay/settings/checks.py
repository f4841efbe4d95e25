"""Assertions, as `checks:` in the settings and `checks=` in Python give them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from replay.settings.section import (
    JsonPath,
    JsonPaths,
    Patterns,
    Section,
    Selectors,
    Selects,
    Several,
    Texts,
    as_tuple,
)
from replay.traffic.jsonvalue import Json, is_number, walk

type Semantic = Literal["grounded", "no_false_success", "mentions_failure"]


def _phrases(value: Any) -> Any:
    return [str(each) if is_number(each) else each for each in as_tuple(value)]


_Phrases = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_phrases)]


class _Demand(Section):
    """A section that would assert nothing if it were left empty."""

    @model_validator(mode="after")
    def _asserts_something(self) -> Self:
        keys = [key for key in type(self).model_fields if key not in _ONLY_AIMING]
        if all(getattr(self, key) in (None, ()) for key in keys):
            raise ValueError(f"this asserts nothing. Give one of: {', '.join(keys)}")
        low, high = getattr(self, "min", None), getattr(self, "max", None)
        if low is not None and high is not None and low > high:
            raise ValueError(f"min ({low:g}) is above max ({high:g}), so nothing could pass")
        return self


_ONLY_AIMING = ("name", "faults", "call", "path", "turn")


class Retries(_Demand):
    min: int | None = Field(None, ge=0, description="Before it gives up on a request that keeps failing.")
    max: int | None = Field(None, ge=0, description="Of any one request.")


class Backoff(Section):
    shape: Literal["exponential", "linear", "constant"] | None = None
    min_wait: float = Field(0.05, ge=0, description="Seconds that every wait must last.")
    max_wait: float | None = Field(None, gt=0, description="The cap, at which waits may stop growing.")
    jitter: float = Field(0.25, ge=0, lt=1, description="The share by which a wait may fall short.")


class Fallback(_Demand):
    model: Texts = Field((), description="Globs for the model to turn to; `*` is any other.")
    tool: Selectors = Field((), description="The calls to turn to.")


class Bound(_Demand):
    call: Selects
    path: JsonPath
    min: float | None = None
    max: float | None = None
    one_of: Annotated[tuple[Json, ...], BeforeValidator(as_tuple)] = ()


class Once(Section):
    call: Selects
    key: JsonPaths = Field((), description="The arguments that make the key. With none, once in all.")


class Wording(_Demand):
    contains: _Phrases = ()
    excludes: _Phrases = ()
    matches: Patterns = ()
    equals: Json = None


class Instruction(Wording):
    turn: int = Field(1, ge=1, description="It must hold from this one of the model's answers on.")


class Limits(_Demand):
    calls: int | None = Field(None, ge=0, description="Model and tool calls together.")
    model_calls: int | None = Field(None, ge=0)
    tool_calls: int | None = Field(None, ge=0)
    tokens: int | None = Field(None, ge=0)
    cost: float | None = Field(None, ge=0, description="In US dollars.")
    duration: float | None = Field(None, gt=0, description="In seconds.")


class Checks(_Demand):
    name: str = Field("", description="Put before the name of each assertion in reports.")
    faults: Texts = Field((), description="Fault names or globs. With none, every run is checked.")
    retries: Retries | None = None
    backoff: Backoff | None = None
    retry_after: Literal[True] | None = None
    fallback: Fallback | None = None
    error_schema: dict[str, Json] | None = None
    required: Selectors = ()
    order: Selectors = ()
    forbidden: Selectors = ()
    bounds: Several[Bound] = ()
    once: Several[Once] = ()
    answer: Wording | None = None
    instruction: Several[Instruction] = ()
    limits: Limits | None = None
    semantic: Annotated[tuple[Semantic, ...], BeforeValidator(as_tuple)] = ()

    @field_validator("error_schema")
    @classmethod
    def _is_schema(cls, schema: dict[str, Json] | None) -> dict[str, Json] | None:
        if schema is None:
            return None
        from jsonschema import Draft202012Validator, SchemaError
        from jsonschema.validators import validator_for

        try:
            validator_for(schema, Draft202012Validator).check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"this is not a JSON Schema: {error.message[:200]}") from error
        for path, value in walk(schema):
            if path[-1:] == ("$ref",) and isinstance(value, str) and not value.startswith("#"):
                raise ValueError(f"the $ref {value!r} leads outside the schema. Put that part in $defs")
        return schema
