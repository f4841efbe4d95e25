"""Keys with a prefix of their own, by a table that is made from the rules of a secret scanner."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from replay.cassette.redact.spans import Finding
from replay.cassette.redact.values import is_random

_INDEXED = 3
_AFTER_MARK = re.compile(rb"[/.]")
_ESCAPE = re.compile(rb"(?<=\\)(?:u[0-9A-Fa-f]{4}|[nrt])|(?<=%)[0-9A-Fa-f]{2}|(?<=\[)[0-9]{1,2}m|")
# Two prefixes end in a character that parts words: `AstraCS:` and `sha256~`.
_WORD_BEFORE = re.compile(rb"[A-Za-z0-9]{3,8}[:~]\Z")


class Format(NamedTuple):
    prefix: bytes
    shortest: int
    longest: int
    punctuation: bytes
    name: str


@cache
def formats() -> dict[bytes, list[Format]]:
    """By the first bytes of their prefix."""
    index = defaultdict(list)
    for line in Path(__file__).with_name("key_formats.tsv").read_bytes().splitlines():
        if not line.startswith(b"#"):
            prefix, shortest, longest, marks, name = line.split(b"\t")
            index[prefix[:_INDEXED]].append(Format(prefix, int(shortest), int(longest), marks, name.decode()))
    return dict(index)


def listed_keys(text: bytes, start: int, end: int) -> Iterator[Finding]:
    """Those that begin in this run of key characters."""
    index = formats()
    for at, is_inside in _word_starts(text, start, end):
        for known in index.get(text[at : at + _INDEXED], ()):
            # Inside base64, a few letters after a slash are chance.
            if text.startswith(known.prefix, at) and not (is_inside and known.prefix.isalnum()):
                rest = _rest(known.punctuation).match(text, at + len(known.prefix), at + known.longest + 2)
                key = known.prefix + (rest[0] if rest else b"").rstrip(b".")
                if known.shortest <= len(key) <= known.longest and is_random(key[len(known.prefix) :], 10):
                    yield Finding(at, at + len(key), key)


def _word_starts(text: bytes, start: int, end: int) -> Iterator[tuple[int, bool]]:
    yield (escape.end() if (escape := _ESCAPE.match(text, start)) else start), False
    if text[start - 1 : start] in b":~" and (word := _WORD_BEFORE.search(text, max(0, start - 9), start)):
        yield from ((at, False) for at in range(word.start(), word.start() + 2))
    yield from ((mark.end(), True) for mark in _AFTER_MARK.finditer(text, start, end - 19))


@cache
def _rest(punctuation: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"[A-Za-z0-9%s]++" % re.escape(punctuation))
