"""A value split into its shape and the parts of it that may vary from run to run."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from replay.cassette.redact.placeholders import PLACEHOLDER, may_be_wrapped, unwrapped
from replay.playback.noise import Marked, Marker, Role
from replay.settings import schema
from replay.trace.volatile import TIME, UUID, matches_from, volatile_starts
from replay.traffic.jsonpath import find_paths
from replay.traffic.jsonvalue import Json, fingerprint, map_leaves, with_value
from replay.traffic.noise import NO_NOISE, Noise

LOOPBACK_HOST = r"(?:localhost|127\.0\.0\.1|\[::1\])"
_LOOPBACK = rf"{LOOPBACK_HOST}(?::|%3A)\d{{1,5}}"
# What other recorders leave in a secret's place, and an imported cassette still holds.
_SCRUBBED = (
    r"\[(?:FILTERED|REDACTED)\]|\b(?:FILTERED|REDACTED|SCRUBBED|DUMMY)\b|<[A-Z_]{0,40}(?:KEY|TOKEN|SECRET)>"
)
_ANY = f"{PLACEHOLDER.pattern}|{_SCRUBBED}|{_LOOPBACK}"
_BUILT_IN = re.compile(rf"(?P<id>{UUID})|(?P<time>{TIME})|(?P<any>{_ANY})")
_ANY_START = re.compile(r"[DFRS<\[l1](?=[A-Z_:]{2}|ocalhost|27\.)")
_SORTED = json.JSONEncoder(sort_keys=True, ensure_ascii=False)
_WHOLE_FLOAT = re.compile(r"\.0(?:[,\]}]|$)")
_MOST_CACHED, _MOST_LONG_CACHED = 50_000, 6
_LONGEST_CACHED = 20_000
# Never in JSON text, where control characters are escaped.
_MARK = "\0"

type _Reading = Literal["plain", "call", "observation", "text"]


class Volatile(NamedTuple):
    kind: Literal["id", "time", "any"] | Role
    text: str

    @property
    def is_learned(self) -> bool:
        return self.kind not in ("id", "time", "any")


class Shape(NamedTuple):
    text: str
    values: tuple[Volatile, ...]


class Masks:
    def __init__(self, settings: schema.Masks, noise: Noise = NO_NOISE) -> None:
        self.noise = noise
        self.marker = Marker(noise, self._blank, self.known)
        self.fields = settings.fields
        self._patterns = [re.compile(pattern) for pattern in settings.patterns]
        self._ids = [re.compile(pattern) for pattern in settings.ids]
        self.reads_members_alone = not (self._ids or self.marker.moves_items)
        """Whether a member of an object has the same shape, and keeps its place, whatever is around it."""
        # Each request repeats the conversation, so most values have been seen before.
        self._short: dict[tuple[bytes, str], Shape] = {}
        self._long: dict[tuple[bytes, str], Shape] = {}
        self._cached_shape = lru_cache(maxsize=_MOST_CACHED)(self._shape)

    def forget(self) -> None:
        self._short.clear()
        self._cached_shape.cache_clear()
        self.marker.forget()

    def without_fields(self, value: Json) -> Json:
        for field in self.fields:
            for path in reversed(find_paths(field, value)):
                value = with_value(value, path, "*")
        return value

    def of_value(self, value: Json) -> Shape:
        """For the model's words and an effect's arguments. Key order does not count, and 49 equals 49.0."""
        return self._remembered(value, "call" if self.marker.reaches_calls else "plain")

    def of_observation(self, value: Json) -> Shape:
        """The same for what the agent reads or tells the model, where learned noise applies too."""
        return self._remembered(value, "observation" if self.marker.reaches_any else "plain")

    def of_text(self, text: str) -> Shape:
        """Learned noise applies."""
        return self._remembered(text, "text")

    def plain(self, leaf: Json) -> Json:
        if isinstance(leaf, str):
            leaf = unwrapped(leaf)
            for pattern in self._patterns:
                leaf = pattern.sub("*", leaf)
        return int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf

    def known(self, text: str) -> list[tuple[int, int]]:
        """Where the ids and times stand."""
        named = (found for pattern in self._ids for found in pattern.finditer(text))
        return [found.span() for found in (*named, *_built_in(text))]

    def _remembered(self, value: Json, reading: _Reading) -> Shape:
        key = fingerprint(value), reading
        if (shape := self._short.get(key)) is not None:
            return shape
        shape = self._long.pop(key, None) or self._read(value, reading)
        if len(shape.text) <= _LONGEST_CACHED:
            if len(self._short) >= _MOST_CACHED:
                self._short.clear()
            self._short[key] = shape
        else:
            if len(self._long) >= _MOST_LONG_CACHED:
                del self._long[next(iter(self._long))]
            self._long[key] = shape
        return shape

    def _read(self, value: Json, reading: _Reading) -> Shape:
        is_marked = reading != "plain" and self.marker.reaches_any
        if reading == "plain" and not self._patterns:
            # Mostly `plain` changes no leaf, which one look at the text shows.
            text = _SORTED.encode(value)
            if not (may_be_wrapped(text) or "e+" in text or _WHOLE_FLOAT.search(text)):
                return self._shape(text)
        marked = Marked(map_leaves(value, self.plain))
        marked = self.marker.marked(marked.value, reading == "call") if is_marked else marked
        return _with_learned(
            self._shape(marked.value if reading == "text" else _SORTED.encode(marked.value)), marked
        )

    def _blank(self, text: str) -> str:
        return (self._cached_shape if len(text) <= _LONGEST_CACHED else self._shape)(text).text

    def _shape(self, text: str) -> Shape:
        values: list[Volatile] = []

        def take(found: re.Match[str], kind: Json = None) -> str:
            kind = kind or found.lastgroup
            values.append(Volatile(kind, found.group()))
            return _MARK + values[-1].kind

        for pattern in self._ids:
            text = pattern.sub(lambda found: take(found, "id"), text)
        pieces, done = [], 0
        for found in _built_in(text):
            pieces += [text[done : found.start()], take(found)]
            done = found.end()
        return Shape("".join([*pieces, text[done:]]), tuple(values))


def _with_learned(shape: Shape, marked: Marked) -> Shape:
    if not marked.taken:
        return shape
    return Shape(shape.text, (*shape.values, *(Volatile(*each) for each in marked.taken)))


def _built_in(text: str) -> Iterator[re.Match[str]]:
    starts = (found.start() for found in _ANY_START.finditer(text))
    return matches_from(_BUILT_IN, text, [*volatile_starts(text), *starts])
