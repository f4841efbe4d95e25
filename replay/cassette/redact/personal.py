"""Stand-ins for e-mail addresses and phone numbers.

A stand-in depends only on the salt and the value. It lies in a range of its own, so it is replaced only once.
"""

import hmac
import re
import string
from collections.abc import Iterator

from replay.cassette.redact.placeholders import STAND_IN_DOMAIN, holds_placeholder
from replay.cassette.redact.spans import Span

_AT_DOMAIN = re.compile(rb"(@|%40)((?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24}+)(?![\w-])")
_LOCAL_CHARACTERS = (string.ascii_letters + string.digits + "._+-").encode()
_ENCODED_LOCAL = re.compile(
    rb"%(?!2[Bb])[0-9A-Fa-f]{2}|\\++(?:u[0-9A-Fa-f]{4}|[nrtbf])?|((?:[\w.-]|%2[Bb])++)"
)
_ESCAPE_END = re.compile(rb"u[0-9A-Fa-f]{4}|[nrtbf]|")
_FILE_ENDINGS = (b".png", b".jpg", b".jpeg", b".gif", b".svg", b".webp", b".js", b".css")
_LONGEST_LOCAL = 80

_NUMBER = re.compile(
    rb"(?=[+%(2-9])(?:(?<![\w.+%-])|(?<=\\[nrt])|(?<=%20)|(?<=\b1-))(?:"
    rb"(?:\+|%2[Bb])(?P<international>[1-9](?:[ ()-]{0,2}+[0-9]){7,14})"
    rb"|(?P<national>(?:\([2-9][0-9]{2}\) ?|[2-9][0-9]{2}[-.])[0-9]{3}[-.][0-9]{4})"
    rb")(?!\w|[.-][0-9])"
)
_NO_AREA, _NO_COUNTRY = "555", "999"


def stand_ins(text: bytes, salt: bytes) -> list[Span]:
    return [] if b"\0" in text else [*_addresses(text, salt), *_numbers(text, salt)]


def _addresses(text: bytes, salt: bytes) -> Iterator[Span]:
    if b"@" not in text and b"%40" not in text:
        return
    for found in _AT_DOMAIN.finditer(text):
        sign, domain = found[1], found[2].lower()
        window = text[max(0, found.start() - _LONGEST_LOCAL) : found.start()]
        local = _local_part(window) if sign == b"@" else _encoded_local_part(window)
        in_url = window.removesuffix(local).endswith(b"//") or holds_placeholder(local) or local == b"git"
        if local and not in_url and domain != STAND_IN_DOMAIN and not domain.endswith(_FILE_ENDINGS):
            address = local.lower().replace(b"%2b", b"+") + b"@" + domain
            name = hmac.digest(salt, address, "sha256").hex()[:12].encode()
            yield Span(
                found.start() - len(local), found.end(), b"person%s%s%s" % (name, sign, STAND_IN_DOMAIN)
            )


def _local_part(window: bytes) -> bytes:
    before = window.rstrip(_LOCAL_CHARACTERS)
    local = window[len(before) :]
    escaped = (len(before) - len(before.rstrip(b"\\"))) > 0
    return (_ESCAPE_END.sub(b"", local, count=1) if escaped else local).lstrip(b".+-")


def _encoded_local_part(window: bytes) -> bytes:
    words = list(_ENCODED_LOCAL.finditer(window))
    return (words[-1][1] or b"") if words and words[-1].end() == len(window) else b""


def _numbers(text: bytes, salt: bytes) -> Iterator[Span]:
    for found in _NUMBER.finditer(text):
        kind = "national" if found["national"] else "international"
        digits = re.sub(r"\D", "", found[kind].decode())
        if kind == "national":
            new = digits_under(_NO_AREA, digits, salt)
        elif digits[0] == "1" and len(digits) == 11:
            new = "1" + digits_under(_NO_AREA, digits[1:], salt)
        else:
            new = digits_under(_NO_COUNTRY, digits, salt)
        if new != digits:
            yield Span(*found.span(kind), with_digits(found[kind], new))


def with_digits(written: bytes, digits: str) -> bytes:
    """The digits, in the punctuation of what was written."""
    fresh = iter(digits.encode())
    return bytes(next(fresh) if 48 <= byte <= 57 else byte for byte in written)


def digits_under(prefix: str, digits: str, salt: bytes) -> str:
    """As many digits, starting with the prefix. Digits that already do so stay."""
    if digits.startswith(prefix):
        return digits
    number = int.from_bytes(hmac.digest(salt, digits.encode(), "sha256"))
    return prefix + str(number)[len(prefix) - len(digits) :]
