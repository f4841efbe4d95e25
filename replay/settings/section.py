"""The parts from which settings are built."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def _as_list(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str) else value


def _compiles(pattern: str) -> str:
    try:
        if re.search(pattern, ""):
            raise ValueError(f"the pattern {pattern!r} matches empty text, and so matches everything")
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression ({error})") from error
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]
Patterns = Annotated[tuple[Pattern, ...], BeforeValidator(_as_list)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
