"""Which requests are the same, for runs that share a course."""

import hashlib
import marshal
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from replay.playback.baseline import Baseline
from replay.staging.runs import RUN_HEADER, basic_login
from replay.trace.volatile import UNIX_TIME, UUID
from replay.traffic.http import Request
from replay.traffic.noise import NO_NOISE

_LARGEST_BODY, _LONGEST_KEPT = 64 * 1024, 1024
_NAMING_HEADERS = frozenset({RUN_HEADER.lower(), "traceparent"})
# In an outline every hexadecimal digit is 0, so fresh ids leave it as it was.
_AS_OUTLINE = bytes.maketrans(b"123456789abcdefABCDEF", b"0" * 21)
# What begins with plain text is found far sooner, so it looks behind late. An escape is no part of an id.
_ID_IN_OUTLINE = re.compile(
    rb"00(?=[0:])(?:(?<![0%\\]00)(?<!\\u00)|(?<=%0000)|(?<=\\u000000))(?:(0{6}(?:-0000){3}-0{12})|(0{30})"
    rb"|(?:(?:00-00-00[T ]00)?(:00:00)|(0{8}(?:000){0,3}))(?:\.0{1,9})?)(?!0)"
)
# For each of those groups, what the text must be besides: a UUID, one without dashes, a time, a Unix time.
_SPELLINGS = (None, UUID, "[^a-fA-F]+", UNIX_TIME)
_TESTS = [re.compile(each.encode()).fullmatch if each else None for each in _SPELLINGS]
_ENDS_A_NAME = re.compile(rb'[\w:+-]{0,40}(?:\\*":|=)')

type Key = Hashable
type Ids = dict[bytes, int]
"""The UUIDs and times that one run has made up, in the order in which it first sent them."""


class _Place(NamedTuple):
    """Where an id may stand."""

    start: int
    end: int
    stem: slice
    """What no recording may hold: of a time, the part that is the same in all its spellings."""
    test: Callable[[bytes], object] | None
    outline: bytes | None
    """None in a name. Names are sorted, so the spelling of one counts."""


class RequestKeys:
    """Equal for the same bytes, but for the run's name and for UUIDs and times that no recording holds."""

    def __init__(self, baselines: Sequence[Baseline], secrets: Iterable[str]) -> None:
        origins = (text for each in baselines for text in (*each.origins.given, *each.origins.made_in))
        self._known = set(_stems_in("\n".join([*secrets, *origins]).encode("utf-8", "replace")))
        for exchange in (exchange for each in baselines for exchange in each.cassette.exchanges):
            self._known.update(_stems_in(_text_of(exchange.request)))
        # A user's own masks, and noise, may take a part of an id and compare the rest.
        self._takes_ids = not any(
            each.settings.masks.patterns or each.settings.masks.ids or each.noise != NO_NOISE
            for each in baselines
        )

    def of(self, request: Request, ids: Ids) -> Key | None:
        """Adds to `ids`. None for a request that has to be worked out each time."""
        if len(request.body) > _LARGEST_BODY:
            return None
        key = self._parts(text := _text_of(request), ids)
        # Version 2 writes equal values alike.
        return hashlib.sha256(marshal.dumps(key, 2)).digest() if key and len(text) > _LONGEST_KEPT else key

    def _parts(self, text: bytes, ids: Ids) -> tuple[bytes | int, ...] | None:
        """The text, with an outline and a number in the place of each id."""
        key: list[bytes | int] = []
        done = 0
        for start, end, stem, test, outline in (
            _places(text.translate(_AS_OUTLINE)) if self._takes_ids else ()
        ):
            value = text[start:end]
            if text[stem] in self._known or (test and not test(value)):
                continue
            if not outline:
                return None
            key += text[done:start], outline, ids.setdefault(value, len(ids))
            done = end
        return *key, text[done:]

    def has_ids_in_clear(self, sent: Request, redacted: Request) -> bool:
        """One that is redacted may be the very secret that the recording had."""
        return sent is redacted or not (own := self._ids_in(sent)) or own == self._ids_in(redacted)

    def _ids_in(self, request: Request) -> list[Key]:
        ids: Ids = {}
        key = self._parts(_text_of(request), ids)
        return [*ids, *(key or ())[2::3]]


def _stems_in(text: bytes) -> list[bytes]:
    return [text[place.stem] for place in _places_in(text.translate(_AS_OUTLINE))]


def _places_in(outline: bytes) -> list[_Place]:
    places = []
    for found in _ID_IN_OUTLINE.finditer(outline):
        group, is_name = found.lastindex or 0, _ENDS_A_NAME.match(outline, found.end())
        stem = slice(found.start(group) - 2, found.end(group))
        places.append(_Place(*found.span(), stem, _TESTS[group - 1], None if is_name else found[0]))
    return places


_places = lru_cache(maxsize=128)(_places_in)


def _text_of(request: Request) -> bytes:
    fields = [field for field in request.headers.fields if field[0].lower() not in _NAMING_HEADERS]
    return _head_text(request.method, request.url, *fields) + request.body


@lru_cache(maxsize=256)
def _head_text(method: str, url: str, *fields: tuple[str, str]) -> bytes:
    lines = [method, url]
    for name, value in fields:
        login = name.lower() == "proxy-authorization" and basic_login(value)
        lines.append(repr((name, login[1] if login else value)))
    return "\n".join([*lines, "\n"]).encode("utf-8", "backslashreplace")
