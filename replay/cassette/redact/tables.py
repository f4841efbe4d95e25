"""Columns under a secret's name, in CSV, Markdown and what a database's shell prints."""

import re
from collections.abc import Iterator

from replay.cassette.redact.names import Role, field_role
from replay.cassette.redact.spans import Finding, Kind
from replay.cassette.redact.values import is_identifier, is_random, looks_generated

_HEADINGS = [
    re.compile(stem + rb'"? {0,80}+[,;|\t\r\n]')
    for stem in (b"password", b"secret", b"token", rb"key(?<=api.key)")
]
_NAME = re.compile(rb'(?:[ "]*+[A-Za-z_][\w .-]{0,40}+"?)? *+\r?')
_RULE = re.compile(rb"[-+=:| ]++\r?")
_LONGEST_HEAD = 1000


def tabled_secrets(text: bytes, lowered: bytes) -> Iterator[Finding]:
    read_to = 0
    for at in sorted(found.start() for heading in _HEADINGS for found in heading.finditer(lowered)):
        if at >= read_to and (end := text.find(b"\n", at, at + _LONGEST_HEAD)) >= 0:
            start, read_to = text.rfind(b"\n", max(0, at - _LONGEST_HEAD), at) + 1, end
            if end - start > 2 * _LONGEST_HEAD:
                continue
            mark = max(b"|\t;,", key=text[start:end].count).to_bytes()
            names = text[start:end].split(mark)
            if len(names) > 1 and all(map(_NAME.fullmatch, names)):
                roles = [field_role(name.decode()) for name in names]
                for row_start, cells in _rows(text, end + 1, mark, len(names)):
                    read_to = row_start
                    yield from _in_row(row_start, cells, roles)


def _rows(text: bytes, start: int, mark: bytes, width: int) -> Iterator[tuple[int, list[bytes]]]:
    while start < len(text):
        end = found if (found := text.find(b"\n", start)) >= 0 else len(text)
        if not _RULE.fullmatch(text, start, end):
            if len(cells := text[start:end].split(mark)) != width:
                return
            yield start, cells
        start = end + 1


def _in_row(start: int, cells: list[bytes], roles: list[Role]) -> Iterator[Finding]:
    for cell, role in zip(cells, roles, strict=True):
        value = cell.strip(b' "`\r')
        at, start = start + cell.find(value), start + len(cell) + 1
        if role is Role.SECRET and looks_generated(value) and not is_identifier(value):
            yield Finding(at, at + len(value), value)
        elif role is Role.DOUBTFUL and is_random(value):
            yield Finding(at, at + len(value), value, kind=Kind.TOKEN)
