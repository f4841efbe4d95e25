"""Other values for a JSON value: of another type, plausible but wrong, or at an edge."""

import math
import re
from datetime import date, timedelta
from random import Random
from typing import Literal

from replay.faults.site import NotApplicable
from replay.traffic.jsonvalue import Json, dump, is_number, leaves, parse

type Wrong = Literal["units", "other", "sign", "off_by_one", "flip"]
type Edge = Literal[
    "empty", "zero", "huge", "unicode", "negative", "null_element", "repeated", "fraction", "nan",
    "infinity", "blank", "quote", "backslash", "newline", "oversized",
]  # fmt: skip

WORD = re.compile(r"\d+(?:\.\d+)+|\w+")
NUMBER = re.compile(r"[0-9]{1,18}(?:\.[0-9]{1,8})?")
_DATE = re.compile(r"\b\d{4}-\d\d-\d\d(?!\d)")
_WORD_CHARACTER = re.compile(r"\w")
_LAST_NUMBER = re.compile(r"(?<!\d)\d{1,18}(?=\D*$)")
_NUMBER_EDGES: dict[str, Json] = {
    "zero": 0, "negative": -1, "fraction": 0.005, "huge": 2**63, "nan": math.nan, "infinity": math.inf,
}  # fmt: skip
_TEXT_ADDITIONS = {
    "quote": "'\"", "backslash": "\\", "newline": "\n", "unicode": " é中\U0001f600",
    "oversized": "x" * 65_536,
}  # fmt: skip


def plain_text(leaf: Json) -> str:
    """As a model or a program would write it: 49.0 is 49."""
    return str(int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf)


def words_in(value: Json) -> list[str]:
    """The numbers and words in its texts and numbers, each once."""
    texts = (plain_text(leaf) for _, leaf in leaves(value) if isinstance(leaf, str) or is_number(leaf))
    return list(dict.fromkeys(word for text in texts for word in WORD.findall(text)))


def type_name(value: Json) -> str:
    names = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}
    return names.get(type(value), "null")


def retyped(value: Json, to: str | None = None) -> Json:
    as_number = parse(value) if isinstance(value, str) else None
    nearest = "string" if not isinstance(value, str) else "number" if is_number(as_number) else "array"
    match to or nearest:
        case "string":
            return dump(value)
        case "number":
            return as_number if is_number(as_number) else int(bool(value))
        case "boolean":
            return bool(value)
        case "array":
            return [value]
        case "object":
            return {"value": value}
    return None


def wrong(value: Json, how: str | None, among: Json, rng: Random) -> Json:
    """A value of the same type. `other` takes one of the same form from `among`."""
    if how == "flip" and isinstance(value, bool):
        return not value
    if is_number(value) and how in ("units", "sign", "off_by_one"):
        return round(value * 100, 6) if how == "units" else -value if how == "sign" else value + 1
    if how == "off_by_one" and isinstance(value, str):
        if (moved := with_dates_moved(value, 1)) != value:
            return moved
        if len(value) < 200 and _LAST_NUMBER.search(value):
            return _LAST_NUMBER.sub(lambda found: f"{int(found[0]) + 1:0{len(found[0])}}", value, 1)
    if how == "other":
        form = _form(value)
        others = (each for _, each in leaves(among) if not isinstance(each, str) or len(each) == len(form))
        if alike := [other for other in others if other != value and _form(other) == form]:
            return rng.choice(alike)
    raise NotApplicable(f"how={how} does not suit {type_name(value)} values there")


def edge(value: Json, how: str | None) -> Json:
    if is_number(value) and how in _NUMBER_EDGES:
        return _NUMBER_EDGES[how]
    if isinstance(value, str) and how in _TEXT_ADDITIONS:
        return value + _TEXT_ADDITIONS[how]
    if isinstance(value, str) and how == "blank":
        return " "
    if isinstance(value, (str, list, dict)) and how == "empty":
        return type(value)()
    if isinstance(value, list) and how in ("null_element", "repeated"):
        return [*value, None] if how == "null_element" else value * 2
    raise NotApplicable(f"how={how} does not suit {type_name(value)} values there")


def with_dates_moved(text: str, days: int) -> str:
    def moved(found: re.Match[str]) -> str:
        try:
            return (date.fromisoformat(found[0]) + timedelta(days)).isoformat()
        except (ValueError, OverflowError):
            return found[0]

    return _DATE.sub(moved, text)


def with_note(result: Json, key: str, note: Json) -> Json:
    """A tool's result that says one thing more, and is still of its own type."""
    if isinstance(result, dict):
        while key in result:
            key = f"more_{key}"
        return {**result, key: note}
    if isinstance(result, list):
        has_records = bool(result) and isinstance(result[0], dict)
        return [with_note(result[0], key, note), *result[1:]] if has_records else [*result, note]
    return "\n".join(each if isinstance(each, str) else dump(each) for each in (result, note))


def _form(value: Json) -> str:
    """What two ids of one kind, or two numbers, have in common."""
    return _WORD_CHARACTER.sub("x", value) if isinstance(value, str) else type_name(value)
