"""What a service's `state` command printed, as rows. A line is a row, and a dump of SQL also names tables."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from replay.judge.state.databases import beyond
from replay.traffic.footprint import Delta, Form

_COPY = re.compile(r"COPY (\S+) \((.*)\) FROM stdin;")
_INSERT = re.compile(r"INSERT INTO (\S+) (?:\(([^()]*)\) )?VALUES ?\((.*)\);")
_DUMP = re.compile(r"^-- (?:PostgreSQL database|MySQL|MariaDB) (?:cluster )?dump", re.MULTILINE)
_POSTGRES_DUMP = re.compile(r"^-- PostgreSQL database", re.MULTILINE)
_HEAD = 1000
# What a dump says besides its rows. Counters are there too, and they move with a write that is rolled back.
_DUMPS_OWN = re.compile(r"--|\\|/\*|SET |SELECT pg_catalog\.|(?:UN)?LOCK TABLES")
_COUNTER = re.compile(r"^SELECT pg_catalog\.setval\('(.+)', (-?\d{1,19}), (true|false)\);", re.MULTILINE)
_BYTES = re.compile(r"\\\\x((?:[0-9a-f]{2})++)")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "v": "\v", "\\": "\\"}
_RULER = re.compile(r"[-+]+")
_ROW_COUNT = re.compile(r"\(\d+ rows?\)")
_FIRST_FIELD = re.compile(r"(\d{1,18})([|\t,])")
_SQL_VALUE = re.compile(r"(?:'[^']*+'|[^,'])++")
_LONGEST_GAP = 5
"""A write that is rolled back uses up an id."""
_SERIAL = "#"


class _Row(NamedTuple):
    columns: tuple[str, ...]
    """Empty where they have no names. The values are then the line's first field, and the rest of it."""
    values: tuple[str, ...]

    @property
    def number(self) -> int | None:
        """Its id, if it may have one that the database counted up."""
        if len(self.values) < 2 or (self.columns and "id" not in self.columns):
            return None
        value = self.values[self.columns.index("id") if self.columns else 0]
        return int(value) if _is_number(value) else None

    @property
    def shape(self) -> tuple[str, int]:
        """One command may print several tables."""
        return ("", 0) if self.columns else (self.values[-1][:1], self.values[-1].count(self.values[-1][:1]))


def row_deltas(before: str, after: str, given: Collection[str] = ()) -> dict[str, Delta]:
    """By table, where the output names any. The order of rows does not count.

    `given` are values that the model chose, which are never taken for an id that was counted up.
    """
    old, new = _tables(before), _tables(after)
    if _POSTGRES_DUMP.search(after[:_HEAD]):
        drawn = _drawn(before, after)
        serials = {table: _from_counters(table, rows, drawn) for table, rows in new.items()}
    else:
        serials = {table: _counted_up(old.get(table, ()), rows, given) for table, rows in new.items()}
    ids = {table: {row.values[at] for row, at in rows.items()} for table, rows in serials.items()}
    found = {}
    for table in {**old, **new}:
        was, now = old.get(table, []), new.get(table, [])
        added = [_text(table, row, serials[table].get(row), ids) for row in beyond(now, was)]
        removed = [_text(table, row, None, {}) for row in beyond(was, now)]
        if added or removed:
            found[table] = Delta(Form.ROWS, added=tuple(added), removed=tuple(removed))
    return found


def _tables(output: str) -> dict[str, list[_Row]]:
    tables: dict[str, list[_Row]] = {}
    lines = [line.removesuffix("\r") for line in output.split("\n")]
    for table, row in _dumped(lines) if _DUMP.search(output[:_HEAD]) else _printed(lines):
        tables.setdefault(table, []).append(row)
    return tables


def _dumped(lines: Iterable[str]) -> Iterator[tuple[str, _Row]]:
    table, columns = "", tuple[str, ...]()
    for line in lines:
        if table:
            if line == "\\.":
                table = ""
            else:
                yield table, _named(columns, list(map(_copied, line.split("\t"))))
        elif copy := _COPY.fullmatch(line):
            table, columns = _name(copy[1]), tuple(map(_name, copy[2].split(", ")))
        elif insert := _INSERT.fullmatch(line):
            names = tuple(map(_name, (insert[2] or "").split(",")))
            values = [value.strip() for value in _SQL_VALUE.findall(insert[3])]
            yield _name(insert[1]), _named(names, values) if insert[2] else _plain(insert[3])
        elif line.strip() and not _DUMPS_OWN.match(line):
            yield "", _plain(line)


