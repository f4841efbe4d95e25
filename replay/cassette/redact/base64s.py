"""Text that travels in base64: a file from an API, a mail, a value of a secret store."""

import base64
import binascii
import codecs
import re
import string
from collections.abc import Iterator

from replay.cassette.redact.spans import Finding, Kind

SHORTEST_READ = 20

_ALPHABET = (string.ascii_letters + string.digits + "+/_-").encode()
_MASK = bytes(ord("b") if byte in _ALPHABET else ord(" ") for byte in range(256))
_STANDARD = bytes.maketrans(b"-_", b"+/")
_BREAK = rb"(?:\r?\n|\\++(?:r\\++)?n)"
_LINE = rb"(?:[\w+/-]++|\\++/|\\++u002[bB])++(?:=|\\++u003[dD]){0,2}+"
_ONE_LINE = re.compile(_LINE)
_LINES = re.compile(rb"(?:(?:[\w+/-]{76}|[\w+/-]{64}|[\w+/-]{60})%s(?=[\w+/-]))++%s" % (_BREAK, _LINE))
_NOT_DATA = re.compile(rb"%s|\\++(?:u003[dD])?|=" % _BREAK)
_ESCAPED_PLUS = re.compile(rb"\\++u002[bB]")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f]")
_HEAD = 32


def wrapped_texts(text: bytes, shortest: int = SHORTEST_READ) -> Iterator[Finding]:
    """Each run of base64 that decodes to text, with that text."""
    mask, clue, end = text.translate(_MASK) + b" ", b"b" * shortest, 0
    while (start := mask.find(clue, end)) >= 0:
        end = mask.find(b" ", start)
        if text[start - 1 : start] == b"\\":
            start += {b"u": 5, b"/": 0}.get(text[start : start + 1], 1)
        if not _starts_as_text(text[start : min(end, start + _HEAD)]):
            continue
        for run in filter(None, (pattern.match(text, start) for pattern in (_LINES, _ONE_LINE))):
            end = max(end, run.end())
            if plain := text_in(run[0]):
                end = run.end()
                yield Finding(*run.span(), plain, hunt=False, kind=Kind.WRAPPING)
                break


def text_in(written: bytes) -> bytes | None:
    try:
        data = _NOT_DATA.sub(b"", _ESCAPED_PLUS.sub(b"+", written)).translate(_STANDARD)
        plain = binascii.a2b_base64(data + b"=" * (-len(data) % 4), strict_mode=True)
        plain.decode()
    except ValueError:
        return None
    return None if _CONTROL.search(plain) else plain


def encoded_like(written: bytes, plain: bytes) -> bytes:
    """On one line, and otherwise in the manner of what was written."""
    new = base64.b64encode(plain, b"-_" if b"-" in written or b"_" in written else None)
    is_unpadded = len(written) % 4 and not written.translate(None, _ALPHABET)
    return new.rstrip(b"=") if is_unpadded else new


def _starts_as_text(head: bytes) -> bool:
    try:
        plain = binascii.a2b_base64(head[: len(head) // 4 * 4].translate(_STANDARD))
        codecs.utf_8_decode(plain, "strict", False)
    except ValueError:
        return False
    return not _CONTROL.search(plain)
