"""Card numbers and their security codes, and stand-ins that still pass an agent's checks."""

import re
from collections.abc import Iterator

from replay.cassette.redact.personal import digits_under
from replay.cassette.redact.spans import Finding, Kind

_MASK = bytes.maketrans(b"123456789+-", b"000000000  ")
_CLUES = (b"0" * 14, b"0000 0000 0000 0000", b"0000 000000 0000")
_NUMBER = re.compile(
    rb"(?:(?<![\w.+%-])|(?<=\\[nrt])|(?<=%20)|(?<=%22)|(?<=\b1-))[2-6][0-9]{3}(?:[0-9]{10,15}+|([ +-])"
    rb"(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{4,5}+))(?!\w|[.-][0-9])"
)
_ISSUED = re.compile(r"(?:4.|5[1-5]|2[2-7]|35|6[0245]).{14}|3[47].{13}|3[068].{12}|62.{17}")
_ABOUT_CARDS = re.compile(
    rb"(?i)(?<!dis)card|cv[cv]|credit|debit|visa|amex|payment|(?<![a-z0-9])(?:pan|cc|ccnum|exp|expiry)(?![a-z0-9])"
    rb"|(?<![0-9/])(?:0[1-9]|1[0-2])/(?:20)?[2-4][0-9](?![0-9/])"
)
_ABOUT_PAYMENT = re.compile(rb"(?i)(?<!dis)card|payment|amount|(?<![a-z])(?:[bc]?tok|pm|src|ba)_|cnon:|ccof:")
_AFTER_NAME = (
    rb"""(?:[_ ]?(?:code|number))?(?:%5d|\]|\))?[\\"']{0,8}+ ?(?:is|[:=>#])? ?[\\"']{0,8}+"""
    rb"([0-9]{3,4}+)(?![\w/]|[.-][0-9])"
)
_NAMED_CODES = {
    stem: re.compile(pattern + _AFTER_NAME)
    for stem, pattern in {
        b"cv": rb"cv(?:[cv]2?|n)",
        b"security": rb"security(?=[_ ]?code)",
        b"card": rb"card(?:[_ ]?verification(?:[_ ]?value)?|(?=[_ ]?code))",
    }.items()
}
_AFTER_EXPIRY = re.compile(
    rb"[ ,;|\t]{1,3}[01][0-9][/|,-](?:20)?[0-9]{2}[ ,;|\t]{1,3}([0-9]{3,4}+)(?![\w./])"
)
_SHORT_NUMBER = re.compile(rb"(?<![\w./-])[0-9]{3,4}+(?![\w./-])")
_NEAR = 120
_NO_BANK = "0000"
_DOUBLED = str.maketrans("0123456789", "0246813579")


def is_about_payment(text: bytes) -> bool:
    return bool(_ABOUT_PAYMENT.search(text))


def card_data(text: bytes, lowered: bytes) -> Iterator[Finding]:
    """One long number in ten passes Luhn's check, so a card is sure only if something near says so."""
    last_sure, read_to = -_NEAR, 0
    for found in _numbers(text):
        start, end = found.span()
        near = max(0, start - _NEAR), end + _NEAR
        is_sure = bool(found[1] or start - last_sure < _NEAR or _ABOUT_CARDS.search(text, *near))
        yield Finding(start, end, found[0].translate(None, b" +-"), kind=Kind.CARD, is_sure=is_sure)
        if is_sure:
            last_sure = end
            if code := _AFTER_EXPIRY.match(text, end):
                yield from _code(code.start(1), code[1])
            for other in _SHORT_NUMBER.finditer(text, max(near[0], read_to), near[1]):
                read_to = other.start()
                yield from _code(other.start(), other[0], is_sure=False)
    for stem, pattern in _NAMED_CODES.items():
        for code in pattern.finditer(lowered) if stem in lowered else ():
            yield from _code(code.start(1), code[1])


def _numbers(text: bytes) -> list[re.Match[bytes]]:
    mask, starts = text.translate(_MASK), set[int]()
    for clue in _CLUES:
        at = -len(clue)
        while (at := mask.find(clue, at + len(clue))) >= 0:
            # The digits of an escape may come first.
            starts.update((at, at + 2) if text[at - 1 : at] == b"%" else (at,))
    numbers = filter(None, (_NUMBER.match(text, start) for start in sorted(starts)))
    return [found for found in numbers if _is_card(found[0].translate(None, b" +-").decode())]


def _code(start: int, digits: bytes, is_sure: bool = True) -> Iterator[Finding]:
    if digits != code_stand_in(digits):
        yield Finding(start, start + len(digits), digits, False, Kind.CARD_CODE, is_sure)


def code_stand_in(digits: bytes) -> bytes:
    return b"9" * len(digits)


def card_stand_in(digits: str) -> str:
    """Keeps what a receipt shows, the brand and the last four, and nothing by which to guess the rest."""
    tries = (f"{digits[:2]}{fix:0{len(digits) - 6}}{digits[-4:]}" for fix in range(10))
    return next(filter(_passes_luhn, tries))


def salted_card_stand_in(digits: str, salt: bytes) -> str:
    """What the first release's `--personal` wrote, which its cassettes still hold."""
    body = digits_under(digits[:2] + _NO_BANK, digits[:-1], salt)
    return next(filter(_passes_luhn, (f"{body}{last}" for last in range(10))))


def _is_card(digits: str) -> bool:
    return bool(_ISSUED.fullmatch(digits)) and digits[2:6] != _NO_BANK and _passes_luhn(digits)


def _passes_luhn(digits: str) -> bool:
    weighed = digits[::-2] + digits[-2::-2].translate(_DOUBLED)
    return (sum(weighed.encode()) - ord("0") * len(digits)) % 10 == 0
