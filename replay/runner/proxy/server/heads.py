"""The head of a request. Ordinary ones are read here, for speed, and h11 gets the rest."""

import re
from dataclasses import dataclass
from functools import lru_cache

import h11

from replay.traffic.http import TRANSFER_HEADERS, Headers

LARGEST_ORDINARY_HEAD = 16 * 1024
_TOKEN = rb"[!#$%&'*+.^_`|~0-9A-Za-z-]++"
_ORDINARY = re.compile(rb"([A-Z]++) ([!-~]++) HTTP/1\.1((?:\r\n" + _TOKEN + rb":[ -~]*+)++)")
_UNUSUAL = frozenset({"transfer-encoding", "expect", "upgrade"})


@dataclass(frozen=True, slots=True)
class Head:
    method: str
    target: str
    headers: Headers
    """Without those that only describe the transfer."""
    codings: str
    is_compressed: bool
    is_modern: bool
    keep_open: bool


def head_of(event: h11.Request) -> Head:
    fields = [(name.decode(), value.decode("utf-8", "replace")) for name, value in event.headers.raw_items()]
    target = event.target.decode("utf-8", "replace")
    # mitmproxy records every method in capitals.
    return _head(event.method.decode().upper(), target, fields, event.http_version == b"1.1")


# A client sends the same head again and again.
@lru_cache(maxsize=256)
def ordinary_head(data: bytes) -> tuple[Head, int] | None:
    """The head, given without its blank line, and the length of the body. None if h11 must judge it."""
    if not (found := _ORDINARY.fullmatch(data)) or found[1] == b"CONNECT":
        return None
    fields = list(map(_field, found[3][2:].split(b"\r\n")))
    names = [name.lower() for name, _ in fields]
    if names.count("host") != 1 or names.count("content-length") > 1 or not _UNUSUAL.isdisjoint(names):
        return None
    length = fields[names.index("content-length")][1] if "content-length" in names else "0"
    if not length.isdigit() or len(length) > 6:
        return None
    return _head(found[1].decode(), found[2].decode(), fields, True), int(length)


# Most lines stay the same where the run's name or the body's length does not.
@lru_cache(maxsize=256)
def _field(line: bytes) -> tuple[str, str]:
    name, _, value = line.decode().partition(":")
    return name, value.strip()


def _head(method: str, target: str, fields: list[tuple[str, str]], is_modern: bool) -> Head:
    values: dict[str, str] = {}
    kept = []
    for field in fields:
        name = field[0].lower()
        values[name] = f"{values[name]}, {field[1]}" if name in values else field[1]
        if name not in TRANSFER_HEADERS:
            kept.append(field)
    return Head(
        method,
        target,
        Headers(tuple(kept)),
        values.get("accept-encoding", ""),
        "content-encoding" in values,
        is_modern,
        is_modern and "close" not in values.get("connection", "").lower(),
    )
