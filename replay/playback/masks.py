"""A value split into its shape and the parts of it that may vary from run to run."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from replay.cassette.redact.placeholders import PLACEHOLDER
from replay.playback.noise import Marked, Marker, Role
from replay.settings import schema
from replay.trace.volatile import TIME, UUID
from replay.traffic.jsonpath import find_paths
from replay.traffic.jsonvalue import Json, map_leaves, with_value
from replay.traffic.noise import NO_NOISE, Noise

LOOPBACK_HOST = r"(?:localhost|127\.0\.0\.1|\[::1\])"
_LOOPBACK = rf"{LOOPBACK_HOST}(?::|%3A)\d{{1,5}}"
# What other recorders leave in a secret's place, and an imported cassette still holds.
_SCRUBBED = (
    r"\[(?:FILTERED|REDACTED)\]|\b(?:FILTERED|REDACTED|SCRUBBED|DUMMY)\b|<[A-Z_]{0,40}(?:KEY|TOKEN|SECRET)>"
)
_ANY = f"{PLACEHOLDER.pattern}|{_SCRUBBED}|{_LOOPBACK}"
# One look at the first character spares most places the trial of every alternative.
_BUILT_IN = re.compile(rf"(?=[0-9A-Za-fl\[<])(?:(?P<id>{UUID})|(?P<time>{TIME})|(?P<any>{_ANY}))")
# Each built-in match has one of these in its first bytes, and plain search is far quicker than the pattern.
_WORDS = (b"REDACTED", b"FILTERED", b"SCRUBBED", b"DUMMY", b"KEY>", b"TOKEN>", b"SECRET>")
_HOSTS = (b"localhost", b"127.0.0.1", b"[::1]")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_HEX_AS_ZERO = bytes.maketrans(b"123456789abcdefABCDEF", b"0" * 21)
_REACH = 96
_LONGEST_CACHED = 20_000
# Never in JSON text, where control characters are escaped.
_MARK = "\0"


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
        self.marker = Marker(noise, lambda text: self._remembered_shape(text).text, self.known)
        self.fields = settings.fields
        self._patterns = [re.compile(pattern) for pattern in settings.patterns]
        self._ids = [re.compile(pattern) for pattern in settings.ids]
        # Each request repeats the conversation, so most texts have been seen before.
        self._cached_shape = lru_cache(maxsize=50_000)(self._shape)
        self._recent_shape = lru_cache(maxsize=4)(self._shape)

    def forget(self) -> None:
        self._cached_shape.cache_clear()
        self.marker.forget()

    def without_fields(self, value: Json) -> Json:
        for field in self.fields:
            for path in reversed(find_paths(field, value)):
                value = with_value(value, path, "*")
        return value

    def of_value(self, value: Json) -> Shape:
        """For the model's words and an effect's arguments. Key order does not count, and 49 equals 49.0."""
        plain = map_leaves(value, self.plain)
        return self._of_json(self.marker.marked(plain, True) if self.marker.reaches_calls else Marked(plain))

    def of_observation(self, value: Json) -> Shape:
        """The same for what the agent reads or tells the model, where learned noise applies too."""
        plain = map_leaves(value, self.plain)
        return self._of_json(self.marker.marked(plain) if self.marker.reaches_any else Marked(plain))

    def of_text(self, text: str) -> Shape:
        """Learned noise applies."""
        marked = self.marker.marked(self.plain(text)) if self.marker.reaches_any else Marked(self.plain(text))
        return _with_learned(self._shape(marked.value), marked)

    def plain(self, leaf: Json) -> Json:
        if isinstance(leaf, str):
            for pattern in self._patterns:
                leaf = pattern.sub("*", leaf)
        return int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf

    def known(self, text: str) -> list[tuple[int, int]]:
        """Where the ids and times stand."""
        named = (found for pattern in self._ids for found in pattern.finditer(text))
        return [found.span() for found in (*named, *_built_in(text))]

    def _of_json(self, marked: Marked) -> Shape:
        text = json.dumps(marked.value, sort_keys=True, ensure_ascii=False)
        return _with_learned(self._remembered_shape(text), marked)

    def _remembered_shape(self, text: str) -> Shape:
        return self._cached_shape(text) if len(text) <= _LONGEST_CACHED else self._recent_shape(text)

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
    return _BUILT_IN.finditer(text) if len(text) <= _LONGEST_CACHED else _near_clues(text)


def _near_clues(text: str) -> Iterator[re.Match[str]]:
    """The built-in matches of a long text, sought only where one can be."""
    done = 0
    for clue in _clues(text):
        start, stop = max(done, clue - _REACH), clue + _REACH
        while start < stop and (near := _BUILT_IN.search(text, start, stop + _REACH)) and near.start() < stop:
            # Again, since the search saw only so far.
            if found := _BUILT_IN.match(text, near.start()):
                yield found
            start = found.end() if found else near.start() + 1
        done = max(start, stop)


def _clues(text: str) -> list[int]:
    """Offsets, such that every clue is within reach after one of them."""
    data = text.encode("ascii", "replace")
    offsets = []
    for table, clues in (
        (None, _WORDS + _HOSTS),
        (_DIGITS_AS_ZERO, (b"0000", b"0:00")),
        (_HEX_AS_ZERO, (b"0" * 8,)),
    ):
        searched = data.translate(table)
        for clue in clues:
            at = -_REACH
            while (at := searched.find(clue, at + _REACH)) >= 0:
                offsets.append(at)
    return sorted(offsets)