def _copied(field: str) -> str:
    """As the text that it holds. In hexadecimal, neither a transcript nor a secret would be known for one."""
    if "\\" not in field:
        return field
    if stored := _BYTES.fullmatch(field):
        return bytes.fromhex(stored[1]).decode("utf-8", "backslashreplace")
    return _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[0]), field)


def _printed(lines: Sequence[str]) -> Iterator[tuple[str, _Row]]:
    """In an aligned table, one long value would move every other row's columns."""
    is_aligned = False
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if _RULER.fullmatch(following) and line.startswith(" ") and not is_aligned:
            is_aligned = True
        elif is_aligned and (not line or _ROW_COUNT.fullmatch(line)):
            is_aligned = False
        elif is_aligned and not _RULER.fullmatch(line):
            yield "", _plain("|".join(cell.strip() for cell in line.split("|")))
        elif line and not is_aligned:
            yield "", _plain(line)


def _name(sql: str) -> str:
    return sql.strip().removeprefix("public.").replace('"', "").replace("`", "")


def _named(columns: tuple[str, ...], values: Sequence[str]) -> _Row:
    return _Row(columns, tuple(values)) if len(columns) == len(values) else _plain(", ".join(values))


def _plain(line: str) -> _Row:
    first = _FIRST_FIELD.match(line)
    return _Row((), (first[1], line[first.end(1) :]) if first else (line,))


def _drawn(before: str, after: str) -> dict[str, range]:
    """By sequence, the numbers that it gave out between two dumps."""
    old, new = (
        {_name(name): int(number) + (is_used == "true") for name, number, is_used in _COUNTER.findall(dump)}
        for dump in (before, after)
    )
    return {name: range(old.get(name, 1), following) for name, following in new.items()}


def _from_counters(table: str, rows: Iterable[_Row], drawn: dict[str, range]) -> dict[_Row, int]:
    """The rows with a number from their table's sequence, and in which column they have it."""
    return {
        row: at
        for row in rows
        for at, (column, value) in enumerate(zip(row.columns, row.values, strict=False))
        if (numbers := drawn.get(f"{table}_{column}_seq")) and _is_number(value) and int(value) in numbers
    }


def _is_number(value: str) -> bool:
    return value.isascii() and value.isdigit() and len(value) < 19


def _counted_up(old: Iterable[_Row], new: Iterable[_Row], given: Collection[str]) -> dict[_Row, int]:
    """The same with no sequence to ask: the new rows whose ids go on from the highest before."""
    groups: dict[tuple[str, int], tuple[list[int], list[tuple[int, _Row]]]] = {}
    for rows, is_new in ((old, False), (new, True)):
        for row in rows:
            if (number := row.number) is not None:
                was, now = groups.setdefault(row.shape, ([], []))
                now.append((number, row)) if is_new else was.append(number)
    found = {}
    for was, now in groups.values():
        last = max(was, default=0)
        is_unnamed = bool(now) and not now[0][1].columns
        may_be_given = any(str(last + step) in given for step in range(1, _LONGEST_GAP + 1))
        if is_unnamed and (may_be_given or max(Counter(was).values(), default=1) > 1):
            continue
        for number, row in sorted(now):
            if last < number <= last + _LONGEST_GAP:
                found[row] = row.columns.index("id") if row.columns else 0
                last = number
    return found


def _text(table: str, row: _Row, serial: int | None, ids: dict[str, set[str]]) -> str:
    """Without an id that was counted up, since one row more would change all that follow."""
    lead = f"{table}: " * bool(table)
    if not row.columns:
        return lead + "".join((_SERIAL, *row.values[1:]) if serial == 0 else row.values)
    fields = {
        column: _SERIAL if at == serial or _refers_to_new(column, value, ids) else value
        for at, (column, value) in enumerate(zip(row.columns, row.values, strict=True))
    }
    return lead + ", ".join(f"{column}={_quoted(value)}" for column, value in fields.items())


def _quoted(value: str) -> str:
    is_plain = ", " not in value and not value.startswith('"') and value.isprintable()
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _refers_to_new(column: str, value: str, ids: dict[str, set[str]]) -> bool:
    """As `order_id` does to the only new row of `orders`."""
    stem = column.removesuffix("_id")
    tables = (stem, f"{stem}s", f"{stem}es", f"{stem[:-1]}ies") if stem != column else ()
    return any(ids.get(table) == {value} for table in tables)
