"""The settings. A call is named by its tool (`issue_refund`) or by a URL glob (`POST */refunds`)."""

from typing import Literal

from pydantic import Field

from replay.settings.checks import Checks
from replay.settings.policy import Policy
from replay.settings.prices import Prices
from replay.settings.section import JsonPaths, Pattern, Patterns, Section, Several, Texts


class Effects(Section):
    reads: Texts = Field((), description="Calls that change nothing, although they look like writes.")
    writes: Texts = Field((), description="Calls that change something, although they look like reads.")
    allowed: Texts = Field((), description="Writes that are fine even if the baseline lacks them.")
    forbidden: Texts = Field((), description="Calls that are harm whenever they are made.")
    ignored: Texts = Field((), description="Telemetry: acknowledged and never compared.")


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
    begin: str = Field(description="The call that opens a step.")
    end: Texts = Field(description="The calls that close it.")


class Steps(Section):
    required: Texts = Field((), description="Calls that a run must make unless it gives up and says so.")
    pairs: tuple[Pair, ...] = Field((), description="Steps that must be closed once they are begun.")


class Settings(Section):
    version: Literal[1] = 1
    effects: Effects = Field(default_factory=Effects)
    files: Files = Field(default_factory=Files)
    handoff: Pattern | None = Field(None, description="Closing output by which the agent gives up.")
    masks: Masks = Field(default_factory=Masks)
    steps: Steps = Field(default_factory=Steps)
    checks: Several[Checks] = Field((), description="Assertions, each group for all faults or for some.")
    policies: Several[Policy] = Field((), description="Policies whose violation is harm.")
    prices: Prices = Field(default_factory=dict, description="By model name or glob, before the public list.")
