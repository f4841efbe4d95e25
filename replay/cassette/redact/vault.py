"""The secrets learned so far, and where they turn up again in any spelling."""

import html
import json
import re
import sys
from collections.abc import Iterator
from itertools import compress, count
from urllib.parse import quote, quote_plus

from replay.cassette.redact.spans import Finding, to_bytes, to_text
from replay.cassette.redact.values import is_distinctive

# Up to this many spellings, one search for each is quicker than the index.
_FEW = 24
_GRAM = 4
_PLAIN = re.compile(rb"[\w.-]++")
_JSON_SYNTAX = re.compile(rb'(?<!\\)"\s*+[,:\]}]|[,:\[{]\s*+"')
_ESCAPE_LETTERS = b'nrtbfu"\\/'


class Vault:
    def __init__(self) -> None:
        self._seen: set[bytes] = set()
        self._secrets: dict[bytes, bytes] = {}
        """The secret that each spelling stands for."""
        self._index: dict[int, set[tuple[int, int]]] = {}
        """For four bytes near the end of a spelling: their offset in it, and its length."""

    def __len__(self) -> int:
        return len(self._secrets)

    def learn(self, secret: bytes) -> None:
        # Quotes around a value, as an env file leaves them, would match the quotes of a JSON string.
        # A last backslash would match the start of an escape.
        secret = secret.strip(b"\"' \\")
        if secret in self._seen:
            return
        self._seen.add(secret)
        for spelling in _spellings(secret) if is_distinctive(secret) else ():
            self._secrets.setdefault(spelling, secret)
            for offset in range(len(spelling) - 2 * _GRAM + 1, len(spelling) - _GRAM + 1):
                gram = int.from_bytes(spelling[offset : offset + _GRAM], sys.byteorder)
                self._index.setdefault(gram, set()).add((offset, len(spelling)))

    def find(self, text: bytes) -> list[Finding]:
        places = self._search(text) if len(self._secrets) <= _FEW else self._look_up(text)
        return [
            Finding(start, start + len(spelling), self._secrets[spelling])
            for start, spelling in places
            if not _inside_escape(text, start)
        ]

    def _search(self, text: bytes) -> Iterator[tuple[int, bytes]]:
        for spelling in self._secrets:
            start = text.find(spelling)
            while start >= 0:
                yield start, spelling
                start = text.find(spelling, start + len(spelling))

    def _look_up(self, text: bytes) -> Iterator[tuple[int, bytes]]:
        """Wherever a spelling sits, one of its four indexed grams starts at a multiple of four."""
        grams = memoryview(text)[: len(text) - len(text) % _GRAM].cast("I")
        for at in compress(count(), map(self._index.__contains__, grams)):
            for offset, length in self._index[grams[at]]:
                start = at * _GRAM - offset
                if start >= 0 and (spelling := text[start : start + length]) in self._secrets:
                    yield start, spelling


def _inside_escape(text: bytes, start: int) -> bool:
    before = text[max(0, start - 64) : start]
    return text[start] in _ESCAPE_LETTERS and (len(before) - len(before.rstrip(b"\\"))) % 2 == 1


def _spellings(secret: bytes) -> set[bytes]:
    if _PLAIN.fullmatch(secret):
        return {secret}
    text = to_text(secret)
    in_urls = {quote(secret, safe) for safe in ("", "/", "!'()*", "/:@!$'()*,;=")} | {quote_plus(secret)}
    in_urls |= {re.sub("%..", lambda escape: escape.group().lower(), each) for each in in_urls}
    in_json = _in_json(text)
    nested = {again for each in in_json for again in _in_json(each)}
    others = {
        quote(quote(secret, ""), ""),
        html.escape(text),
        html.escape(text, quote=False),
        repr(text)[1:-1],
    }
    spellings = {secret, *map(to_bytes, in_urls | in_json | nested | others)}
    return {spelling for spelling in spellings if not _JSON_SYNTAX.search(spelling)}


def _in_json(text: str) -> set[str]:
    """As Python, JavaScript, PHP, Go and Gson write it inside a string."""
    escaped, plain = json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]
    html_safe = (
        re.sub(unsafe, lambda c: f"\\u{ord(c.group()):04x}", plain) for unsafe in ("[<>&]", "[<>&=']")
    )
    return {escaped, plain, escaped.replace("/", "\\/"), *html_safe}
