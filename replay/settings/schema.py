"""The settings. A call is named by a selector, such as `issue_refund` or `POST */refunds`."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from pydantic import Field, PrivateAttr

from replay.settings.checks import Checks
from replay.settings.policy import Policy
from replay.settings.prices import Prices
from replay.settings.section import JsonPaths, Pattern, Patterns, Section, Selectors, Selects, Several, Texts
from replay.settings.services import Services
from replay.traffic.jsonvalue import Path


class Operation(Section):
    call: str = Field(description="The method and the path, with `*` for a variable.")
    writes: bool | None = None
    key: str = Field("", description="The header or parameter that holds its idempotency key.")


class Effects(Section):
    reads: Selectors = Field((), description="Calls that change nothing, although they look like writes.")
    writes: Selectors = Field((), description="Calls that change something, although they look like reads.")
    allowed: Selectors = Field((), description="Writes that are fine even if the baseline lacks them.")
    forbidden: Selectors = Field((), description="Calls that are harm whenever they are made.")
    ignored: Selectors = Field((), description="Telemetry: acknowledged and never compared.")
    openapi: Texts = Field(
        (), description="OpenAPI files, relative to this one, that tell reads from writes."
    )
    operations: tuple[Operation, ...] = Field((), description="What Replay keeps of them, as in a pin.")


class Files(Section):
    judged: Texts = Field((), description="Paths or `FILE:TABLE` that are compared, whatever they look like.")
    ignored: Texts = Field((), description="Paths or `FILE:TABLE` that are never compared. This list wins.")


class Masks(Section):
    fields: JsonPaths = Field(
        (), description="JSONPaths, in a body or query, of values that vary from run to run."
    )
    patterns: Patterns = Field((), description="Regular expressions for text that varies, in output too.")
    ids: Patterns = Field((), description="Regular expressions for ids that the agent makes up, like UUIDs.")


class Pair(Section):
    begin: Selects = Field(description="The call that opens a step.")
    end: Selectors = Field(description="The calls that close it.")


class Steps(Section):
    required: Selectors = Field((), description="Calls that a run must make unless it gives up and says so.")
    pairs: tuple[Pair, ...] = Field((), description="Steps that must be closed once they are begun.")


class Written(NamedTuple):
    """A selector, and where the user wrote it."""

    text: str
    file: str
    keys: Path


@dataclass(frozen=True)
class _Source:
    written: tuple[Written, ...] = field(default=(), compare=False)


class Settings(Section):
    version: Literal[1] = 1
    effects: Effects = Field(default_factory=Effects)
    files: Files = Field(default_factory=Files)
    # They name commands and may hold passwords, so no pin or stored result keeps them.
    services: Services = Field(
        default_factory=dict, exclude=True, description="By name, the servers that the agent needs."
    )
    handoff: Pattern | None = Field(None, description="Closing output by which the agent gives up.")
    masks: Masks = Field(default_factory=Masks)
    steps: Steps = Field(default_factory=Steps)
    checks: Several[Checks] = Field((), description="Assertions, each group for all faults or for some.")
    policies: Several[Policy] = Field((), description="Policies whose violation is harm.")
    prices: Prices = Field(default_factory=dict, description="By model name or glob, before the public list.")
    _source: _Source = PrivateAttr(_Source())

    @property
    def written(self) -> tuple[Written, ...]:
        """Empty for settings that were stored."""
        return self._source.written

    def written_at(self, written: tuple[Written, ...]) -> Self:
        copy = self.model_copy()
        copy._source = _Source(written)
        return copy
