"""Every rule, applied to one text. What they find depends on that text alone."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from replay.cassette.redact.addresses import addressed_secrets
from replay.cassette.redact.base64s import wrapped_texts
from replay.cassette.redact.cards import card_data
from replay.cassette.redact.credentials import secrets_in
from replay.cassette.redact.escaped import at_any_depth
from replay.cassette.redact.fields import named_secrets
from replay.cassette.redact.logins import login_secrets
from replay.cassette.redact.names import Role
from replay.cassette.redact.placeholders import is_placeholder
from replay.cassette.redact.shapes import shaped_secrets
from replay.cassette.redact.spans import Finding
from replay.cassette.redact.stores import stored_secrets
from replay.cassette.redact.tables import tabled_secrets
from replay.cassette.redact.variables import set_secrets


class Form(Enum):
    TEXT = auto()
    URL = auto()
    URLENCODED = auto()
    SEPARATE = auto()
    """Texts that may have nothing to do with each other, joined. Only a learned value counts in them."""


type Context = Form | Role
"""What a text is; a role stands for the value of a credential header."""

_LONGEST_REMEMBERED = 8192
_GOOGLE_URL = re.compile(rb"\.googleapis\.com[:/]|/models/[\w.-]++:[a-z]")
_GOOGLE_KEY = re.compile(rb"[?&]key=([^&#]++)")
_OAUTH_CODE = re.compile(rb"(?:\A|&)code=([^&]++)")
_REST_OF_STRING = re.compile(rb'[^"\\\n]*+(?:\\|"[,:\]}]|\Z)')
_ENCODED_SEPARATOR = re.compile(rb"%(?:3[Dd]|22|40)")


def scan(text: bytes, context: Context) -> tuple[Finding, ...]:
    return _remembered(text, context) if len(text) <= _LONGEST_REMEMBERED else tuple(_scan(text, context))


def scan_stretch(text: bytes, start: int, end: int, context: Context) -> Iterator[Finding]:
    """It may begin inside a JSON string."""
    quote = b'"' if start and _REST_OF_STRING.match(text, start, end) else b""
    return (found.moved(start - len(quote)) for found in scan(quote + text[start:end], context))


@lru_cache(1024)
def _remembered(text: bytes, context: Context) -> tuple[Finding, ...]:
    """The same URLs, headers and messages come in every run."""
    return tuple(_scan(text, context))


def _scan(text: bytes, context: Context) -> Iterator[Finding]:
    yield from shaped_secrets(text)
    if isinstance(context, Role):
        yield from secrets_in(text, context)
        return
    yield from named_secrets(text, context is Form.URLENCODED)
    yield from at_any_depth(text, _by_place)
    yield from card_data(text, text.lower())
    yield from wrapped_texts(text)
    if context is Form.URL and _GOOGLE_URL.search(text):
        yield from _captured(_GOOGLE_KEY, text)
    if context is Form.URLENCODED and b"grant_type=authorization_code" in text:
        yield from _captured(_OAUTH_CODE, text)
    if context in (Form.URL, Form.URLENCODED) and _ENCODED_SEPARATOR.search(text):
        # A parameter may hold a whole URL or JSON document.
        for parameter in text.split(b"&"):
            inner = unquote_to_bytes(parameter.partition(b"=")[2].replace(b"+", b" "))
            yield from (found._replace(start=0, end=0) for found in _scan(inner, Form.TEXT))


def _by_place(text: bytes) -> Iterator[Finding]:
    lowered = text.lower()
    for rules in (set_secrets, stored_secrets, addressed_secrets, login_secrets, tabled_secrets):
        yield from rules(text, lowered)


def _captured(pattern: re.Pattern[bytes], text: bytes) -> Iterator[Finding]:
    for found in pattern.finditer(text):
        if not is_placeholder(value := unquote_to_bytes(found[1])):
            yield Finding(*found.span(1), value)
