"""Campaigns in SQLite. docs/contributing/results-database.md describes the tables."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby

from sqlite_utils import Database

from replay.campaign.findings.values import Campaign, Finding, Mutant, Setup, Status, Trial
from replay.campaign.results import schema
from replay.campaign.results.file import existing_database, explained_database, transaction, writable_database
from replay.campaign.results.schema import Overview, Row
from replay.cassette.frames import BadCassette
from replay.errors import ReplayError, did_you_mean
from replay.store.files import DEFAULT_DATABASE, AnyPath


@contextmanager
def read_results(path: AnyPath = DEFAULT_DATABASE) -> Iterator["Results"]:
    with existing_database(path) as db:
        yield Results(db, path)


@contextmanager
def write_results(path: AnyPath = DEFAULT_DATABASE) -> Iterator["Results"]:
    with writable_database(path) as db:
        yield Results(db, path)


class Results:
    """Each write is one transaction, so the file is whole whenever the process ends."""

    def __init__(self, db: Database, path: AnyPath) -> None:
        self._db, self.path = db, path

    def history(self) -> list[Overview]:
        """Every campaign, oldest first."""
        with self._reading():
            rows = self._db.query("SELECT * FROM campaigns ORDER BY id")
            return [schema.read(Overview, row | {"shard": (row["shard"], row["shards"])}) for row in rows]

    def batches(self) -> list[list[Overview]]:
        """The campaigns of each command, oldest first."""
        return [list(batch) for _, batch in groupby(self.history(), lambda each: each.batch)]

    def latest(self) -> tuple[Campaign, ...]:
        """The campaigns of the last command: one for each of its cassettes."""
        if not (batches := self.batches()):
            raise ReplayError(f"{self.path} holds no campaign. Run `replay test` first.")
        return tuple(self.campaign(each.id) for each in batches[-1])

    def campaign(self, campaign: int) -> Campaign:
        def rows(table: str, order: str) -> Iterable[Row]:
            return self._db.query(f"SELECT * FROM {table} WHERE campaign = ? ORDER BY {order}", [campaign])

        with self._reading():
            found = list(self._db.query("SELECT * FROM campaigns WHERE id = ?", [campaign]))
            if not found:
                raise ReplayError(f"{self.path} holds no campaign {campaign}.")
            row: Row = {"writes": None, **found[0]}  # Earlier versions lack that column.
            (baseline,) = self._db.query("SELECT cassette FROM baselines WHERE id = ?", [row["baseline"]])
            row |= {"baseline": baseline["cassette"], "shard": (row["shard"], row["shards"])}
            return Campaign(
                row["id"],
                row["batch"],
                schema.read(Setup, row),
                row["started"],
                row["duration"],
                Status(row["status"]),
                tuple(schema.read(Mutant, each) for each in rows("mutants", "number")),
                tuple(schema.read(Trial, each) for each in rows("trials", "mutant")),
                tuple(schema.read(Finding, each) for each in rows("findings", "rank")),
                tuple(json.loads(row["notes"])),
                schema.read_accepted(row),
            )

    def finding(self, name: str) -> tuple[Campaign, Finding]:
        """The finding with this id, from the last campaign that has it."""
        with self._reading():
            rows = self._db.query("SELECT id, max(campaign) AS campaign FROM findings GROUP BY id")
            homes = {row["id"]: row["campaign"] for row in rows}
        wanted = f"f-{name.strip().lower().removeprefix('f-')}"
        if wanted not in homes:
            raise ReplayError(
                f"{self.path} holds no finding {name!r}.{did_you_mean(wanted, homes)} "
                "`replay test` prints each finding's id."
            )
        campaign = self.campaign(homes[wanted])
        return campaign, next(finding for finding in campaign.findings if finding.id == wanted)

    def add(self, campaigns: Sequence[Campaign]) -> list[Campaign]:
        """Stores them as one new batch, and returns them with their ids."""
        added = []
        with self._writing():
            (last,) = self._db.query("SELECT max(id) AS id, max(batch) AS batch FROM campaigns")
            for number, given in enumerate(campaigns, (last["id"] or 0) + 1):
                campaign = replace(given, id=number, batch=(last["batch"] or 0) + 1)
                self._put_campaign(campaign)
                self._put("mutants", campaign.id, map(schema.row_of, campaign.mutants))
                self._put("trials", campaign.id, map(schema.row_of, campaign.trials))
                added.append(campaign)
        return added

    def add_mutants(self, campaign: int, mutants: Iterable[Mutant]) -> None:
        with self._writing():
            self._put("mutants", campaign, map(schema.row_of, mutants))

    def add_trials(self, campaign: int, trials: Iterable[Trial]) -> None:
        """A mutant's earlier trial is replaced."""
        with self._writing():
            self._put("trials", campaign, map(schema.row_of, trials))

    def update(self, campaign: Campaign) -> None:
        """Stores its setup, status, time, notes and findings."""
        with self._writing():
            self._put_campaign(campaign)

    def _put_campaign(self, campaign: Campaign) -> None:
        setup = schema.row_of(campaign.setup)
        setup["shard"], setup["shards"] = campaign.setup.shard
        baseline = hashlib.sha256(blob := setup["baseline"]).hexdigest()
        self._db.table("baselines").insert_all([{"id": baseline, "cassette": blob}], ignore=True)
        row = {
            **setup,
            "id": campaign.id,
            "batch": campaign.batch,
            "status": campaign.status,
            "started": campaign.started,
            "duration": campaign.duration,
            "baseline": baseline,
            "notes": json.dumps(campaign.notes),
            "accepted": json.dumps(campaign.accepted),
        }
        self._db.table("campaigns").insert_all([row], replace=True)
        self._db.execute("DELETE FROM findings WHERE campaign = ?", [campaign.id])
        ranked = enumerate(campaign.findings, 1)
        self._put("findings", campaign.id, ({**schema.row_of(each), "rank": n} for n, each in ranked))

    def _put(self, table: str, campaign: int, rows: Iterable[Row]) -> None:
        # `insert_all` would look up the table's schema for each trial, which takes longer than the write.
        for row in rows:
            columns, marks = ", ".join(row), ", ?" * len(row)
            statement = f"INSERT OR REPLACE INTO {table} (campaign, {columns}) VALUES (?{marks})"
            self._db.execute(statement, [campaign, *row.values()])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with explained_database(self.path), transaction(self._db):
            yield

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with explained_database(self.path):
                yield
        except (BadCassette, ValueError, TypeError, KeyError, RecursionError) as error:
            raise ReplayError(
                f"{self.path} is damaged: a row is not as Replay wrote it. Name another file."
            ) from error
