"""The secrets learned so far, and where they turn up again in any spelling."""

import base64
import html
import json
import re
from urllib.parse import quote, quote_plus

from replay.cassette.redact.base64s import SHORTEST_READ
from replay.cassette.redact.search import Search
from replay.cassette.redact.spans import Finding, Kind, to_bytes, to_text
from replay.cassette.redact.values import is_distinctive

_PLAIN = re.compile(rb"[\w.-]++")
_JSON_SYNTAX = re.compile(rb'(?<!\\)"\s*+[,:\]}]|[,:\[{]\s*+"')
_ESCAPE_LETTERS = b'nrtbfu"\\/'


class Vault:
    def __init__(self) -> None:
        self._seen: set[bytes] = set()
        self._encoded: set[bytes] = set()
        self._secrets: dict[bytes, bytes] = {}
        """The secret that each spelling stands for."""
        self._search = Search()

    def __len__(self) -> int:
        return len(self._secrets)

    def learn(self, secret: bytes) -> set[bytes]:
        """Returns the spellings that are new."""
        # Quotes around a value, as an env file leaves them, would match the quotes of a JSON string.
        # A last backslash would match the start of an escape.
        secret = secret.strip(b"\"' \\")
        if secret in self._seen:
            return set()
        self._seen.add(secret)
        if not is_distinctive(secret):
            return set()
        spellings = _spellings(secret)
        if len(encoded := base64.b64encode(secret)) <= SHORTEST_READ:
            self._encoded.add(encoded)
            spellings.add(encoded)
        for spelling in spellings:
            self._secrets.setdefault(spelling, secret)
            self._search.add(spelling)
        return spellings

    def find(self, text: bytes) -> list[Finding]:
        return [
            Finding(start, start + len(spelling), self._secrets[spelling], kind=self._kind(spelling))
            for start, spelling in self._search.places(text)
            if not _inside_escape(text, start)
        ]

    def _kind(self, spelling: bytes) -> Kind:
        return Kind.IN_BASE64 if spelling in self._encoded else Kind.CREDENTIAL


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
