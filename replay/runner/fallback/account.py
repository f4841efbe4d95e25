"""What has been spent, in one file that all workers share.

The most that a call can cost is set aside before it is sent, and put right when it has been answered.
So calls that are in flight together cannot pass a cap between them.
"""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import psutil

from replay.runner.fallback.options import Live, ModelFallback

_PATIENCE = 60.0


@dataclass(frozen=True, slots=True)
class Spent:
    calls: int
    tokens: int
    cost: float


class CapReached(Exception):
    """The message names the cap."""


class Account:
    def __init__(self, path: str, caps: Live) -> None:
        self._path, self._caps = path, caps

    def reserve(self, question: str, tokens: int, cost: float) -> int | None:
        """The call's number, or None if it has to wait for a call that is in flight."""
        with self._locked() as db:
            for (pid,) in db.execute("SELECT DISTINCT pid FROM calls WHERE pid").fetchall():
                if not psutil.pid_exists(pid):
                    db.execute("UPDATE calls SET pid = NULL WHERE pid = ?", (pid,))
            flying = [each for (each,) in db.execute("SELECT question FROM calls WHERE pid")]
            cap = self._cap_passed(_total(db), tokens, cost)
            if question in flying or (cap and flying):
                return None
            if cap:
                raise CapReached(cap)
            row = (question, tokens, cost, os.getpid())
            return db.execute("INSERT INTO calls VALUES (?, ?, ?, ?)", row).lastrowid

    def settle(self, call: int, tokens: int, cost: float) -> None:
        with self._locked() as db:
            db.execute(
                "UPDATE calls SET tokens = ?, cost = ?, pid = NULL WHERE rowid = ?", (tokens, cost, call)
            )

    def cancel(self, call: int) -> None:
        """For a call that was never sent."""
        with self._locked() as db:
            db.execute("DELETE FROM calls WHERE rowid = ?", (call,))

    def spent(self) -> Spent:
        with self._locked() as db:
            return _total(db)

    def _cap_passed(self, spent: Spent, tokens: int, cost: float) -> str:
        caps = self._caps
        if spent.calls >= caps.max_calls:
            return f"--max-calls {caps.max_calls}"
        if spent.tokens + tokens > caps.max_tokens:
            return f"--max-tokens {caps.max_tokens}"
        return f"--max-cost {caps.max_cost:g}" if spent.cost + cost > caps.max_cost else ""

    @contextmanager
    def _locked(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, _PATIENCE, isolation_level=None)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            db.execute("BEGIN IMMEDIATE")
            db.execute(
                "CREATE TABLE IF NOT EXISTS calls (question TEXT, tokens INTEGER, cost REAL, pid INTEGER)"
            )
            yield db


@contextmanager
def opened_account(fallback: ModelFallback) -> Iterator[ModelFallback]:
    """`fallback` with an account, if it may ask a real model. Runs inside the block share its caps."""
    if fallback.real_model is None:
        yield fallback
        return
    with tempfile.TemporaryDirectory(prefix="replay-") as folder:
        yield replace(fallback, account=os.path.join(folder, "account.db"))


def _total(db: sqlite3.Connection) -> Spent:
    calls, tokens, cost = db.execute("SELECT count(*), total(tokens), total(cost) FROM calls").fetchone()
    return Spent(calls, int(tokens), cost)
