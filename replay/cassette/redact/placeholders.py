"""What stands where a secret was."""

import re

PLACEHOLDER = re.compile(r"REDACTED-[0-9]+")
STAND_IN_DOMAIN = b"redacted.example"
_STEM = b"REDACTED-"
_IN_BYTES = re.compile(PLACEHOLDER.pattern.encode())

# What other recorders, templates and documentation put in a secret's place.
_FOREIGN = re.compile(
    rb"<[^<>]*+>|\{\{[^{}]*+\}\}|\$?\{\w++\}|\$[A-Z_]++|[xX*.]{3,}+"
    rb"|[\[_*]{0,3}(?:FILTERED|REDACTED|SCRUBBED|MASKED|DUMMY|PLACEHOLDER|YOUR)[A-Z_*-]*+\]?"
)


def is_placeholder(value: bytes) -> bool:
    """Whether the value stands for a secret already. A stream's delta may hold only the start of ours."""
    return bool(_IN_BYTES.fullmatch(value) or _FOREIGN.fullmatch(value)) or _STEM.startswith(value)


def holds_placeholder(value: bytes) -> bool:
    return _STEM in value or STAND_IN_DOMAIN in value


class Numbering:
    """Numbers secrets in the order in which they are replaced, which says nothing about their values."""

    def __init__(self) -> None:
        self._given: dict[bytes, bytes] = {}
        self._taken: set[bytes] = set()
        self._last = 0

    def reserve(self, text: bytes) -> None:
        """Keeps the placeholders in the text from being given to another secret."""
        if _STEM in text:
            self._taken.update(_IN_BYTES.findall(text))

    def placeholder(self, secret: bytes) -> bytes:
        while secret not in self._given:
            self._last += 1
            candidate = b"%s%d" % (_STEM, self._last)
            if candidate not in self._taken:
                self._given[secret] = candidate
        return self._given[secret]
