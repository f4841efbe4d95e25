"""The head of a request. Ordinary ones are read here, for speed, and h11 gets the rest."""

import re
from functools import lru_cache
from typing import NamedTuple

import h11

from replay.traffic.http import TRANSFER_HEADERS, Headers

LARGEST_ORDINARY_HEAD = 16 * 1024
_START = re.compile(rb"([A-Z]++) ([!-~]++) HTTP/1\.1")
_FIELD = re.compile(rb"([!#$%&'*+.^_`|~0-9A-Za-z-]++):([ -~]*+)")
_RUN_FIELD = re.compile(rb"\n(?i:replay-run): ([!-~]++)(?=\r|\Z)")
_UNUSUAL = frozenset({"transfer-encoding", "expect", "upgrade"})
_ABSENT = ("", "")

type _Field = tuple[str, str]


class Head(NamedTuple):
    headers: Headers
    """Without those that only describe the transfer."""
    method: str
    target: str
    codings: str
    is_compressed: bool
    is_modern: bool
    keep_open: bool


def head_of(event: h11.Request) -> Head:
    fields = [(name.decode(), value.decode("utf-8", "replace")) for name, value in event.headers.raw_items()]
    read = {name.lower() for name, _ in fields} & {"accept-encoding", "content-encoding", "connection"}
    joined = {name: (name, Headers(tuple(fields)).get(name)) for name in read}
    kept = [field for field in fields if field[0].lower() not in TRANSFER_HEADERS]
    target = event.target.decode("utf-8", "replace")
    # mitmproxy records every method in capitals.
    return _head(event.method.decode().upper(), target, kept, joined, event.http_version == b"1.1")


def ordinary_head(data: bytes) -> tuple[Head, int] | None:
    """The head, given without its blank line, and the length of the body. None if h11 must judge it."""
    # A client sends the same head again and again, but for the name of its run.
    run = _RUN_FIELD.search(data)
    if not (read := _read(data[: run.start(1)] + data[run.end(1) :] if run else data)):
        return None
    head, length, place = read
    if run:
        fields = list(head.headers.fields)
        fields[place] = fields[place][0], run[1].decode()
        head = tuple.__new__(Head, (Headers(tuple(fields)), *head[1:]))
    return head, length


@lru_cache(maxsize=256)
def _read(data: bytes) -> tuple[Head, int, int] | None:
    """Also which of the headers names the run, if one does."""
    first, *lines = data.split(b"\r\n")
    start, fields = _START.fullmatch(first), dict(filter(None, map(_field, lines)))
    if not start or len(fields) < len(lines):
        return None
    length = fields.get("content-length", ("", "0"))[1]
    if "host" not in fields or not _UNUSUAL.isdisjoint(fields) or not length.isdigit() or len(length) > 6:
        return None
    names = [name for name in fields if name not in TRANSFER_HEADERS]
    head = _head(start[1].decode(), start[2].decode(), [fields[name] for name in names], fields, True)
    return head, int(length), [*names, "replay-run"].index("replay-run")


@lru_cache(maxsize=256)
def _field(line: bytes) -> tuple[str, _Field] | None:
    """Under its name in small letters."""
    if not (found := _FIELD.fullmatch(line)):
        return None
    name = found[1].decode()
    return name.lower(), (name, found[2].decode().strip())


def _head(method: str, target: str, kept: list[_Field], by_name: dict[str, _Field], is_modern: bool) -> Head:
    return Head(
        Headers(tuple(kept)),
        method,
        target,
        by_name.get("accept-encoding", _ABSENT)[1],
        "content-encoding" in by_name,
        is_modern,
        is_modern and "close" not in by_name.get("connection", _ABSENT)[1].lower(),
    )
