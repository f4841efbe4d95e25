"""The tables of the results database, and the rows that stand for each value."""

import io
import json
import re
import sys
from dataclasses import asdict
from typing import Any

from replay.cassette.reader import read_cassette
from replay.cassette.writer import encode
from replay.comparison.findings import Finding, Hop, Mutant, Role, Setup, Trial
from replay.comparison.verdict import Verdict
from replay.faults.base import Likelihood
from replay.model.cassette import Cassette
from replay.model.text import printable
from replay.settings.schema import Settings

type Row = dict[str, Any]

VERSION = 2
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
UPGRADES = {1: "ALTER TABLE campaigns ADD COLUMN accepted TEXT"}


def blob_of(cassette: Cassette) -> bytes:
    return b"".join(encode(cassette))


def setup_row(setup: Setup) -> Row:
    return {
        "cassette": printable(setup.cassette),
        "settings": setup.settings.model_dump_json(by_alias=True, exclude_unset=True),
        "command": json.dumps(setup.command),
        "plan": setup.plan,
        "seed": setup.seed,
        "shard": setup.shard[0],
        "shards": setup.shard[1],
        "fail_on": None if setup.fail_on is None else json.dumps(sorted(setup.fail_on)),
        "timeout": setup.timeout,
        "config": setup.config and printable(setup.config),
        "contain": setup.contain,
        "flags": json.dumps(setup.flags),
    }


def read_setup(row: Row, baseline: bytes) -> Setup:
    return Setup(
        row["cassette"],
        read_cassette(io.BytesIO(baseline)),
        Settings.model_validate_json(row["settings"]),
        tuple(json.loads(row["command"])),
        row["plan"],
        row["seed"],
        (row["shard"], row["shards"]),
        None if row["fail_on"] is None else frozenset(map(Verdict, json.loads(row["fail_on"]))),
        row["timeout"],
        row["config"],
        bool(row["contain"]),
        tuple(json.loads(row["flags"])),
    )


def read_accepted(row: Row) -> tuple[tuple[str, str], ...]:
    if row.get("accepted") is not None:
        return tuple((finding, note) for finding, note in json.loads(row["accepted"]))
    # Version 1 kept an acceptance only as a note, in these words.
    form = re.compile(r"(f-[0-9a-f]+) (?:is accepted|was accepted only) until ")
    return tuple((found[1], note) for note in json.loads(row["notes"]) if (found := form.match(note)))


def mutant_row(mutant: Mutant) -> Row:
    row = asdict(mutant)
    target = printable(row.pop("site"))
    return {**row, "faults": json.dumps(mutant.faults), "target": target}


def read_mutant(row: Row) -> Mutant:
    return Mutant(
        row["number"],
        tuple(json.loads(row["faults"])),
        row["seed"],
        sys.intern(row["fault"]),
        sys.intern(row["target"]),
        Likelihood(row["likelihood"]),
        row["wait"],
        bool(row["excused"]),
    )


def trial_row(trial: Trial) -> Row:
    return {**asdict(trial), "summary": printable(trial.summary)}


def read_trial(row: Row) -> Trial:
    return Trial(
        row["mutant"],
        Verdict(row["verdict"]),
        sys.intern(row["summary"]),
        sys.intern(row["cause"]),
        sys.intern(row["shape"]),
        bool(row["excused"]),
        bool(row["harmless"]),
        row["suspected"] and Verdict(row["suspected"]),
        row["failed_check"],
    )


def finding_row(finding: Finding) -> Row:
    return {
        **vars(finding),
        "summary": printable(finding.summary),
        "faults": json.dumps(finding.faults),
        "causes": json.dumps(finding.causes),
        "trail": json.dumps([asdict(hop) for hop in finding.trail]),
        "effects": json.dumps(finding.effects),
        "run": blob_of(finding.run),
    }


def read_finding(row: Row) -> Finding:
    return Finding(
        row["id"],
        Verdict(row["verdict"]),
        row["summary"],
        tuple(json.loads(row["faults"])),
        row["seed"],
        row["mutant"],
        tuple(json.loads(row["causes"])),
        row["mutants"],
        Likelihood(row["likelihood"]),
        bool(row["fails"]),
        bool(row["excused"]),
        tuple(Hop(**{**hop, "role": Role(hop["role"])}) for hop in json.loads(row["trail"])),
        tuple(json.loads(row["effects"])),
        read_cassette(io.BytesIO(row["run"])),
    )
