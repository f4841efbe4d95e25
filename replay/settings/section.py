"""The parts from which settings are built."""

import re
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from replay.traffic.jsonpath import compile_path


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Where a list is taken, one value will do, and so will none."""
    return () if value is None else tuple(value) if isinstance(value, list | tuple | set) else (value,)


def _compiles(pattern: str) -> str:
    try:
        if re.search(pattern, ""):
            raise ValueError(f"the pattern {pattern!r} matches empty text, and so matches everything")
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression ({error})") from error
    # A no-break space comes with text that was pasted from a page, and would never match.
    return pattern.replace("\xa0", r"\s")


def _is_path(path: str) -> str:
    compile_path(path)
    return path


_S = TypeVar("_S", bound=Section)
if TYPE_CHECKING:
    Several = tuple[_S, ...]
else:
    # One section may stand for a list of one. The union lets the file reader see its keys either way.
    Several = Annotated[_S | tuple[_S, ...], AfterValidator(as_tuple)]

JsonPath = Annotated[str, AfterValidator(_is_path)]
JsonPaths = Annotated[tuple[JsonPath, ...], BeforeValidator(as_tuple)]
Pattern = Annotated[str, AfterValidator(_compiles)]
Patterns = Annotated[tuple[Pattern, ...], BeforeValidator(as_tuple)]
Texts = Annotated[tuple[str, ...], BeforeValidator(as_tuple)]
SELECTS = "selects"
"""Marks a field whose texts name calls."""
Selects = Annotated[str, SELECTS]
Selectors = Annotated[Texts, SELECTS]
