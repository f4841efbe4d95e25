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
# A random UUID from its version on, since a pattern that begins with plain text is found far sooner.
_ID_END = re.compile(
    rb"-4(?<=[0-9a-f]{8}-[0-9a-f]{4}-4)[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}(?=(\\*\":|=)?)"
)
_ID_START = 13

type Ids = dict[bytes, int]
"""Those that one run has made up, in the order in which it first sent them."""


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
    """Equal for the same bytes, but for the run's name and for UUIDs of which the server knows nothing."""

    def __init__(self, baselines: Sequence[Baseline], secrets: Iterable[str]) -> None:
        origins = (text for each in baselines for text in (*each.origins.given, *each.origins.made_in))
        self._known = set(_ids_in("\n".join([*secrets, *origins]).encode("utf-8", "replace")))
        for exchange in (exchange for each in baselines for exchange in each.cassette.exchanges):
            self._known.update(_ids_in(_text_of(exchange.request)))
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
            start = found.start() - _ID_START
            if (value := text[start : found.end()]) in self._known:
                continue
            # Names are sorted, so the spelling of one counts.
            if found[1]:
                return None
            digest.update(b"%d %d:%s" % (ids.setdefault(value, len(ids)), start - done, text[done:start]))
            done = found.end()
        digest.update(b"." + text[done:])
        return digest.digest()


def has_ids_in_clear(sent: Request, redacted: Request) -> bool:
    """One that is redacted may be the very secret that the recording had."""
    return _ids_in(_text_of(sent)) == _ids_in(_text_of(redacted))


def _ids_in(text: bytes) -> list[bytes]:
    return [text[found.start() - _ID_START : found.end()] for found in _ID_END.finditer(text)]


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
