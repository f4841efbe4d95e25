"""YAML as plain data, built from the parser's events so that no tag is ever acted on.

Keys are always text. So are dates and words such as `no`, which YAML 1.1 would turn into other things.
"""

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import yaml

from replay.errors import ReplayError
from replay.traffic.jsonvalue import Json, Path
from replay.traffic.limits import MAX_NESTING, MAX_YAML_VALUES, MIB

type ObjectReaders = Mapping[str, Callable[[Json], str | bytes | None]]
"""By tag, what takes the text or bytes out of a tagged list or mapping. None if it holds no such thing."""

_CORE = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", f"{_CORE}str", f"{_CORE}timestamp", f"{_CORE}python/str", f"{_CORE}python/unicode"}
_BINARY_TAGS = {"!binary", f"{_CORE}binary", f"{_CORE}python/bytes"}
_PLAIN_TAGS = {f"{_CORE}{name}" for name in ("int", "float", "bool", "null")}
_COLLECTION_TAGS = {None, "!", f"{_CORE}map", f"{_CORE}seq", f"{_CORE}python/tuple"}
_WORDS = {"": None, "~": None} | {
    spell(word): value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spell in (str.lower, str.title, str.upper)
}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,300})")
_FLOAT = re.compile(r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][-+][0-9]+)?")
_UNREADABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_LOADER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DEPTH_CHANGES: dict[type, int] = {
    **dict.fromkeys((yaml.ScalarEvent, yaml.AliasEvent), 0),
    **dict.fromkeys((yaml.MappingStartEvent, yaml.SequenceStartEvent), 1),
    **dict.fromkeys((yaml.MappingEndEvent, yaml.SequenceEndEvent), -1),
}
_NO_BREAK_SPACE = re.compile("(?:^ *-?|:)\xa0")
_LINES_LOOKED_BACK = 3
_MOST_READ_SLOWLY = 50_000
# A mistake deeper than this is placed at the key that holds it.
_DEEPEST_NOTED = 16
_VALUE_WEIGHT = 16
_TOO_DEEP = f"values nest deeper than the limit of {MAX_NESTING}"


def parse_yaml(
    text: str,
    name: str,
    lines: dict[Path, int] | None = None,
    most_values: int = MAX_YAML_VALUES,
    objects: ObjectReaders | None = None,
) -> Json:
    """The one document in the text; None if there is none. Fills `lines` with the line of each key path."""
    if found := _UNREADABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise ReplayError(f"{name}, line {line}: YAML cannot hold the control character {found.group()!r}.")
    try:
        try:
            _refuse_flood(text, name, most_values)
            return _Builder(text, name, lines, _LOADER, most_values, objects or {}).document()
        except yaml.MarkedYAMLError as error:
            if "Unicode character escape" not in (error.problem or ""):
                raise
            # libyaml refuses the `\ud83d\ude00` that JSON writers use; the slower parser reads it.
            return _Builder(
                text, name, lines, yaml.BaseLoader, min(most_values, _MOST_READ_SLOWLY), objects or {}
            ).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, name) from error
    except (ValueError, OverflowError) as error:
        raise ReplayError(f"{name}: an escape names no Unicode character.") from error


def _refuse_flood(text: str, name: str, most_values: int) -> None:
    """Counting takes a fraction of the time that building does."""
    if 2 * sum(map(text.count, ",:-")) <= most_values:
        return
    values = depth = 0
    for event in iter(_LOADER(text).get_event, None):
        change = _DEPTH_CHANGES.get(type(event))
        if change is not None:
            values, depth = values + (change >= 0), depth + change
        if depth > MAX_NESTING:
            return
        if values > most_values:
            raise ReplayError(f"{name}, line {event.start_mark.line + 1}: {_too_many(most_values)}.")


def _too_many(most_values: int) -> str:
    return f"there are more values than the limit of {most_values:,}"


def _syntax_error(error: yaml.MarkedYAMLError, text: str, name: str) -> ReplayError:
    line = error.problem_mark.line if error.problem_mark else 0
    detail = error.problem or ""
    if "nesting depth" in detail:
        return ReplayError(f"{name}, line {line + 1}: {_TOO_DEEP}.")
    if error.context and error.context_mark and error.context_mark.line != line:
        detail += f", {error.context} that starts on line {error.context_mark.line + 1}"
    lines = text.split("\n", line + 1)[: line + 1]
    advice = "Indent with spaces, not tabs." if re.match(r" *\t", lines[-1]) else _advice(lines)
    return ReplayError(f"{name}, line {line + 1}: this is not valid YAML ({detail}). {advice}")


def _advice(lines: list[str]) -> str:
    """The parser may stop some lines after the cause."""
    for number, line in list(enumerate(lines, 1))[-_LINES_LOOKED_BACK:]:
        if _NO_BREAK_SPACE.search(line):
            return f"Line {number} has a no-break space. Type a plain space in its place."
        if line.lstrip().startswith(("//", "/*")):
            return f"Start the comment on line {number} with #."
    return "Check the indentation, quotes and brackets."


