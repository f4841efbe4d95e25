"""Stand-ins for e-mail addresses, phone numbers and card numbers.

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
    rb"|(?P<card>[2-6][0-9]{3}(?:[0-9]{10,15}+|(?P<gap>[ +-])"
    rb"(?:[0-9]{4}(?P=gap)[0-9]{4}(?P=gap)[0-9]{4}|[0-9]{6}(?P=gap)[0-9]{4,5}+)))"
    rb")(?!\w|[.-][0-9])"
)
_ISSUED = re.compile(r"(?:4.|5[1-5]|2[2-7]|35|6[0245]).{14}|3[47].{13}|3[068].{12}|62.{17}")
_NO_AREA, _NO_COUNTRY, _NO_BANK = "555", "999", "0000"


def stand_ins(text: bytes, salt: bytes) -> list[Span]:
    spans: list[Span] = []
    if b"\0" not in text:
        for span in sorted([*_addresses(text, salt), *_numbers(text, salt)], key=lambda s: (s.start, -s.end)):
            if not spans or span.start >= spans[-1].end:
                spans.append(span)
    return spans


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
        kind = next(name for name in ("international", "national", "card") if found[name])
        digits = re.sub(r"\D", "", found[kind].decode())
        if kind == "card":
            new = _card(digits, salt)
        elif kind == "national":
            new = _under(_NO_AREA, digits, salt)
        elif digits[0] == "1" and len(digits) == 11:
            new = "1" + _under(_NO_AREA, digits[1:], salt)
        else:
            new = _under(_NO_COUNTRY, digits, salt)
        if new != digits:
            fresh = iter(new.encode())
            yield Span(
                *found.span(kind), bytes(next(fresh) if 48 <= byte <= 57 else byte for byte in found[kind])
            )


def _under(prefix: str, digits: str, salt: bytes) -> str:
    """As many digits, starting with the prefix. Digits that already do so stay."""
    if digits.startswith(prefix):
        return digits
    number = int.from_bytes(hmac.digest(salt, digits.encode(), "sha256"))
    return prefix + str(number)[len(prefix) - len(digits) :]


def _card(digits: str, salt: bytes) -> str:
    if not _ISSUED.fullmatch(digits) or _check_digit(digits[:-1]) != digits[-1]:
        return digits
    body = _under(digits[:2] + _NO_BANK, digits[:-1], salt)
    return body + _check_digit(body)


def _check_digit(digits: str) -> str:
    """Luhn's."""
    total = sum(sum(divmod(int(digit) * (2 - at % 2), 10)) for at, digit in enumerate(reversed(digits)))
    return str(-total % 10)
