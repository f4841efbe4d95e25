"""Settings as files, commands and code hold them. The less a name says, the more its value has to."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from replay.cassette.redact.addresses import secrets_of_url
from replay.cassette.redact.names import Role, field_role, is_descriptive, setting_role
from replay.cassette.redact.placeholders import holds_placeholder, is_placeholder
from replay.cassette.redact.spans import Finding, Kind
from replay.cassette.redact.values import (
    is_distinctive,
    is_expression,
    is_identifier,
    is_opaque,
    is_random,
    is_uuid,
    kind_by_looks,
    looks_generated,
)

# Alone and in quotes, `key` is that of a map or a file.
_STEMS = (
    *(rb"""key(?!(?<=["']key)s?["'])""", rb"auth(?!ors?\b)"),
    *(b"token", b"secret", b"pass", b"pw", b"cred", b"_pat", b"salt"),
)
_NAME_CHARACTERS = (string.ascii_letters + string.digits + "_-.").encode()
_SEPARATOR = re.compile(
    rb"""(?P<pair>["']?(?:,\s{0,80}+["']value["']: ?|\r?\n {0,80}+value: | value=))"""
    rb"""|["']?\]?[ \t]{0,40}+(?:=>|:=|=|:)[ \t]{0,40}+|(?P<tag>>)|["'], ?(?=["'])"""
    rb"""|(?P<gap>[ \t]{1,60}+(?P<said>(?:for (?:[\w.-]{1,30}+ ?){1,3}?)?(?:is:?|:) )?+)"""
    rb"""(?=\S{6})(?=[^\s0-9!@#$%^&*]{0,11}+\S)"""
)
# One pattern for each, since a search for a fixed start is many times quicker.
_NAMES = [re.compile(rb"%s[\w.-]{0,60}+(?=%s)" % (stem, _SEPARATOR.pattern)) for stem in _STEMS]
_VALUE = re.compile(rb""""([^"\\\n]{1,1024}+)"|'([^'"\\\n]{1,1024}+)'|([^\s"'\\`]{1,1024}+)""")
_WHOLE_WORD = re.compile(rb"\S{1,1024}+")
_END_IN_A_LIST = re.compile(rb"[;&,<)}\]]")
_NEXT_SETTING = re.compile(rb"[;&][A-Za-z][\w ]{1,40}+=")
# What `cat -n`, `grep`, a diff, a shell or a Dockerfile puts before a setting.
_LINE_START = re.compile(rb"\n(?:[\w./-]++:)?[ \t0-9:|>+#-]{0,40}+(?:\xe2\x86\x92)?(?:export |ENV |set )?\Z")
_STRING_START = re.compile(rb"""(?:["']|\\n)(?:export )?\Z""")
_UPPER_MASK = bytes.maketrans(string.ascii_uppercase.encode() + b"0123456789", b"A" * 36)
_UPPER_NAME = re.compile(rb"(?<![\w+/%?&.-])[A-Z][A-Z0-9_]{2,}+\Z")
_CHOSEN = re.compile(rb"(?=.*[A-Za-z])(?=.*[0-9!@#$%^&*])\S{6,}+")
_UNBROKEN = re.compile(rb"[A-Za-z0-9][A-Za-z0-9+]{19,}+={0,2}")
_KINDS = {Role.SECRET: Kind.CREDENTIAL, Role.DOUBTFUL: Kind.TOKEN}
_PATH_OR_OPTION = (b"/", b"./", b"../", b"~/", b"-")
_REACH = 100
_SHORTEST_WORD, _REACH_OF_A_NAME = 10, 4096


class _Setting(NamedTuple):
    before: bytes
    name: str
    separator: re.Match[bytes]
    start: int
    value: bytes
    is_quoted: bool
    owns_line: bool


def set_secrets(text: bytes, lowered: bytes) -> Iterator[Finding]:
    read_to = 0
    for name_end in sorted({name.end() for pattern in _NAMES for name in pattern.finditer(lowered)}):
        if name_end > read_to and (setting := _setting(text, name_end)) and _is_secret(setting, text):
            read_to = setting.start + len(setting.value)
            kind = _KINDS.get(field_role(setting.name)) or kind_by_looks(setting.value)
            yield Finding(setting.start, read_to, setting.value, kind=kind)
    yield from _unnamed(text)


def _setting(text: bytes, name_end: int) -> _Setting | None:
    window = text[max(0, name_end - _REACH) : name_end]
    before = window.rstrip(_NAME_CHARACTERS)
    name = window[len(before) :].decode()
    if before.endswith(b"\\"):
        before, name = before + name[:1].encode(), name[1:]
    if setting_role(name) is Role.PLAIN or before.endswith((b"?", b"&")):
        return None
    separator = _SEPARATOR.match(text, name_end)
    if not separator or not (written := _VALUE.match(text, separator.end())):
        return None
    before, (start, value) = b"\n" * (name_end <= _REACH) + before, _inside_quotes(written)
    owns_line = bool(_LINE_START.search(before))
    if not written[3]:
        return _Setting(before, name, separator, start, value, True, owns_line)
    if owns_line and (word := _WHOLE_WORD.match(text, start)):
        value = word[0].rstrip(b",;") if is_random(word[0].rstrip(b",;")) else word[0]
    elif not (separator[0] == b"=" and _STRING_START.search(before)):
        value = _END_IN_A_LIST.split(value)[0].rstrip(b".")
    return _Setting(before, name, separator, start, _NEXT_SETTING.split(value)[0], False, owns_line)


def _inside_quotes(written: re.Match[bytes]) -> tuple[int, bytes]:
    group = written.lastindex or 0
    return written.start(group), written[group]


def _is_secret(setting: _Setting, text: bytes) -> bool:
    before, name, separator, _, value, is_quoted, owns_line = setting
    is_password, is_option = setting_role(name) is Role.SECRET, name.startswith("-")
    if is_placeholder(value) or holds_placeholder(value) or (separator["tag"] and not before.endswith(b"<")):
        return False
    if is_random(value, 12) or (name.isupper() and _UNBROKEN.fullmatch(value) and looks_generated(value)):
        if separator["gap"] and not (is_password or is_option or owns_line or separator["said"]):
            return False
        if is_password or name.isupper():
            return True
        # After a vague name in JSON or a sentence, a UUID is more often an id.
        is_set = (
            is_option or separator["pair"] or b"=" in separator[0] or (owns_line and separator[0] == b": ")
        )
        return len(value) >= 16 and (not is_uuid(value) or bool(is_set and name.lower() != "key"))
    if not is_password or is_expression(value) or is_identifier(value) or value.startswith(_PATH_OR_OPTION):
        return False
    if separator["gap"]:
        if b"login " in before and not separator["said"]:
            return _is_chosen(value) or _is_lone_word(setting, text)
        return bool(is_option or separator["said"]) and _is_chosen(value)
    is_variable = separator[0] == b"=" and (owns_line or _STRING_START.search(before))
    if (name.isupper() and (is_variable or separator["pair"])) or (
        before.endswith(b";") and separator[0] == b"="
    ):
        return True
    if (is_quoted or owns_line) and _is_lone_word(setting, text):
        return True
    return looks_generated(value) if is_quoted else owns_line and _is_chosen(value)


def _is_lone_word(setting: _Setting, text: bytes) -> bool:
    """A long word after `password`, which is no name in code: that would come again, or say what it holds."""
    value, start = setting.value, setting.start
    if (
        len(value) < _SHORTEST_WORD
        or not (value.isalpha() and value.islower())
        or "pass" not in setting.name.lower()
    ):
        return False
    near = text[max(0, start - _REACH_OF_A_NAME) : start + _REACH_OF_A_NAME]
    ends_line = setting.is_quoted or text[start + len(value) : start + len(value) + 1] in b"\r\n"
    return ends_line and b"pass" not in value and near.lower().count(value) == 1


def _is_chosen(value: bytes) -> bool:
    """As people choose passwords. One that is replaced in code must be so wherever it stands."""
    return bool(_CHOSEN.fullmatch(value)) and (is_distinctive(value) or len(value) < 8)


def _unnamed(text: bytes) -> Iterator[Finding]:
    """In `NAME=value`, a value that nobody could guess is a secret, unless the name says what else it is."""
    mask, at = text.translate(_UPPER_MASK) if b"=" in text else b"", 0
    while (at := mask.find(b"AA=", at) + 3) > 2:
        window = text[max(0, at - _REACH) : at - 1].replace(b"\\n", b"\n")
        if (name := _UPPER_NAME.search(window)) and (written := _VALUE.match(text, at)):
            start, value = _inside_quotes(written)
            yield from (found.moved(start) for found in secrets_by_looks(name[0].decode(), value))


def secrets_by_looks(name: str, value: bytes) -> Iterator[Finding]:
    if b"://" in value:
        yield from secrets_of_url(name, value)
    elif is_opaque(value) and not is_descriptive(name):
        yield Finding(0, len(value), value, kind=kind_by_looks(value))
