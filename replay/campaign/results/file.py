"""Opening the results database, and saying what is wrong with it."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlite_utils import Database

from replay.campaign.results.schema import APPLICATION_ID, TABLES, UPGRADES, VERSION
from replay.errors import ReplayError
from replay.store.files import DEFAULT_DATABASE, AnyPath, explained

LOCK_PATIENCE = 5.0
_KEPT = "The results so far are kept; go on with --resume."
_FOREIGN = "is not a Replay results database. Name another file."


@contextmanager
def explained_database(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                why = f"is locked by another program. Close that, or name another file with --db. {_KEPT}"
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                why = f"cannot be written ({error}). If the disk is full, free some space. {_KEPT}"
            case sqlite3.SQLITE_NOTADB:
                why = _FOREIGN
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                why = f"cannot be used ({error}). Name a file, in a folder that you may write to."
            case _:
                why = f"is damaged ({error}). Move it away, or name another file."
        raise ReplayError(f"{path} {why}") from error


def transaction(db: Database) -> sqlite3.Connection:
    """For `with`. Takes the write lock at once: a reader that turns writer is refused without waiting."""
    return db.conn.execute("BEGIN IMMEDIATE").connection


@contextmanager
def existing_database(path: AnyPath) -> Iterator[Database]:
    with explained("read", path):
        Path(path).open("rb").close()
    with _connected(path) as db:
        with explained_database(path):
            _version(db, path)
        yield db


@contextmanager
def writable_database(path: AnyPath) -> Iterator[Database]:
    # SQLite itself takes a file of one byte for an empty database.
    if os.path.isfile(path) and os.path.getsize(path) == 1:
        raise ReplayError(f"{path} {_FOREIGN}")
    with explained("write", path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    _hide_from_git(Path(path))
    with _connected(path) as db:
        with explained_database(path):
            with transaction(db):
                if not db.schema and not _pragma(db, "application_id"):
                    for statement in TABLES:
                        db.conn.execute(statement)
                    db.conn.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    db.conn.execute("PRAGMA user_version = 1")
                for version in range(_version(db, path), VERSION):
                    db.conn.execute(UPGRADES[version])
                    db.conn.execute(f"PRAGMA user_version = {version + 1}")
            _log_ahead(db)
        yield db


def _hide_from_git(path: Path) -> None:
    """Only in Replay's own folder. Once committed, old results would be reported as a clone's own."""
    if path.match(DEFAULT_DATABASE):
        with suppress(OSError), path.with_name(".gitignore").open("x") as file:
            file.write(f"/.gitignore\n/{path.name}*\n")


@contextmanager
def _connected(path: AnyPath) -> Iterator[Database]:
    with explained_database(path):
        connection = sqlite3.connect(Path(path).absolute(), timeout=LOCK_PATIENCE, isolation_level=None)
    with closing(connection):
        with explained_database(path):
            connection.execute("PRAGMA trusted_schema = OFF")
            db = Database(connection, execute_plugins=False)
        yield db


def _log_ahead(db: Database) -> None:
    """Lets reports read while a campaign writes, and makes a commit for each result cheap."""
    deadline = time.monotonic() + LOCK_PATIENCE
    while True:
        try:
            db.conn.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite does not wait for this one lock, which shards that start together compete for.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    db.conn.execute("PRAGMA synchronous = NORMAL")


def _pragma(db: Database, name: str) -> int:
    return int(db.conn.execute(f"PRAGMA {name}").fetchone()[0])


def _version(db: Database, path: AnyPath) -> int:
    if _pragma(db, "application_id") != APPLICATION_ID:
        raise ReplayError(f"{path} {_FOREIGN}")
    if not 1 <= (version := _pragma(db, "user_version")) <= VERSION:
        raise ReplayError(
            f"{path} has version {version} of the results format, and this Replay reads version {VERSION}. "
            "Upgrade Replay, or name another file."
        )
    return version
