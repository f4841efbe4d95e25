"""Passwords that only their place in a command, a statement or a file's line gives away."""

import re
from collections.abc import Iterator

from replay.cassette.redact.placeholders import holds_placeholder, is_placeholder
from replay.cassette.redact.spans import Finding
from replay.cassette.redact.values import is_expression

_ARGUMENTS = rb"[^\n|;]{0,300}? "
_WORD = rb"""['"]?([^\s'"\\`]{4,200}+)"""
_BEFORE, _AFTER = 200, 600
# Each is searched in lower case, and only near its clue.
_PLACES = {
    clue: re.compile(pattern)
    for clue, pattern in {
        b"curl ": rb"""curl%s(?:-u ?|--user[ =])['"]?[\w.@-]{0,100}+:%s""" % (_ARGUMENTS, _WORD),
        b"mysql": rb"mysql(?:dump|admin)?%s-p(?![0-9]++\s)%s" % (_ARGUMENTS, _WORD),
        b"sshpass": rb"sshpass -p ?%s" % _WORD,
        b" login ": rb"(?:docker|podman|helm registry|az) login%s-p %s" % (_ARGUMENTS, _WORD),
        b"redis-cli": rb"redis-cli%s-a %s" % (_ARGUMENTS, _WORD),
        b"identified ": rb"identified (?:with \w++ )?by '([^'\"\\\n]{4,200}+)'",
        b"password '": rb"(?:user|role) \S{1,100}+ (?:[a-z]++ ){0,6}password '([^'\"\\\n]{4,200}+)'",
        b":5432:": rb"(?m)^[\w.*-]++:5432:[\w*-]++:[\w.@-]++:(\S{4,200}+)$",
    }.items()
}


def login_secrets(text: bytes, lowered: bytes) -> Iterator[Finding]:
    for clue, pattern in _PLACES.items():
        for found in _near(clue, pattern, lowered):
            value = text[found.start(1) : found.end(1)]
            if not (is_placeholder(value) or holds_placeholder(value) or is_expression(value)):
                yield Finding(*found.span(1), value)


def _near(clue: bytes, pattern: re.Pattern[bytes], text: bytes) -> Iterator[re.Match[bytes]]:
    done = 0
    while (at := text.find(clue, done)) >= 0:
        # One that starts later could be cut short, and is left to the next stretch.
        done = at + _AFTER
        stretch = pattern.finditer(text, max(0, at - _BEFORE), done + _AFTER)
        yield from (found for found in stretch if found.start() < done + len(clue))
