"""The findings that a project knows of, and lives with for a while."""

import re
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from replay.settings.section import Section


def _finding_id(value: Any) -> str:
    name = f"f-{str(value).strip().lower().removeprefix('f-')}"
    if not re.fullmatch(r"f-[0-9a-f]{8}", name):
        raise ValueError(f"{value!r} is no finding's id. `replay test` prints them, as in f-252a9b94")
    return name


def day_of(value: Any) -> date:
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(f"{value!r} is no date. Write year, month and day, as in 2027-03-31") from None


FindingId = Annotated[str, BeforeValidator(_finding_id)]


class Acceptance(Section):
    finding: FindingId = Field(description="The id that `replay test` prints.")
    cassette: str | None = Field(None, description="Relative to this file. With none, every cassette.")
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
    expires: Annotated[date, BeforeValidator(day_of)] = Field(description="The last day, in UTC.")
    summary: str | None = Field(None, description="For the reader.")


class AcceptedFile(Section):
    version: Literal[1] = 1
    accepted: tuple[Acceptance, ...] = Field((), description="Findings that do not fail until they expire.")
