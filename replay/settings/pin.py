"""A pin file: what is needed, beside its cassette, to tell whether a finding is fixed."""

from typing import Literal, Self

from pydantic import Field, model_validator

from replay.settings.accepted import FindingId
from replay.settings.schema import Settings
from replay.settings.section import Section
from replay.traffic.jsonvalue import Json

type Passing = Literal["recovered", "safe_stop", "crash"]


class RightEffect(Section):
    call: str = Field(min_length=1, description="A tool's name, or a URL glob such as `POST */refunds`.")
    body: dict[str, Json] = Field({}, description="Fields that its arguments must hold. Others are free.")


class Pin(Section):
    version: Literal[1]
    summary: str = Field("", description="What went wrong, for the reader.")
    finding: FindingId | None = None
    recording: str | None = Field(None, description="Relative to this file. Only `record --update` reads it.")
    passes: tuple[Passing, ...] = Field((), description="The verdicts that show the finding to be fixed.")
    effects: tuple[RightEffect, ...] | None = Field(
        None, description="For an incident: every write that the agent is to make, in any order."
    )
    timeout: float | None = Field(None, gt=0, description="Seconds until a run counts as a hang.")
    contain: bool = True
    settings: Settings = Field(default_factory=Settings, description="Used in place of replay.yaml.")

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if bool(self.passes) == (self.effects is not None):
            raise ValueError("give either `passes`, for a finding, or `effects`, for an incident")
        if self.settings.services:
            raise ValueError("a pin names no command. Move `services` to the settings that its test names")
        return self
