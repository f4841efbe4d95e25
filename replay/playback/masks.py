"""A value split into its shape and the parts of it that may vary from run to run."""

import json
import re
from functools import lru_cache
from typing import Literal, NamedTuple

from replay.model.jsonpath import find_paths
from replay.model.jsonvalue import Json, map_leaves, with_value
from replay.redact.placeholders import PLACEHOLDER
from replay.settings import schema
from replay.trace.volatile import TIME, UUID

_LOOPBACK = r"(?:localhost|127\.0\.0\.1|\[::1\])(?::|%3A)\d{1,5}"
# What other recorders leave in a secret's place, and an imported cassette still holds.
_SCRUBBED = (
    r"\[(?:FILTERED|REDACTED)\]|\b(?:FILTERED|REDACTED|SCRUBBED|DUMMY)\b|<[A-Z_]{0,40}(?:KEY|TOKEN|SECRET)>"
)
_ANY = f"{PLACEHOLDER.pattern}|{_SCRUBBED}|{_LOOPBACK}"
_BUILT_IN = re.compile(f"(?P<id>{UUID})|(?P<time>{TIME})|(?P<any>{_ANY})")
_LONGEST_CACHED = 20_000
# Never in JSON text, where control characters are escaped.
_MARK = "\0"


class Volatile(NamedTuple):
    kind: Literal["id", "time", "any"]
    text: str


class Shape(NamedTuple):
    text: str
    values: tuple[Volatile, ...]


class Masks:
    def __init__(self, settings: schema.Masks) -> None:
        self._fields = settings.fields
        self._patterns = [re.compile(pattern) for pattern in settings.patterns]
        self._ids = [re.compile(pattern) for pattern in settings.ids]
        # Each request repeats the conversation, so most texts have been seen before.
        self._cached_shape = lru_cache(maxsize=50_000)(self._shape)

    @property
    def has_fields(self) -> bool:
        return bool(self._fields)

    def without_fields(self, value: Json) -> Json:
        for field in self._fields:
            for path in reversed(find_paths(field, value)):
                value = with_value(value, path, "*")
        return value

    def of_value(self, value: Json) -> Shape:
        """Key order does not count, and 49 equals 49.0."""
        text = json.dumps(map_leaves(value, self._plain_leaf), sort_keys=True, ensure_ascii=False)
        return self._cached_shape(text) if len(text) <= _LONGEST_CACHED else self._shape(text)

    def of_text(self, text: str) -> Shape:
        return self._shape(self._plain_leaf(text))

    def _plain_leaf(self, leaf: Json) -> Json:
        if isinstance(leaf, str):
            for pattern in self._patterns:
                leaf = pattern.sub("*", leaf)
        return int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf

    def _shape(self, text: str) -> Shape:
        values: list[Volatile] = []

        def take(found: re.Match[str], kind: Json = None) -> str:
            kind = kind or found.lastgroup
            values.append(Volatile(kind, found.group()))
            return _MARK + values[-1].kind

        for pattern in self._ids:
            text = pattern.sub(lambda found: take(found, "id"), text)
        return Shape(_BUILT_IN.sub(take, text), tuple(values))
