"""Runs that send the same requests go the same way, so each way is worked out only once.

Nothing is matched or judged here. A course holds what the session and the judge said to the first run on it.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from replay.playback.baseline import Baseline
from replay.staging.runs import RUN_HEADER, RunSummary, basic_login
from replay.traffic.exchange import Label, Served
from replay.traffic.http import Request, Response
from replay.traffic.noise import NO_NOISE

_MOST_COURSES, _LARGEST_BODY = 4096, 64 * 1024
_NAMING_HEADERS = (RUN_HEADER.lower(), "traceparent")
# A random UUID or an ISO time, each from a dash on: what begins with plain text is found far sooner.
_ID_END = re.compile(
    rb"-(?:(4(?<=[0-9a-f]{8}-[0-9a-f]{4}-4)[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12})"
    rb"|(?<=20\d\d-)\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?)"
)
_BEFORE_UUID_END, _BEFORE_TIME_END = 13, 4
_ENDS_A_NAME = re.compile(rb'[\w:+-]{0,40}(?:\\*":|=)')

type Ids = dict[bytes, int]
"""The UUIDs and times that one run has made up, in the order in which it first sent them."""


@dataclass(eq=False, slots=True)
class Course:
    """Some requests, from the start of a run."""

    response: Response
    served: Served
    """Both are for the last of them."""
    next: dict[bytes, "Course"] = field(default_factory=dict)
    summaries: dict[bool, RunSummary] = field(default_factory=dict)
    """Of a run that has come so far, by whether it is over."""


class Courses:
    """Past a limit they are all forgotten, and worked out again as they come."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.start, self._count = Course(Response(0), Served(Label.STUB)), 0

    def add(self, before: Course, key: bytes, response: Response, served: Served) -> Course:
        if self._count >= _MOST_COURSES:
            self.forget()
        self._count += 1
        return before.next.setdefault(key, Course(response, served))


class RequestKeys:
    """Equal for the same bytes, but for the run's name and for UUIDs and times that no recording holds."""

    def __init__(self, baselines: Sequence[Baseline], secrets: Iterable[str]) -> None:
        origins = (text for each in baselines for text in (*each.origins.given, *each.origins.made_in))
        self._known = set(map(_stem, _ids_in("\n".join([*secrets, *origins]).encode("utf-8", "replace"))))
        for exchange in (exchange for each in baselines for exchange in each.cassette.exchanges):
            self._known.update(map(_stem, _ids_in(_text_of(exchange.request))))
        # A user's own masks, and noise, may take a part of an id and compare the rest.
        self._takes_ids = not any(
            each.settings.masks.patterns or each.settings.masks.ids or each.noise != NO_NOISE
            for each in baselines
        )

    def of(self, request: Request, ids: Ids) -> bytes | None:
        """Adds to `ids`. None for a request that has to be worked out each time."""
        if len(request.body) > _LARGEST_BODY:
            return None
        text, digest, done = _text_of(request), hashlib.sha256(), 0
        for found in _ID_END.finditer(text) if self._takes_ids else ():
            start = _start(found)
            if _stem(value := text[start : found.end()]) in self._known:
                continue
            # Names are sorted, so the spelling of one counts.
            if _ENDS_A_NAME.match(text, found.end()):
                return None
            number = ids.setdefault(value, len(ids))
            digest.update(b"%d %d %d:%s" % (number, len(value), start - done, text[done:start]))
            done = found.end()
        digest.update(b"." + text[done:])
        return digest.digest()


def has_ids_in_clear(sent: Request, redacted: Request) -> bool:
    """One that is redacted may be the very secret that the recording had."""
    return _ids_in(_text_of(sent)) == _ids_in(_text_of(redacted))


def _ids_in(text: bytes) -> list[bytes]:
    return [text[_start(found) : found.end()] for found in _ID_END.finditer(text)]


def _start(found: re.Match[bytes]) -> int:
    return found.start() - (_BEFORE_UUID_END if found[1] else _BEFORE_TIME_END)


def _stem(value: bytes) -> bytes:
    """A time without its fraction of a second."""
    return value.partition(b".")[0]


def _text_of(request: Request) -> bytes:
    lines = [request.method, request.url, *map(_line, request.headers.fields), "\n"]
    return "\n".join(filter(None, lines)).encode("utf-8", "backslashreplace") + request.body


@lru_cache(maxsize=256)
def _line(header: tuple[str, str]) -> str:
    """Empty for one that only names a run."""
    name, value = header
    if name.lower() == "proxy-authorization" and (login := basic_login(value)):
        value = login[1]
    return "" if name.lower() in _NAMING_HEADERS else repr((name, value))
