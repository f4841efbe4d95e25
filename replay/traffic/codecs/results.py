"""A tool's result as an agent passes it to the model."""

import ast
import warnings
from functools import lru_cache

from replay.traffic.jsonvalue import Json, dump, parse

_LONGEST_LITERAL, _SHORT = 200_000, 8192


def result_value(value: Json) -> Json:
    """A result that was sent as JSON text or as a Python literal, parsed."""
    if not isinstance(value, str):
        return value
    return _read_short(value) if len(value) <= _SHORT else _read(value)


def _read(value: str) -> Json:
    parsed = parse(value, value)
    if parsed is not value or not value.startswith(("{'", "[{'", "['")) or len(value) > _LONGEST_LITERAL:
        return parsed
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse(dump(ast.literal_eval(value)), value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


# Each request repeats every result so far.
_read_short = lru_cache(maxsize=2048)(_read)
