"""A policy file: which tools an agent may call, and how often."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints

from replay.settings.section import SELECTS, Section

MAX_POLICY_RULES = 1000

type Action = Literal["allow", "deny"]
_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


class Metadata(Section):
    # Labels and the like belong to other readers of the file, and decide nothing.
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    name: _Name
    version: str = ""


class Defaults(Section):
    action: Action | None = Field(None, description="For a call that no rule names.")
    max_tool_calls: int | None = Field(None, ge=0, description="Every later call is denied.")


class PolicyRule(Section):
    name: _Name
    tool_name: Annotated[_Name, SELECTS] = Field(
        description="A selector, such as `get_*`, `POST */refunds` or `effect`."
    )
    action: Action
    priority: int = 0
    description: str = ""


class PolicySpec(Section):
    defaults: Defaults = Field(default_factory=Defaults)
    rules: tuple[PolicyRule, ...] = Field((), max_length=MAX_POLICY_RULES)


class Policy(Section):
    apiVersion: Literal["agent-governance/v1"]
    kind: Literal["Policy"]
    metadata: Metadata
    spec: PolicySpec
