"""Parsers written in Python can take longer over an agent's settings than all the rest of its run.

A clean run notes what they made of each text. The fork server parses it again, without the agent's code,
and keeps the result only if it is the same.
"""

from __future__ import annotations

import contextlib
import functools
import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Call = tuple[str, Any, str]
    """The parser's package, the text, and the name of PyYAML's loader."""

PARSERS = {"yaml": "load", "json5": "loads"}
_SHORTEST, _MOST_IN_ALL = 1024, 4 * 1024 * 1024

seen: dict[Call, bytes] = {}


def watch(package: Any) -> None:
    def noting(call: Call, parse: Callable[[], Any]) -> Any:
        value = parse()
        if _SHORTEST <= len(call[1]) <= _MOST_IN_ALL - sum(len(each[1]) for each in seen):
            with contextlib.suppress(ValueError):  # It is not plain data.
                seen[call] = marshal.dumps(value)
        return value

    _wrap(package, noting)


def parse_ahead(told: dict[Call, bytes]) -> None:
    known = {}
    for (name, text, loader), value in told.items():
        with contextlib.suppress(Exception):  # As for a tag that only the agent knows.
            package = sys.modules[name]
            again = getattr(package, PARSERS[name])(text, *([getattr(package, loader)] if loader else []))
            if again == marshal.loads(value):
                known[name, text, loader] = value
    for name in {call[0] for call in known}:
        _wrap(sys.modules[name], lambda call, parse: marshal.loads(known[call]) if call in known else parse())


def _wrap(package: Any, around: Callable[[Call, Callable[[], Any]], Any]) -> None:
    name = package.__name__
    if (original := getattr(package, PARSERS[name], None)) is None:
        return

    @functools.wraps(original)
    def parse(*args: Any, **kwargs: Any) -> Any:
        loader = _loader_among(package, [*args[1:], *kwargs.values()])
        if not args or loader is None or not (text := _text_of(args[0])):
            return original(*args, **kwargs)
        value = around((name, text, loader), lambda: original(*args, **kwargs))
        if text is not args[0]:
            args[0].read()
        return value

    setattr(package, PARSERS[name], parse)


def _loader_among(package: Any, options: list[Any]) -> str | None:
    """Empty with no options. None unless the only one is a loader of the package's own."""
    if not options:
        return ""
    name = getattr(options[0], "__name__", "")
    return name if name and len(options) == 1 and getattr(package, name, None) is options[0] else None


def _text_of(source: Any) -> Any:
    """A file stays where it was, since an error names the place in it."""
    if type(source) in (str, bytes):
        return source
    with contextlib.suppress(Exception):
        start = source.tell()
        source.seek(start)
        try:
            return source.read()
        finally:
            source.seek(start)
    return None
