"""What ties a client's request to its earlier ones: an id that it chose, or one that it was given."""

from collections.abc import Iterator
from itertools import pairwise

from replay.trace.conversations.phrases import fields_of, path_parts
from replay.trace.responses import values_in
from replay.trace.verbs import words
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request

_SESSIONS = frozenset({"session", "conversation", "thread", "chat"})
_MADE = _SESSIONS | {"job", "run", "task", "ticket", "message", "response", "request", "status", "poll"}
_SHORTEST_ID, _SHORTEST_COOKIE = 8, 16
_READS = ("GET", "HEAD", "OPTIONS")


def is_read(request: Request) -> bool:
    return request.method in _READS


def login_of(request: Request) -> str:
    return request.headers.get("authorization") or request.headers.get("x-api-key")


def chosen_ids(request: Request) -> Iterator[str]:
    """Those that the request itself calls a session, a conversation, a thread or a chat."""
    for name, value in (*fields_of(request), *_cookies(request), *request.headers):
        named = [word for word in words(name) if word not in ("id", "x")]
        if len(named) == 1 and named[0] in _SESSIONS and type(value) in (str, int) and value != "":
            yield str(value)
    for kind, name in pairwise(path_parts(request)):
        # After /chat, a word is as likely to be a route: /chat/stream.
        if kind.removesuffix("s") in _SESSIONS and any(map(str.isdigit, name)):
            yield name


def carried_ids(request: Request) -> Iterator[str]:
    """Every value that may be an id which the service gave out."""
    parts = path_parts(request)
    yield from (*chosen_ids(request), *parts, *map("/".join, pairwise(parts)))
    yield from (value for _, value in (*fields_of(request), *_cookies(request)) if isinstance(value, str))
    yield login_of(request).rpartition(" ")[2]


def given_ids(exchange: Exchange) -> Iterator[str]:
    """Of what the request made. A read may list the ids of other users, so only its cookies count."""
    request, sent = exchange.request, set(carried_ids(exchange.request))
    for place, (name, value) in values_in(exchange.response).items():
        *kind, last = words(name) or [""]
        value = value.rpartition("/")[2] if last in ("location", "url") else value
        if value in sent:
            continue
        if isinstance(place, tuple) and place[0] == "cookie":
            yield from [value] * (len(value) >= _SHORTEST_COOKIE)
        elif is_read(request) or last not in ("id", "location", "url", "token"):
            continue
        elif not _SESSIONS.isdisjoint(kind):
            yield value
        elif last == "token" or not kind or kind[-1] in _MADE:
            is_unique = len(value) >= _SHORTEST_ID and not value.isalpha()
            yield value if is_unique else "/".join([*path_parts(request)[-1:], value])


def _cookies(request: Request) -> Iterator[tuple[str, str]]:
    for cookie in request.headers.get("cookie").split(";"):
        name, _, value = cookie.strip().partition("=")
        yield name, value
