"""What two values have in common, by their words."""

import math
import re
from collections.abc import Iterable

from replay.traffic.jsonvalue import Json, Path, leaves

_WORD = re.compile(r"[^\W_]+")
_MOST_READ = 20_000
_ALIKE = 0.5


def text_of(value: Json) -> str:
    """Its keys and values, with no quoting."""
    return value if isinstance(value, str) else _some_text(leaves(value))


def words_in(value: Json) -> set[str]:
    """Of a large value, those at its two ends."""
    text = value if isinstance(value, str) else _some_text(leaves(value), 2 * _MOST_READ + 1)
    if len(text) > 2 * _MOST_READ:
        end = value if isinstance(value, str) else _some_text(leaves(value, backwards=True), _MOST_READ, -1)
        text = f"{text[:_MOST_READ]} {end[-_MOST_READ:]}"
    return set(_WORD.findall(text.lower()))


def _some_text(found: Iterable[tuple[Path, Json]], enough: float = math.inf, order: int = 1) -> str:
    lines, length = [], -1
    for path, leaf in found:
        lines.append(f"{path[-1] if path else ''} {leaf}")
        if (length := length + 1 + len(lines[-1])) >= enough:
            break
    return "\n".join(lines[::order])


def likeness(one: Json, other: Json) -> float:
    """From 0 to 1."""
    ours, theirs = words_in(one), words_in(other)
    return 2 * len(ours & theirs) / (len(ours) + len(theirs)) if ours or theirs else 1.0


def are_alike(one: Json, other: Json) -> bool:
    return likeness(one, other) >= _ALIKE
