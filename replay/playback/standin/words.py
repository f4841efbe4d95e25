"""What two values have in common, by their words."""

import re

from replay.traffic.jsonvalue import Json, leaves

_WORD = re.compile(r"[^\W_]+")
_MOST_READ = 20_000
_ALIKE = 0.5


def text_of(value: Json) -> str:
    """Its keys and values, with no quoting."""
    if isinstance(value, str):
        return value
    return "\n".join(f"{path[-1] if path else ''} {leaf}" for path, leaf in leaves(value))


def words_in(value: Json) -> set[str]:
    text = text_of(value)
    ends = text if len(text) <= 2 * _MOST_READ else f"{text[:_MOST_READ]} {text[-_MOST_READ:]}"
    return set(_WORD.findall(ends.lower()))


def likeness(one: Json, other: Json) -> float:
    """From 0 to 1."""
    ours, theirs = words_in(one), words_in(other)
    return 2 * len(ours & theirs) / (len(ours) + len(theirs)) if ours or theirs else 1.0


def are_alike(one: Json, other: Json) -> bool:
    return likeness(one, other) >= _ALIKE
