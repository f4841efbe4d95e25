"""What a value's looks say about it."""

import re

from replay.cassette.redact.placeholders import holds_placeholder, is_placeholder

SHORTEST_HUNTED = 8
LONGEST_HUNTED = 16_384

_WORDS = re.compile(rb"(?:(?:[A-Z]?[a-z]++|[A-Z]++)(?:[-_.,' ]++|\Z))++")
_NUMBER = re.compile(rb"[-+.0-9]++")
_DOCUMENT = re.compile(rb'[\[{]\s*+["\[{]')
_TOKEN = re.compile(rb"[\w+/=.~%:|!*$@#^-]++")
_DIGIT = re.compile(rb"[0-9]")
_CASE_CHANGE = re.compile(rb"[a-z][A-Z]")


def is_distinctive(value: bytes) -> bool:
    """Whether the value can be nothing but the secret, wherever it turns up."""
    if not SHORTEST_HUNTED <= len(value) <= LONGEST_HUNTED or len(set(value)) < 5:
        return False
    # Replacing a number or a document would break the JSON that holds it.
    if _NUMBER.fullmatch(value) or _DOCUMENT.match(value):
        return False
    if is_placeholder(value) or holds_placeholder(value):
        return False
    return not _WORDS.fullmatch(value) or len(value) >= (28 if b" " in value else 16)


def is_word(value: bytes) -> bool:
    return value.isalpha() and bool(_WORDS.fullmatch(value)) and not is_distinctive(value)


def looks_generated(value: bytes, shortest: int = SHORTEST_HUNTED) -> bool:
    """Whether a machine seems to have made the value, so that it is no word, sentence or identifier."""
    if len(value) < shortest or not _TOKEN.fullmatch(value) or not is_distinctive(value):
        return False
    return bool(_DIGIT.search(value)) or 6 * len(_CASE_CHANGE.findall(value)) > max(len(value), 18)
