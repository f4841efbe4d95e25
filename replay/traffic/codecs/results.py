"""A tool's result as an agent passes it to the model."""

import ast
import warnings

from replay.traffic.jsonvalue import Json, dump, parse

_LONGEST_LITERAL = 200_000


def result_value(value: Json) -> Json:
    """A result that was sent as JSON text or as a Python literal, parsed."""
    if not isinstance(value, str):
        return value
    parsed = parse(value, value)
    if parsed is not value or not value.startswith(("{'", "[{'", "['")) or len(value) > _LONGEST_LITERAL:
        return parsed
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse(dump(ast.literal_eval(value)), value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value
