"""A table of rules: fault specs, written as YAML or JSON."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from replay.settings.section import Section


def _as_target(value: Any) -> Any:
    return "" if value is None else str(value) if type(value) is int else value


class Rule(Section):
    """Every other key is a parameter of the fault or of its schedule."""

    model_config = ConfigDict(extra="allow")

    fault: str = Field(description="The fault's name.")
    target: Annotated[str, BeforeValidator(_as_target)] = Field("", description="Where it goes.")
    optional: bool = Field(False, description="Whether to skip it where it cannot apply.")
    description: str | None = Field(None, description="For the reader.")


class RuleTable(Section):
    """A file with more top-level keys is read as a subclass."""

    version: Literal[1] = 1
    description: str | None = Field(None, description="For the reader.")
    rules: tuple[Rule | str, ...] = Field((), description="Each a rule, or a spec as `--fault` takes it.")
