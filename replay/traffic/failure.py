"""An upstream's failure, in no provider's terms. A codec puts it in the provider's own."""

from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus
from math import ceil
from typing import Self


class Cause(StrEnum):
    """What the status alone does not tell."""

    STATUS = "status"
    QUOTA = "quota"
    OVERFLOW = "overflow"
    CONTENT_FILTER = "content_filter"
    EXPIRED = "expired"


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
        if self.retry_after is None:
            return []
        # Retry-After takes whole seconds only, and urllib3 raises on a fraction.
        whole = ceil(self.retry_after)
        exact = [] if whole == self.retry_after else [("retry-after-ms", f"{self.retry_after * 1000:.0f}")]
        return [("retry-after", str(whole)), *exact]


def status_phrase(status: int) -> str:
    try:
        return HTTPStatus(status).phrase
    except ValueError:
        return "Overloaded" if status == 529 else "Unknown"
