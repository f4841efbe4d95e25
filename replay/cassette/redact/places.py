"""Where redaction changed a cassette, said without the values."""

from collections.abc import Iterator

from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.http import Headers, Response


def changed_places(before: Cassette, after: Cassette) -> Iterator[str]:
    for number, (old, new) in enumerate(zip(before.exchanges, after.exchanges, strict=True), 1):
        yield from (f"exchange {number}: {place}" for place in _in_exchange(old, new))
    for number, (edit, clean) in enumerate(zip(before.edits, after.edits, strict=True), 1):
        places = [*_in_response(edit.response, clean.response), *_unequal(edit, clean, "specs", "summary")]
        yield from (f"edit {number}: {place}" for place in places)
    if before.outcome:
        parts = ("stdin", "stdout", "stderr", "orphans", "blocked", "given", "state")
        yield from (f"outcome: {place}" for place in _unequal(before.outcome, after.outcome, *parts))


def _in_exchange(old: Exchange, new: Exchange) -> Iterator[str]:
    yield from (f"request {place}" for place in _unequal(old.request, new.request, "url", "body"))
    yield from (f"request {place}" for place in _in_headers(old.request.headers, new.request.headers))
    yield from _in_response(old.response, new.response)
    for number, (message, clean) in enumerate(zip(old.messages, new.messages, strict=True), 1):
        if message != clean:
            yield f"WebSocket message {number}"
    yield from _unequal(old, new, "branch")
    if old.served:
        yield from _unequal(old.served, new.served, "differences")


def _in_response(old: Response, new: Response) -> Iterator[str]:
    yield from (f"response {place}" for place in _in_headers(old.headers, new.headers))
    if old.chunks != new.chunks:
        yield "response body"


def _in_headers(old: Headers, new: Headers) -> list[str]:
    names = (name for (name, value), (_, clean) in zip(old, new, strict=True) if value != clean)
    return [f"header {name}" for name in dict.fromkeys(names) if name.lower() != "content-length"]


def _unequal(old: object, new: object, *names: str) -> list[str]:
    return [name for name in names if getattr(old, name) != getattr(new, name)]
