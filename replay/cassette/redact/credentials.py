"""The secret parts of a value that its name gives away."""

import base64
import binascii
import re
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from replay.cassette.redact.names import Role
from replay.cassette.redact.placeholders import is_placeholder
from replay.cassette.redact.spans import Finding
from replay.cassette.redact.values import looks_generated

SCHEME = re.compile(
    rb"(?i:bearer|basic|token|digest|negotiate|ntlm|oauth|dpop|api-?key|key|bot|aws4-[\w-]++) ++"
)
_ANY_SCHEME = re.compile(rb"[A-Za-z][A-Za-z0-9-]{0,23}+ ++(?=\S)")
_SIGNED_PART = re.compile(rb'(?i:signature|response|token)="?([\w+/%=-]++)')
_COOKIE = re.compile(rb"(?:\A|;) *+([^=; ]*+)=([^;]*+)")
# Some recorders join several into one field. A comma inside `Expires` is followed by no `name=`.
_SET_COOKIE = re.compile(rb"(?:\A|, |\n)([^=;,\s]++)=((?:[^;,\n]|,(?! [\w.-]{1,100}+=))*+)")
_QUOTED = re.compile(rb'(\\*+")(.*)\1')
_SESSION_COOKIE = re.compile(rb"(?i)sess|sid|auth|token|jwt|[cx]srf|secret|key|login")


def secrets_in(value: bytes, role: Role) -> Iterator[Finding]:
    """The parts of the value to replace. A scheme word, cookie names and cookie attributes stay."""
    if role in (Role.COOKIE, Role.SET_COOKIE):
        yield from _cookies(value, _COOKIE if role is Role.COOKIE else _SET_COOKIE)
        return
    scheme = SCHEME.match(value) or (_ANY_SCHEME.match(value) if role is Role.AUTHORIZATION else None)
    start = scheme.end() if scheme else 0
    secret = value[start:].strip()
    if is_placeholder(secret) or SCHEME.fullmatch(secret + b" "):
        return
    if role is Role.DOUBTFUL and not looks_generated(secret):
        return
    yield Finding(start, len(value), secret)
    if scheme and value[:6].lower() == b"basic ":
        yield from _basic(secret)
    elif scheme and b"=" in secret:
        yield from (Finding(0, 0, part) for part in _SIGNED_PART.findall(secret))


def _basic(encoded: bytes) -> Iterator[Finding]:
    try:
        user, _, password = base64.b64decode(encoded + b"==").partition(b":")
    except binascii.Error:
        return
    yield Finding(0, 0, password)
    # Some services take the key as the user's name.
    if len(password) <= 1 or looks_generated(user, 20):
        yield Finding(0, 0, user)


def _cookies(header: bytes, pattern: re.Pattern[bytes]) -> Iterator[Finding]:
    for cookie in pattern.finditer(header):
        name, (start, end) = cookie[1], cookie.span(2)
        if quoted := _QUOTED.fullmatch(header, start, end):
            start, end = quoted.span(2)
        value = header[start:end]
        if not is_placeholder(value):
            # Cookies also hold regions, languages and customer numbers, which mean something elsewhere.
            plain = unquote_to_bytes(value)
            hunt = bool(_SESSION_COOKIE.search(name)) or (looks_generated(plain, 16) and b"://" not in plain)
            yield Finding(start, end, value, hunt)
            if plain != value:
                yield Finding(0, 0, plain, hunt)
