"""An upstream's failure, in no provider's terms. A codec puts it in the provider's own."""

from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus
from typing import Self


class Cause(StrEnum):
    """What the status alone does not tell."""

    STATUS = "status"
    QUOTA = "quota"
    OVERFLOW = "overflow"
    CONTENT_FILTER = "content_filter"


@dataclass(frozen=True, slots=True)
class Failure:
    status: int
    cause: Cause = Cause.STATUS
    message: str = ""
    retry_after: float | None = None
    tokens: int = 0
    window: int = 0

    @classmethod
    def overflow(cls, tokens: int, window: int) -> Self:
        return cls(400, Cause.OVERFLOW, tokens=tokens, window=window)

    @property
    def text(self) -> str:
        return self.message or status_phrase(self.status)

    @property
    def headers(self) -> list[tuple[str, str]]:
        return [] if self.retry_after is None else [("retry-after", f"{self.retry_after:g}")]


def status_phrase(status: int) -> str:
    try:
        return HTTPStatus(status).phrase
    except ValueError:
        return "Overloaded" if status == 529 else "Unknown"
