"""A look inside JSON strings, so that a rule meets a file's lines and quotes as they really are."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator

from replay.cassette.redact.spans import Finding, to_bytes
from replay.traffic import jsonvalue

type Rules = Callable[[bytes], Iterable[Finding]]

_DEEPEST = 4
_SHORTEST = 12
_NEXT_WITH_ESCAPES = re.compile(rb'(?:[^"]*+"[^"\\\n]*+["\n])*+[^"]*+"((?:[^"\\\n]++|\\.)*+)')
_ESCAPE = re.compile(rb"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|u....|.)")


def at_any_depth(text: bytes, rules: Rules, depth: int = 0) -> Iterator[Finding]:
    yield from rules(text)
    position = 0 if depth < _DEEPEST and b"\\" in text else len(text)
    while position < len(text) and (literal := _NEXT_WITH_ESCAPES.match(text, position)):
        position, written = literal.end() + 1, literal[1]
        plain = unescaped(written) if len(written) >= _SHORTEST else written
        if plain != written and (findings := list(at_any_depth(plain, rules, depth + 1))):
            place = _places(written, literal.start(1))
            yield from (found._replace(start=place(found.start), end=place(found.end)) for found in findings)


def unescaped(written: bytes) -> bytes:
    """As it is, if it is not what a JSON string holds."""
    plain = jsonvalue.parse(b'"%s"' % written) if b"\\" in written else None
    return to_bytes(plain) if isinstance(plain, str) else written


def _places(written: bytes, start: int) -> Callable[[int], int]:
    """From an offset in the plain text to where it is written."""
    ends, shifts = [0], [0]
    for escape in _ESCAPE.finditer(written):
        shifts.append(shifts[-1] + (1 if len(escape[0]) == 2 else len(escape[0]) - len(unescaped(escape[0]))))
        ends.append(escape.end() - shifts[-1])
    return lambda offset: start + offset + shifts[bisect_right(ends, offset) - 1]
