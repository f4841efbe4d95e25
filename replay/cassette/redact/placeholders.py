"""What stands where a secret was."""

import hashlib
import re

from replay.cassette.redact import base64s
from replay.cassette.redact.spans import Kind, to_bytes, to_text

PLACEHOLDER = re.compile(r"REDACTED-(?:value-|token-)?[0-9]+")
VALUE_STEM, TOKEN_STEM = "REDACTED-value-", "REDACTED-token-"
JWT_STAND_IN = re.compile(rf"eyJ[\w-]{{1,8000}}+\.(eyJ[\w-]{{1,16000}}+)\.({PLACEHOLDER.pattern})_*+")
STAND_IN_DOMAIN = b"redacted.example"
STEM = b"REDACTED-"
IN_BYTES = re.compile(PLACEHOLDER.pattern.encode())
_JWT_IN_BYTES = re.compile(JWT_STAND_IN.pattern.encode())
# The stem in base64, at each of the three offsets that it can have.
_ENCODED_STEMS = ("UkVEQUNURUQt", "JFREFDVEVEL", "SRURBQ1RFRC")
_ENCODED_STEM = _ENCODED_STEMS[0].encode()
_MOST_DIGITS = 6

# What other recorders, templates and documentation put in a secret's place.
_FOREIGN = re.compile(
    rb"<[^<>]*+>|\{\{[^{}]*+\}\}|\$?\{\w++\}|\$[A-Z_]++|[xX*.]{3,}+"
    rb"|[\[_*]{0,3}(?:FILTERED|REDACTED|SCRUBBED|MASKED|DUMMY|PLACEHOLDER|YOUR)[A-Z_*-]*+\]?"
)


def is_placeholder(value: bytes) -> bool:
    """Whether the value stands for a secret already. A stream's delta may hold only the start of ours."""
    if IN_BYTES.fullmatch(value) or _FOREIGN.fullmatch(value) or STEM.startswith(value):
        return True
    if value.startswith(_ENCODED_STEM):
        return bool(IN_BYTES.fullmatch(base64s.text_in(value[:40]) or b""))
    return bool(_JWT_IN_BYTES.fullmatch(value))


def may_be_wrapped(text: str) -> bool:
    """False if `unwrapped` would leave every part of the text as it is."""
    return ".REDACTED-" in text or any(map(text.__contains__, _ENCODED_STEMS))


def unwrapped(text: str) -> str:
    """For comparing: each placeholder without the JWT or the base64 around it."""
    if ".REDACTED-" in text:
        text = JWT_STAND_IN.sub(r"\2", text)
    if len(text) < 16 or not any(map(text.__contains__, _ENCODED_STEMS)):
        return text
    data, done = to_bytes(text), 0
    parts: list[bytes] = []
    for run in base64s.wrapped_texts(data, shortest=12):
        if STEM in run.secret:
            parts += data[done : run.start], run.secret
            done = run.end
    return to_text(b"".join([*parts, data[done:]]))


def holds_placeholder(value: bytes) -> bool:
    return STEM in value or STAND_IN_DOMAIN in value


class Numbering:
    """Numbers secrets in the order in which they are replaced, which says nothing about their values."""

    def __init__(self) -> None:
        self._given: dict[bytes, bytes] = {}
        self._taken: set[bytes] = set()
        self._last = 0

    def reserve(self, text: bytes) -> None:
        """Keeps the placeholders in the text from being given to another secret."""
        if STEM in text:
            self._taken.update(IN_BYTES.findall(text))

    def placeholder(self, secret: bytes, kind: Kind) -> bytes:
        if secret not in self._given and kind in (Kind.VALUE, Kind.TOKEN):
            # So few digits tell two values apart, and leave a guess with countless others that fit.
            digest = str(int.from_bytes(hashlib.sha256(secret).digest()))
            stem = VALUE_STEM if kind is Kind.VALUE else TOKEN_STEM
            self._given[secret] = (stem + digest[-max(1, min(_MOST_DIGITS, len(secret) // 3)) :]).encode()
        while secret not in self._given:
            self._last += 1
            candidate = b"%s%d" % (STEM, self._last)
            if candidate not in self._taken:
                self._given[secret] = candidate
        return self._given[secret]
