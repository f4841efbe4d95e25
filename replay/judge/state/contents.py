"""Two versions of a file as the units in which they differ: text by line, JSON by value, SQLite by row."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from replay.judge.state.databases import Table, is_database, table_delta, tables
from replay.traffic.footprint import Delta, Form
from replay.traffic.jsonvalue import dump, parse, path_text, walk
from replay.traffic.limits import MAX_COMPARED_TEXT_BYTES
from replay.traffic.state import Entry, Type

_ANY_INDEX = -1


class Content:
    """One version, read no further than is needed. Reading its tables may raise `Unreadable`."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.exists = entry.type is not Type.ABSENT
        self.is_database = entry.type is Type.FILE and is_database(entry.data)

    @cached_property
    def tables(self) -> dict[str, Table]:
        return tables(self.entry.data) if self.is_database else {}

    @cached_property
    def text(self) -> str | None:
        data = self.entry.data
        is_text = self.entry.type in (Type.FILE, Type.ABSENT) and len(data) <= MAX_COMPARED_TEXT_BYTES
        return data.decode("utf-8", "backslashreplace") if is_text and b"\0" not in data else None

    @cached_property
    def values(self) -> list[tuple[str, str]] | None:
        """Each value with its path: without the indexes, which shift as a list grows, and with them."""
        if not self.exists:
            return []
        text = (self.text or "").lstrip("\ufeff \t\r\n")
        document = parse(text) if text[:1] in ("{", "[") else None
        if document is None:
            return None
        found = []
        for path, value in walk(json.loads(json.dumps(document, sort_keys=True))):
            if not (isinstance(value, (dict, list)) and value):
                general = path_text(tuple(_ANY_INDEX if isinstance(step, int) else step for step in path))
                plain = int(value) if isinstance(value, float) and value.is_integer() else value
                name = general.replace(f"[{_ANY_INDEX}]", "[]").lstrip("$.")
                found += [(f"{name}: {dump(plain)}", path_text(path))] if path else []
        return found

    @property
    def whole(self) -> list[str]:
        if self.entry.type is Type.LINK:
            return [f"a link to {self.entry.data.decode('utf-8', 'backslashreplace')}"]
        if self.entry.type is Type.FILE:
            return [f"content with the digest {_digest(self.entry.data)}"]
        return ["a folder"] * self.exists


def deltas(before: Content, after: Content) -> dict[str, Delta]:
    """By table; the file itself has the empty name. Raises `Unreadable`."""
    found: dict[str, Delta | None] = {}
    sides = (before, after)
    if (before.entry.type, before.entry.data) == (after.entry.type, after.entry.data):
        found[""] = None
    elif any(side.is_database for side in sides) and all(
        side.is_database or not side.entry.data for side in sides
    ):
        for name in {**before.tables, **after.tables}:
            found[name] = table_delta(before.tables.get(name), after.tables.get(name))
    else:
        found[""] = _delta(before, after)
    found[""] = _with_mode(found.get(""), before.entry, after.entry)
    return {name: delta for name, delta in found.items() if delta}


def whole_delta(before: Content, after: Content) -> Delta:
    is_folder = {before.entry.type, after.entry.type} == {Type.FOLDER, Type.ABSENT}
    form = Form.FOLDER if is_folder else Form.WHOLE
    return Delta(form, before.exists, after.exists, tuple(after.whole), tuple(before.whole))


def _delta(before: Content, after: Content) -> Delta | None:
    if before.text is None or after.text is None:
        return whole_delta(before, after)
    if before.values is not None and after.values is not None:
        if before.values == after.values and before.exists == after.exists:
            return None
        old, new = ([unit for unit, _ in values] for values in (before.values, after.values))
        delta = _sequence_delta(Form.VALUES, old, new, [path for _, path in after.values])
    else:
        delta = _sequence_delta(Form.LINES, _lines(before.text), _lines(after.text), [])
    return replace(delta, existed=before.exists, exists=after.exists)


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + [rest] * bool(rest)


def _sequence_delta(form: Form, old: Sequence[str], new: Sequence[str], paths: Sequence[str]) -> Delta:
    """By counting, which takes linear time. The layout tells apart what has the same units."""
    waiting = Counter(old)
    added, layout = [], list(paths)
    for unit in new:
        if waiting[unit]:
            waiting[unit] -= 1
            layout.append(unit)
        else:
            added.append(unit)
            layout.append("\0")
    removed = tuple(waiting.elements())
    if not added and not removed:
        moved = [(was, now) for was, now in zip(old, new, strict=True) if was != now]
        added, removed = [f"moved: {now}" for _, now in moved], tuple(was for was, _ in moved)
    digest = _digest("\0".join(layout).encode("utf-8", "backslashreplace"))
    return Delta(form, added=tuple(added), removed=removed, layout=digest)


def _with_mode(delta: Delta | None, before: Entry, after: Entry) -> Delta | None:
    """Of a new file only whether it can be run counts, since the rest is the umask's doing."""
    if before.type is after.type and before.type is not Type.LINK and before.mode != after.mode:
        delta = delta or Delta(Form.WHOLE)
        added, removed = (*delta.added, f"mode {after.mode:o}"), (*delta.removed, f"mode {before.mode:o}")
        return replace(delta, added=added, removed=removed)
    if delta and after.type is Type.FILE and before.type is Type.ABSENT and after.mode & 0o100:
        return replace(delta, added=(*delta.added, "mode executable"))
    return delta


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