class _Builder:
    def __init__(
        self,
        text: str,
        name: str,
        lines: dict[Path, int] | None,
        loader: Any,
        most_values: int,
        objects: ObjectReaders,
    ) -> None:
        self._most_values = most_values
        self._objects = objects
        self._events: Iterator[Any] = yaml.parse(text, loader)
        self._name = name
        self._lines = lines
        self._anchors: dict[str, tuple[Json, int, int]] = {}
        self._values = 0
        self._deepest = 0
        # Weight is roughly the size that the data would have with every alias written out.
        self._weight = 0
        self._alias_allowance = 4 * MIB + 4 * len(text)

    def document(self) -> Json:
        value = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                found = self._value(event, ())
                if found is not None and value is not None:
                    raise self._error(event, "a second document starts here. Remove the `---` before it")
                value = value if found is None else found
        return value

    def _error(self, event: Any, problem: str) -> ReplayError:
        return ReplayError(f"{self._name}, line {event.start_mark.line + 1}: {problem}.")

    def _note(self, path: Path, event: Any) -> None:
        if self._lines is not None and len(path) <= _DEEPEST_NOTED:
            self._lines.setdefault(path, event.start_mark.line + 1)

    def _reach(self, depth: int, event: Any) -> None:
        if depth > MAX_NESTING:
            raise self._error(event, _TOO_DEEP)
        self._deepest = max(self._deepest, depth)

    def _value(self, event: Any, path: Path) -> Json:
        self._note(path, event)
        self._values += 1
        if self._values > self._most_values:
            raise self._error(event, _too_many(self._most_values))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, len(path))
        weight, deepest, self._deepest = self._weight, self._deepest, 0
        self._reach(len(path), event)
        self._weight += _VALUE_WEIGHT
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif event.tag not in _COLLECTION_TAGS and event.tag not in self._objects:
            raise self._refuse_tag(event)
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(path)
        else:
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(item, (*path, len(value))))
        if event.tag in self._objects and (value := self._objects[event.tag](value)) is None:
            raise self._refuse_tag(event)
        if event.anchor:
            self._anchors[event.anchor] = value, self._weight - weight, self._deepest - len(path)
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Json:
        if event.anchor not in self._anchors:
            raise self._error(
                event, f"the alias *{event.anchor} names no finished anchor. If it is text, put it in quotes"
            )
        value, weight, height = self._anchors[event.anchor]
        self._reach(depth + height, event)
        self._weight += weight
        self._alias_allowance -= weight
        if self._alias_allowance < 0:
            raise self._error(event, "aliases expand past the limit of 4 MiB plus four times the file's size")
        return value

    def _mapping(self, path: Path) -> dict[str, Json]:
        members: dict[str, Json] = {}
        merged: dict[str, Json] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._key(event, path)
            if key in members:
                raise self._error(event, f"the key {key[:80]!r} appears twice. Keep one of them")
            self._note((*path, key), event)
            value = self._value(next(self._events), (*path, key))
            if key != "<<" or not isinstance(event, yaml.ScalarEvent) or event.style:
                members[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self._error(event, "`<<` can only merge mappings")
                for name, member in source.items():
                    merged.setdefault(name, member)
        return merged | members if merged else members

    def _key(self, event: Any, path: Path) -> str:
        is_scalar = isinstance(event, yaml.ScalarEvent)
        # A tag is read or refused by its name, as that of any value.
        if not is_scalar and getattr(event, "tag", None) in _COLLECTION_TAGS:
            raise self._error(event, "a key must be plain text. If this is a value, put it in quotes")
        if is_scalar and not event.style and _NO_BREAK_SPACE.search(event.value):
            raise self._error(event, "there is a no-break space. Type a plain space in its place")
        key = self._value(event, path)
        if isinstance(key, bytes):
            return key.decode("utf-8", "replace")
        return key if isinstance(key, str) else str(event.value)

    def _scalar(self, event: Any) -> Json:
        text: str = event.value
        self._weight += len(text)
        if event.tag in _BINARY_TAGS:
            try:
                return base64.b64decode("".join(text.split()), validate=True)
            except ValueError as error:
                raise self._error(event, "the binary value is not valid base64") from error
        if event.tag in _PLAIN_TAGS or (event.tag is None and not event.style):
            if text in _WORDS:
                return _WORDS[text]
            if _INTEGER.fullmatch(text):
                return int(text)
            return float(text) if len(text) < 400 and _FLOAT.fullmatch(text) else text
        if event.tag is not None and event.tag not in _TEXT_TAGS:
            raise self._refuse_tag(event)
        if text.isascii():
            return text
        # Joins the halves of a character that was escaped as a surrogate pair.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")

    def _refuse_tag(self, event: Any) -> ReplayError:
        tag = event.tag.replace(_CORE, "!!")[:80]
        return self._error(event, f"the tag {tag} is not plain data. Remove it, or put the value in quotes")
