"""The rows of a SQLite database, read from its bytes so that no file is locked or touched."""

import json
import sqlite3
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

from replay.traffic.footprint import Delta, Form
from replay.traffic.jsonvalue import parse

COMPANIONS = ("-wal", "-shm", "-journal")
_SIGNATURE = b"SQLite format 3\0"
_LOG_HEADER, _FRAME_HEADER = 32, 24
_WITHOUT_LOG = b"\1\1"

type _Row = tuple[Any, ...]


class Unreadable(Exception):
    """The bytes are no whole database."""


class Table(NamedTuple):
    schema: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    key: int | None = None
    """The column that SQLite fills with the next number."""
    rows: tuple[_Row, ...] = ()


def is_database(data: bytes) -> bool:
    return data.startswith(_SIGNATURE)


def with_log(database: bytes, log: bytes) -> bytes:
    """With every transaction that its write-ahead log has committed."""
    size = int.from_bytes(log[8:12])
    if len(log) < _LOG_HEADER or not is_database(database) or not 512 <= size <= 65536:
        return database
    pages: dict[int, int] = {}
    pending: dict[int, int] = {}
    count = 0
    for at in range(_LOG_HEADER, len(log) - _FRAME_HEADER - size + 1, _FRAME_HEADER + size):
        # A log is used again from its start, and frames from before then have other salts.
        if log[at + 8 : at + 16] != log[16:24]:
            break
        number, count_if_committed = struct.unpack_from(">II", log, at)
        pending[number] = at + _FRAME_HEADER
        if count_if_committed:
            pages |= pending
            pending, count = {}, count_if_committed
    if not count or count * size > len(database) + len(log):
        return database
    merged = bytearray(database[: count * size].ljust(count * size, b"\0"))
    for number, at in pages.items():
        if 1 <= number <= count:
            merged[(number - 1) * size : number * size] = log[at : at + size]
    return bytes(merged)


def tables(data: bytes) -> dict[str, Table]:
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.text_factory = lambda text: text.decode("utf-8", "replace")
            database.deserialize(data[:18] + _WITHOUT_LOG + data[20:])
            return dict(_tables(database))
    except (sqlite3.Error, MemoryError, OverflowError) as error:
        raise Unreadable(str(error)) from error


def _tables(database: sqlite3.Connection) -> Iterator[tuple[str, Table]]:
    schemas: dict[str, list[str]] = {}
    stored = set()
    listing = "select tbl_name, sql, type = 'table' and rootpage from sqlite_master where sql not null"
    for name, sql, has_rows in database.execute(listing).fetchall():
        if not str(name).startswith("sqlite_"):
            schemas.setdefault(str(name), []).append(" ".join(str(sql).split()))
            stored.update([name] if has_rows else [])
    for name, schema in schemas.items():
        if name not in stored:  # A view or a virtual table, whose rows are in other tables.
            yield name, Table(tuple(schema))
            continue
        columns = database.execute("select name, type, pk from pragma_table_info(?)", (name,)).fetchall()
        keys = [(at, kind.upper()) for at, (_, kind, is_key) in enumerate(columns) if is_key]
        key = keys[0][0] if len(keys) == 1 and keys[0][1] == "INTEGER" else None
        names = tuple(column[0] for column in columns)
        rows = database.execute(f"select {', '.join(map(_quoted, names))} from {_quoted(name)}")
        yield name, Table(tuple(schema), names, key, tuple(rows))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def table_delta(before: Table | None, after: Table | None) -> Delta | None:
    if before == after:
        return None
    old, new = before or Table(), after or Table()
    counted = _counted_up(old, new)
    added = [_row_text(new, row, counted) for row in beyond(new.rows, old.rows)]
    removed = [_row_text(old, row, range(0)) for row in beyond(old.rows, new.rows)]
    schema_added, schema_removed = beyond(new.schema, old.schema), beyond(old.schema, new.schema)
    delta = Delta(Form.ROWS, bool(before), bool(after), (*schema_added, *added), (*schema_removed, *removed))
    return delta if delta.added or delta.removed else None


def _counted_up(old: Table, new: Table) -> range:
    """The ids that SQLite gave out. They are left out, or one row more would change all that follow."""
    if new.key is None or old.key not in (None, new.key):
        return range(0)
    ids = [] if old.key is None else [row[old.key] for row in old.rows]
    first = 1 + max((each for each in ids if isinstance(each, int)), default=0)
    taken, end = {row[new.key] for row in new.rows}, first
    while end in taken:
        end += 1
    return range(first, end)


def _row_text(table: Table, row: _Row, counted: range) -> str:
    hidden = table.key if table.key is not None and len(row) > 1 and row[table.key] in counted else None
    fields = enumerate(zip(table.columns, row, strict=True))
    values = {name: _plain(value) for at, (name, value) in fields if at != hidden}
    return json.dumps(values, ensure_ascii=False)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, str) and value.startswith(("{", "[")) and (document := parse(value)):
        # A column of JSON counts by its value. The order of its keys may be that of a set.
        return json.loads(json.dumps(document, sort_keys=True))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def beyond[T](items: Iterable[T], others: Iterable[T]) -> list[T]:
    return list((Counter(items) - Counter(others)).elements())
