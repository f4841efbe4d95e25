"""`NAME[@TARGET][,key=value...]`, read and written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from replay.errors import ReplayError, did_you_mean
from replay.faults.base import Fault
from replay.faults.parameters import Seconds
from replay.faults.registry import fault_named
from replay.traffic.edit import Schedule
from replay.traffic.jsonvalue import dump, parse
from replay.traffic.text import one_line

MAX_SPEC_LENGTH = 100_000
_NEXT_PARAMETER = re.compile(r",\s*[A-Za-z_][\w-]*\s*=")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"')


class ScheduleParameters(BaseModel):
    """The parameters that every fault takes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    times: Annotated[int, Field(ge=1, le=10**9)] | Literal["always"] | None = Field(
        None,
        description="How often it fires for each exchange, or `always`; once, unless `duration` is given.",
    )
    p: float = Field(1.0, ge=0, le=1, description="The chance that it fires each time, drawn from the seed.")
    after: int = Field(0, ge=0, le=10**9, description="Let this many of the target's requests through first.")
    nth: int | None = Field(
        None, ge=1, le=10**9, description="Only this one of the target's requests, from 1."
    )
    start: Seconds = Field(0, description="Not before this time into the run.")
    duration: Seconds | None = Field(None, description="For this long from its first firing.")
    stage: int = Field(1, ge=1, le=1000, description="Only once every earlier stage has fired.")

    def schedule(self) -> Schedule:
        lasts = self.times == "always" or (self.times is None and (self.duration or self.nth))
        times = None if lasts else int(self.times or 1)
        return Schedule(times, self.p, self.after, self.nth, self.start, self.duration, self.stage)


@dataclass(frozen=True)
class Spec:
    fault: Fault
    target: str
    timing: ScheduleParameters
    optional: bool = False
    """Where it cannot apply it is skipped, and no error."""
    origin: str = field(default="", compare=False)
    """The rule that it came from, for messages."""

    @property
    def title(self) -> str:
        return f"the fault {one_line(str(self), 200)!r}" + (f" ({self.origin})" if self.origin else "")

    def __str__(self) -> str:
        given = {**_given(self.fault), **_given(self.timing)}
        defaults = _split_parameters(type(self.fault).default_schedule)
        # A preset's own schedule is spelled out wherever the spec goes against it.
        usual = _validated(ScheduleParameters, dict(defaults))
        for key in defaults:
            if (value := getattr(self.timing, key)) == getattr(usual, key):
                given.pop(key, None)
            else:
                given[key] = value
        head = f"{self.fault.name}@{self.target}" if self.target else self.fault.name
        return ",".join([head, *(f"{key}={_value_text(value)}" for key, value in given.items())])


class BadParameter(ReplayError):
    def __init__(self, message: str, key: str) -> None:
        super().__init__(message)
        self.key = key


class UnknownParameter(BadParameter):
    pass


def parse_spec(text: str) -> Spec:
    try:
        if len(text) > MAX_SPEC_LENGTH:
            raise ReplayError(f"it is longer than the limit of {MAX_SPEC_LENGTH:,} characters.")
        head, _, rest = text.partition(",")
        name, at, target = (piece.strip() for piece in head.partition("@"))
        if at and not target:
            raise ReplayError("no target follows the @. Write one, such as @model:2, or leave the @ out.")
        return build_spec(name, target, _split_parameters(rest))
    except ReplayError as error:
        raise ReplayError(f"in the fault {one_line(text)!r}: {error}") from error


def build_spec(name: str, target: str, parameters: Mapping[str, Any]) -> Spec:
    """Raises BadParameter, which names the key, for a parameter that is unknown or does not fit."""
    kind = fault_named(name)
    if "," in target:
        raise BadParameter("a target cannot hold a comma. In a glob, write ? for it.", "target")
    given: dict[str, Any] = {}
    for key, value in parameters.items():
        if (folded := key.strip().lower().replace("-", "_")) in given:
            raise BadParameter(f"{folded!r} is given twice.", key)
        given[folded] = value
    # A key with no value, as a rules file may have, is one that was not given.
    given = {key: value for key, value in given.items() if value is not None}
    given = {**_split_parameters(kind.default_schedule), **given}
    known = [*parameters_of(kind), *ScheduleParameters.model_fields]
    for key in given:
        if key not in known:
            hint = did_you_mean(key, known)
            raise UnknownParameter(
                f"{kind.name} has no parameter {key!r}.{hint} It takes: {', '.join(known)}.", key
            )
    # As text, so that YAML's `true` is not taken for the number 1.
    given = {key: dump(value) if isinstance(value, bool) else value for key, value in given.items()}
    timing = {key: given.pop(key) for key in ScheduleParameters.model_fields if key in given}
    return Spec(_validated(kind, given), target, _validated(ScheduleParameters, timing))


def _validated[M: BaseModel](model: type[M], values: dict[str, Any]) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
    place = problems[0]["loc"][:1]
    key = str(place[0]) if place else ""
    value = values.get(key)
    if (
        isinstance(value, str)
        and value != value.lower()
        and any(p["type"] == "literal_error" for p in problems)
    ):
        return _validated(model, {**values, key: value.lower()})
    reasons = [p["msg"].removeprefix("Value error, ") for p in problems if p["loc"][:1] == place]
    reason = ", or ".join(reason[0].lower() + reason[1:].rstrip(".") for reason in reasons)
    raise BadParameter(
        f"{key}={one_line(str(value), 60)} does not fit: {reason}." if key else f"{reason}.", key
    )


def _split_parameters(text: str) -> dict[str, str]:
    """A value runs to the next `,key=`, so it may hold commas; in double quotes it may hold anything."""
    parameters: dict[str, str] = {}
    text = text.strip().removesuffix(",")
    while text:
        key, equals, text = (piece.strip() for piece in text.partition("="))
        if not equals or "," in key:
            raise ReplayError(f"{key.partition(',')[0]!r} has no value. Write key=value.")
        if key in parameters:
            raise ReplayError(f"{key!r} is given twice.")
        quoted = _QUOTED.match(text)
        following = _NEXT_PARAMETER.search(text, quoted.end() if quoted else 0)
        end = following.start() if following else len(text)
        value = text[:end].strip()
        parameters[key] = parse(value, value) if quoted and quoted.group() == value else value
        text = text[end + 1 :]
    return parameters


def parameters_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """The fields that a spec can set."""
    return {key: info for key, info in model.model_fields.items() if not info.exclude}


def _given(model: BaseModel) -> dict[str, Any]:
    fields = parameters_of(type(model))
    return {key: value for key in fields if (value := getattr(model, key)) != fields[key].default}


def _value_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    is_plain = isinstance(value, str) and re.fullmatch(r'[^\s,"](?:[^,\n]*[^\s,])?', value)
    return str(value) if is_plain else dump(value)
