"""A SQLite database as a pin may hold it: one file, with no deleted rows, and its values as text."""

import json
import re
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import pairwise
from pathlib import Path

JOURNALS = ("-wal", "-journal")
# MessagePack and pickle put a length before a text, which would read as its first letter.
_LENGTH = re.compile(rb"[\xd9\xc4\x8c].", re.DOTALL)


def compacted(files: Mapping[str, bytes]) -> tuple[bytes, bytes] | None:
    """The new file, and its text. `files` are by suffix, the database's being empty. None if unreadable."""
    with tempfile.TemporaryDirectory(prefix="replay-") as folder:
        old, new = Path(folder, "old"), Path(folder, "new")
        for suffix, data in files.items():
            Path(f"{old}{suffix}").write_bytes(data)
        try:
            with closing(sqlite3.connect(old)) as db:
                db.execute("PRAGMA trusted_schema = OFF")
                (journal_mode,) = db.execute("PRAGMA journal_mode").fetchone()
                db.execute("VACUUM INTO ?", [str(new)])
            with closing(sqlite3.connect(new)) as db:
                db.execute("PRAGMA trusted_schema = OFF")
                if journal_mode == "wal":
                    db.execute("PRAGMA journal_mode = WAL")
                text = b"\n".join(_lines(db))
        except (sqlite3.Error, UnicodeError):
            return None
        return new.read_bytes(), text


def _lines(db: sqlite3.Connection) -> Iterator[bytes]:
    tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0").fetchall()
    db.text_factory = bytes
    for table in ("sqlite_master", *(name for (name,) in tables)):
        rows = db.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
        columns = [column[0] for column in rows.description]
        for row in rows:
            blobs = [_LENGTH.sub(b" ", value) if isinstance(value, bytes) else b"" for value in row]
            texts = [blob.decode("utf-8", "replace") for blob in blobs]
            # A value is named by its column or, in a table of settings, by the value before it.
            for name, text in (*zip(columns, texts, strict=True), *pairwise(texts)):
                if name and text and len(name) <= 100:
                    yield json.dumps({name: text}, ensure_ascii=False).encode()
            yield from (value for value in row if isinstance(value, bytes))
