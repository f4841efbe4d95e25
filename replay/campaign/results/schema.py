"""The tables of the results database, and the rows that stand for each value."""

import io
import json
import re
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from typing import Any

from replay.campaign.findings.values import Finding, Hop, Mutant, Role, Setup, Status, Trial
from replay.campaign.findings.writes import Write
from replay.cassette.reader import read_cassette
from replay.cassette.writer import encode
from replay.faults.base import Likelihood
from replay.judge.verdict import Verdict
from replay.settings.schema import Settings
from replay.traffic.cassette import Cassette
from replay.traffic.text import printable

type Row = dict[str, Any]

VERSION = 3
APPLICATION_ID = int.from_bytes(b"RPLY")

TABLES = (
    "CREATE TABLE baselines (id TEXT PRIMARY KEY, cassette BLOB NOT NULL)",
    """CREATE TABLE campaigns (
        id INTEGER PRIMARY KEY, batch INTEGER NOT NULL, status TEXT NOT NULL, started REAL NOT NULL,
        duration REAL NOT NULL, cassette TEXT NOT NULL, baseline TEXT NOT NULL REFERENCES baselines,
        settings TEXT NOT NULL, command TEXT NOT NULL, plan TEXT NOT NULL, seed INTEGER NOT NULL,
        shard INTEGER NOT NULL, shards INTEGER NOT NULL, fail_on TEXT, timeout REAL, config TEXT,
        contain INTEGER NOT NULL, flags TEXT NOT NULL, notes TEXT NOT NULL)""",
    """CREATE TABLE mutants (
        campaign INTEGER NOT NULL REFERENCES campaigns, number INTEGER NOT NULL, faults TEXT NOT NULL,
        seed INTEGER NOT NULL, fault TEXT NOT NULL, target TEXT NOT NULL, likelihood TEXT NOT NULL,
        wait REAL NOT NULL, excused INTEGER NOT NULL, PRIMARY KEY (campaign, number)) WITHOUT ROWID""",
    """CREATE TABLE trials (
        campaign INTEGER NOT NULL REFERENCES campaigns, mutant INTEGER NOT NULL, verdict TEXT NOT NULL,
        summary TEXT NOT NULL, cause TEXT NOT NULL, shape TEXT NOT NULL, excused INTEGER NOT NULL,
        harmless INTEGER NOT NULL, suspected TEXT, failed_check TEXT NOT NULL,
        PRIMARY KEY (campaign, mutant)) WITHOUT ROWID""",
    """CREATE TABLE findings (
        campaign INTEGER NOT NULL REFERENCES campaigns, id TEXT NOT NULL, rank INTEGER NOT NULL,
        verdict TEXT NOT NULL, summary TEXT NOT NULL, faults TEXT NOT NULL, seed INTEGER NOT NULL,
        mutant INTEGER NOT NULL, causes TEXT NOT NULL, mutants INTEGER NOT NULL,
        likelihood TEXT NOT NULL, fails INTEGER NOT NULL, excused INTEGER NOT NULL, trail TEXT NOT NULL,
        effects TEXT NOT NULL, run BLOB NOT NULL, PRIMARY KEY (campaign, id))""",
)
# The statement that leads from each version to the next. A new file begins at version 1.
UPGRADES = {
    1: "ALTER TABLE campaigns ADD COLUMN accepted TEXT",
    2: "ALTER TABLE campaigns ADD COLUMN writes TEXT",
}
_COLUMNS = {"site": "target"}
_READERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(
        ("command", "flags", "faults", "causes", "effects"), lambda cell: tuple(json.loads(cell))
    ),
    **dict.fromkeys(("contain", "excused", "harmless", "fails"), bool),
    **dict.fromkeys(("baseline", "run"), lambda cell: read_cassette(io.BytesIO(cell))),
    # Thousands of rows share a few of these.
    **dict.fromkeys(("fault", "site", "summary", "cause", "shape"), sys.intern),
    "settings": Settings.model_validate_json,
    "likelihood": Likelihood,
    "status": Status,
    "verdict": Verdict,
    "suspected": lambda cell: cell and Verdict(cell),
    "fail_on": lambda cell: cell and frozenset(map(Verdict, json.loads(cell))),
    "trail": lambda cell: tuple(Hop(**{**hop, "role": Role(hop["role"])}) for hop in json.loads(cell)),
    "writes": lambda cell: tuple(map(_write, json.loads(cell or "[]"))),
}


@dataclass(frozen=True)
class Overview:
    """A campaign without its cassettes and mutants, by which to pick those to read."""

    id: int
    batch: int
    cassette: str
    command: tuple[str, ...]
    plan: str
    shard: tuple[int, int]
    status: Status


def row_of(value: Setup | Mutant | Trial | Finding) -> Row:
    """A field is kept in the column of its name."""
    return {_COLUMNS.get(each.name, each.name): _cell(getattr(value, each.name)) for each in fields(value)}


def read[T: (Overview, Setup, Mutant, Trial, Finding)](kind: type[T], row: Row) -> T:
    cells = ((each.name, row[_COLUMNS.get(each.name, each.name)]) for each in fields(kind))
    values: Row = {name: _READERS[name](cell) if name in _READERS else cell for name, cell in cells}
    return kind(**values)


def _write(entry: Row) -> Write:
    sources = tuple((step, path) for step, path in entry["sources"])
    return Write(**{**entry, "values": tuple(entry["values"]), "sources": sources})


def _cell(value: object) -> object:
    match value:
        case Cassette():
            return b"".join(encode(value))
        case Settings():
            return value.model_dump_json(by_alias=True, exclude_unset=True)
        case tuple() | frozenset():
            return json.dumps(value if isinstance(value, tuple) else sorted(value), default=asdict)
    return printable(value) if isinstance(value, str) else value


def read_accepted(row: Row) -> tuple[tuple[str, str], ...]:
    if row.get("accepted") is not None:
        return tuple((finding, note) for finding, note in json.loads(row["accepted"]))
    # Version 1 kept an acceptance only as a note, in these words.
    form = re.compile(r"(f-[0-9a-f]+) (?:is accepted|was accepted only) until ")
    return tuple((found[1], note) for note in json.loads(row["notes"]) if (found := form.match(note)))
