"""JSON from a stranger's file, with a place in every refusal."""

import json
import re
from collections.abc import Iterator

from replay.errors import ReplayError
from replay.traffic import jsonvalue
from replay.traffic.jsonvalue import Json
from replay.traffic.limits import MAX_IMPORT_VALUES, MAX_NESTING

_BETWEEN = re.compile(r"(?:\s++|(?:#|//)[^\n]*+)*+")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def starts_as_json(text: str) -> bool:
    return text.startswith("{", _skip(text, 0))


def first_document(text: str, name: str) -> tuple[Json, bool]:
    """The first value in the text, and whether more follows it."""
    _check_count(text, name)
    value, end = _decode(json.JSONDecoder(), text, _skip(text, 0), name)
    return value, _skip(text, end) < len(text)


def documents(text: str, name: str) -> Iterator[tuple[int, Json]]:
    """Each value with its first line. A value may span lines, as `jq` writes it. Refuses repeated keys."""
    _check_count(text, name)
    decoder = json.JSONDecoder(object_pairs_hook=_unique)
    line, start, end = 1, 0, 0
    while (following := _skip(text, end)) < len(text):
        line += text.count("\n", start, following)
        start = following
        value, end = _decode(decoder, text, start, name)
        yield line, value


def _skip(text: str, offset: int) -> int:
    found = _BETWEEN.match(text, offset)
    return found.end() if found else offset


def _decode(decoder: json.JSONDecoder, text: str, start: int, name: str) -> tuple[Json, int]:
    too_deep = f"values nest deeper than the limit of {MAX_NESTING}"
    try:
        value, end = decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        detail = error.msg.removesuffix(" at").removesuffix(" starting")
        # From Python 3.13 on, the error is at the comma and not at the bracket.
        is_at_bracket = text.startswith(("}", "]"), error.pos) and text[: error.pos].rstrip().endswith(",")
        if is_at_bracket or "trailing comma" in detail:
            detail = "a comma comes before the closing bracket"
        elif text.startswith(("//", "/*", "#"), error.pos):
            detail = "a comment cannot stand inside a value"
        raise ReplayError(
            f"{name}, line {error.lineno}, column {error.colno}: this is not valid JSON ({detail})."
        ) from error
    except RecursionError:
        problem = too_deep
    except ValueError as error:
        problem = str(error).partition(";")[0]
    else:
        if end - start <= 2 * MAX_NESTING or not jsonvalue.too_deep(value):
            return value, end
        problem = too_deep
    line = text.count("\n", 0, start) + 1
    raise ReplayError(f"{name}, line {line}: {problem}.")


def _unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key[:80]!r} appears twice")
        members[key] = value
    return members


def _check_count(text: str, name: str) -> None:
    """Before parsing, since three characters of JSON can become seventy bytes of memory."""
    if _marks(text) > MAX_IMPORT_VALUES:
        bare, strings = _STRING.subn("", text, MAX_IMPORT_VALUES + 1)
        if max(strings, _marks(bare)) > MAX_IMPORT_VALUES:
            raise ReplayError(f"{name} has more values than the limit of {MAX_IMPORT_VALUES:,}.")


def _marks(text: str) -> int:
    return sum(map(text.count, ",[{"))
