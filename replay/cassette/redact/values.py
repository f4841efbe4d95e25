"""What a value's looks say about it."""

import re
import string

from replay.cassette.redact.placeholders import holds_placeholder, is_placeholder
from replay.cassette.redact.spans import Kind

SHORTEST_HUNTED = 8
LONGEST_HUNTED = 16_384

_WORDS = re.compile(rb"(?:(?:[A-Z]?[a-z]++|[A-Z]++)(?:[-_.,' ]++|\Z))++")
_NUMBER = re.compile(rb"[-+.0-9]++")
_DOCUMENT = re.compile(rb'[\[{]\s*+["\[{]')
_TOKEN = re.compile(rb"[\w+/=.~%:|!*$@#^-]++")
_DIGIT = re.compile(rb"[0-9]")
_CASE_CHANGE = re.compile(rb"[a-z][A-Z]")
_PIECE = re.compile(rb"[A-Z]?[a-z]++|[A-Z]+(?![a-z])|[0-9]++")
_SYLLABLES = re.compile(
    rb"(?i)(?=...)[^aeiouy]{0,3}+(?:[aeiouy]{1,3}+[^aeiouy]{0,3}+(?:[hlrs](?=[aeiouy]|\Z))?)++"
)
_SWITCH = re.compile(rb"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_HEX = re.compile(rb"[0-9a-f]{16,}+|[0-9A-F]{16,}+")
_UUID = re.compile(
    rb"(?i)[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{4}[47]...[89ab][0-9a-f]{15})"
)
_OBJECT_ID = re.compile(rb"(?:[a-z]{1,12}[_-]){1,2}[A-Za-z0-9]++")
_PATH = re.compile(rb"(?:~|\.\.?)?/[a-z.][\w.-]*+/|.*\.[a-z]{2,4}\Z")
_NAME_OR_PATH = re.compile(rb"[A-Za-z_][\w-]*+(?:\.[A-Za-z_]\w*+)*+")
_EXPRESSION = re.compile(
    rb"(?i:true|false|yes|no|on|off|none|null|nil|undefined)\Z|[-+]?[0-9.]{1,7}\Z|[!*&@-]{0,2}[\w.:?>-]*+[(\[<{`]"
    rb"|\$[{(]|\$\w++(?:/|\Z)|%[(s]|%\w++%\Z|[|>][-+]?\Z|![A-Za-z]++\Z|[&*][a-z_-]++\Z|.*[,;(\[{\\]\Z|="
)
_CONSTANT = re.compile(rb"[A-Z0-9]{1,12}+(?:_[A-Z0-9]{1,12}+){2,}+")
_CASES = (string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_JUDGED = 200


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


def is_random(value: bytes, shortest: int = 16) -> bool:
    """Stricter than `looks_generated`: no name such as `utf8Encoder2` or `gpt-4o-mini-2024` passes."""
    if (
        len(value) < shortest
        or not _TOKEN.fullmatch(value)
        or not is_distinctive(value)
        or _PATH.match(value)
    ):
        return False
    head = value[:_JUDGED]
    if is_uuid(value) or any(not run.isdigit() and len(set(run)) > 5 for run in _HEX.findall(head)):
        return True
    words = [piece for piece in _PIECE.findall(head) if not piece.isdigit()]
    spoken = sum(len(word) for word in words if _SYLLABLES.fullmatch(word))
    letters, switches = sum(map(len, words)), len(_SWITCH.findall(head))
    # By chance, some can nearly be spoken. Then the two cases are more evenly mixed than in a name.
    most_spoken = 0.85 if len(head) >= 20 and _is_evenly_mixed(head) else 0.6
    return (
        switches >= max(2, len(head) / 8) and spoken < most_spoken * letters and not _CONSTANT.fullmatch(head)
    )


def _is_evenly_mixed(value: bytes) -> bool:
    upper, lower = (len(value) - len(value.translate(None, case)) for case in _CASES)
    return value.isalnum() and 4 * min(upper, lower) >= len(value)


def is_uuid(value: bytes) -> bool:
    return bool(_UUID.fullmatch(value))


def is_opaque(value: bytes, shortest: int = 20) -> bool:
    """Random, and not in the form of an id. Where no name says anything, only such a value is suspect."""
    return is_random(value, shortest) and not is_uuid(value) and not _OBJECT_ID.fullmatch(value)


def is_expression(value: bytes) -> bool:
    """A switch, a count, a call, a reference or a template."""
    return bool(_EXPRESSION.match(value)) and not is_random(value)


def is_identifier(value: bytes) -> bool:
    """Such as `new_password2` or `self.apiKey`. A single word may as well be a password."""
    is_camel = value[:1].islower() and _CASE_CHANGE.search(value) and not _is_evenly_mixed(value)
    is_joined = b"_" in value or b"." in value or is_camel
    return bool(is_joined and _NAME_OR_PATH.fullmatch(value)) and not is_random(value, SHORTEST_HUNTED)


def kind_by_looks(value: bytes) -> Kind:
    """A placeholder may depend on a value only if nobody could guess it. An agent may make up a UUID."""
    return Kind.VALUE if is_random(value) and not is_uuid(value) else Kind.CREDENTIAL
