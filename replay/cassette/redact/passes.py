"""Three passes over the same texts: learn the secrets, replace them, disguise personal data."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from replay.cassette.redact.credentials import secrets_in
from replay.cassette.redact.fields import named_secrets
from replay.cassette.redact.names import Role, is_secret_variable, secret_arguments
from replay.cassette.redact.personal import stand_ins
from replay.cassette.redact.placeholders import Numbering, is_placeholder
from replay.cassette.redact.shapes import shaped_secrets
from replay.cassette.redact.spans import Finding, Span, merged, to_bytes
from replay.cassette.redact.vault import Vault


class Form(Enum):
    TEXT = auto()
    URL = auto()
    URLENCODED = auto()
    SEPARATE = auto()
    """Texts that may have nothing to do with each other, joined. Only a learned value counts in them."""


type Context = Form | Role
"""What a text is; a role stands for the value of a credential header."""
type Pass = Callable[[bytes, Context], list[Span]]

_SHORT = 2048
_GOOGLE_URL = re.compile(rb"\.googleapis\.com[:/]|/models/[\w.-]++:[a-z]")
_GOOGLE_KEY = re.compile(rb"[?&]key=([^&#]++)")
_OAUTH_CODE = re.compile(rb"(?:\A|&)code=([^&]++)")
_ENCODED_SEPARATOR = re.compile(rb"%(?:3[Dd]|22|40)")
_FILE_PATH = re.compile(r"(?:~?/|\.\.?/|[A-Za-z]:\\)(?:.*\.\w{1,5}|[a-z0-9_./-]*)")


class Passes:
    def __init__(self, environment: Mapping[str, str], command: Sequence[str], salt: str) -> None:
        self._salt = to_bytes(salt)
        self._vault = Vault()
        self._numbering = Numbering()
        # The same URLs and headers come again and again; a long text comes once in each pass.
        self._read_short = lru_cache(1024)(self._read)
        self._read_long = lru_cache(2)(self._read)
        variables = (value for name, value in environment.items() if is_secret_variable(name))
        for value in (*variables, *secret_arguments(command)):
            if not _FILE_PATH.fullmatch(value):
                for found in secrets_in(to_bytes(value), Role.SECRET):
                    self._vault.learn(found.secret)
        for value in (*environment.values(), *command):
            # A database's URL, say, is no secret, but the password in it is.
            self._read(to_bytes(value), Form.TEXT)

    @property
    def learned(self) -> int:
        return len(self._vault)

    def learn(self, text: bytes, context: Context) -> list[Span]:
        self._findings(text, context)
        return []

    def replace(self, text: bytes, context: Context) -> list[Span]:
        findings = [*self._findings(text, context), *self._vault.find(text)]
        return [
            Span(
                found.start, found.end, b"0" if found.is_number else self._numbering.placeholder(found.secret)
            )
            for found in (merged(findings) if findings else ())
        ]

    def disguise(self, text: bytes, context: Context) -> list[Span]:
        return [] if context is Form.SEPARATE else stand_ins(text, self._salt)

    def _findings(self, text: bytes, context: Context) -> tuple[Finding, ...]:
        return (self._read_short if len(text) <= _SHORT else self._read_long)(text, context)

    def _read(self, text: bytes, context: Context) -> tuple[Finding, ...]:
        self._numbering.reserve(text)
        findings = tuple(_scan(text, context))
        for found in findings:
            if found.hunt:
                self._vault.learn(found.secret)
        return () if context is Form.SEPARATE else findings


def _scan(text: bytes, context: Context) -> Iterator[Finding]:
    yield from shaped_secrets(text)
    if isinstance(context, Role):
        yield from secrets_in(text, context)
        return
    yield from named_secrets(text, context is Form.URLENCODED)
    if context is Form.URL and _GOOGLE_URL.search(text):
        yield from _captured(_GOOGLE_KEY, text)
    if context is Form.URLENCODED and b"grant_type=authorization_code" in text:
        yield from _captured(_OAUTH_CODE, text)
    if context in (Form.URL, Form.URLENCODED) and _ENCODED_SEPARATOR.search(text):
        # A parameter may hold a whole URL or JSON document.
        for parameter in text.split(b"&"):
            inner = unquote_to_bytes(parameter.partition(b"=")[2].replace(b"+", b" "))
            yield from (found._replace(start=0, end=0) for found in _scan(inner, Form.TEXT))


def _captured(pattern: re.Pattern[bytes], text: bytes) -> Iterator[Finding]:
    for found in pattern.finditer(text):
        if not is_placeholder(value := unquote_to_bytes(found[1])):
            yield Finding(*found.span(1), value)
