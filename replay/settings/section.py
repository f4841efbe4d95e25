"""The parts from which settings are built."""

import re
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from replay.model.jsonpath import compile_path


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


def _as_list(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str) else value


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


def _as_tuple(value: Any) -> Any:
    return value if isinstance(value, tuple) else (value,)


_S = TypeVar("_S", bound=Section)
if TYPE_CHECKING:
    Several = tuple[_S, ...]
else:
    # One section may stand for a list of one. The union lets the file reader see its keys either way.
    Several = Annotated[_S | tuple[_S, ...], AfterValidator(_as_tuple)]

JsonPath = Annotated[str, AfterValidator(_is_path)]
JsonPaths = Annotated[tuple[JsonPath, ...], BeforeValidator(_as_list)]
Pattern = Annotated[str, AfterValidator(_compiles)]
Patterns = Annotated[tuple[Pattern, ...], BeforeValidator(_as_list)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
SELECTS = "selects"
"""Marks a field whose texts name calls."""
Selects = Annotated[str, SELECTS]
Selectors = Annotated[Texts, SELECTS]
