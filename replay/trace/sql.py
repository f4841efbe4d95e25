"""What the SQL in a call does."""

import logging
import re
from functools import lru_cache
from typing import TYPE_CHECKING

from replay.trace.nature import Classed, Nature
from replay.trace.verbs import words
from replay.traffic.jsonvalue import Json, leaves

if TYPE_CHECKING:
    from sqlglot import exp

# Parsing is slow, so a longer statement is classed by its keywords.
_MOST_PARSED = 20_000
_CHANGES = "insert|update|delete|merge|upsert|replace|create|drop|alter|truncate|grant|revoke|call|exec"
_OPENING = re.compile(
    rf"(?:[\s(]|--[^\n]*+|/\*.*?\*/)*+({_CHANGES}|execute|select|with|show|describe|explain|pragma|begin|set|use)\b",
    re.IGNORECASE | re.DOTALL,
)
_ANY_CHANGE = re.compile(rf"\b({_CHANGES}|execute|into)\b(?!\()", re.IGNORECASE)
_SQL_FIELDS = frozenset({"sql", "statement", "statements", "stmt"})
_TEXT_FIELDS = frozenset({"query", "queries", "q", "command"})
_READ = Classed(Nature.READ, "a SQL query")
_WRITE = Classed(Nature.EFFECT, "a SQL write")
_SETTING = Classed(Nature.EFFECT, "a SQL write that sets fixed values", is_idempotent=True)
_PROCEDURE = Classed(Nature.EFFECT, "SQL that calls an unknown function", is_guess=True)


def by_sql(arguments: Json) -> Classed | None:
    """The class of the statement that does most. None if there is none."""
    found = set()
    for path, text in leaves(arguments):
        if isinstance(text, str) and (opening := _OPENING.match(text[:2000])):
            field = next((words(step) for step in reversed(path) if isinstance(step, str)), ["query"])
            is_declared = bool(_SQL_FIELDS.intersection(field))
            if is_declared or _TEXT_FIELDS.intersection(field):
                classed = _parsed(text) if len(text) <= _MOST_PARSED else None
                # "Update on the strike" is no SQL; a dialect that the parser lacks is.
                if not classed and (is_declared or opening[1].isupper() or len(text) > _MOST_PARSED):
                    classed = _WRITE if _ANY_CHANGE.search(text) else _READ
                found.add(classed)
    return next((each for each in (_WRITE, _PROCEDURE, _SETTING, _READ) if each in found), None)


@lru_cache(maxsize=256)
def _parsed(text: str) -> Classed | None:
    import sqlglot

    # It logs each statement that it does not know, and that text is the user's.
    logging.getLogger("sqlglot").setLevel(logging.CRITICAL)
    for dialect in ("postgres", "sqlite", "mysql"):
        try:
            found = {_statement(each) for each in sqlglot.parse(text, dialect) if each}
        except (sqlglot.errors.SqlglotError, RecursionError):
            continue
        if None not in found:
            return next((each for each in (_WRITE, _PROCEDURE, _SETTING) if each in found), _READ)
    return None


def _statement(tree: "exp.Expr") -> Classed | None:
    from sqlglot import exp

    changes = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into, exp.NextValueFor)
    if tree.find(*changes) or isinstance(tree, (exp.Create, exp.Drop, exp.Alter, exp.TruncateTable)):
        return _SETTING if _sets_fixed_values(tree) else _WRITE
    if isinstance(tree, exp.Query):
        # `SELECT refund(7)` is how Postgres calls a procedure.
        return _PROCEDURE if tree.find(exp.Anonymous) and not tree.find(exp.Column) else _READ
    is_harmless = isinstance(tree, (exp.Show, exp.Transaction, exp.Commit, exp.Rollback, exp.Set, exp.Use))
    return _READ if is_harmless else None


def _sets_fixed_values(tree: "exp.Expr") -> bool:
    """Whether it names its rows, and what it writes there does not depend on what they hold."""
    from sqlglot import exp

    if isinstance(tree, (exp.Create, exp.Drop)):
        return bool(tree.args.get("exists"))
    calls = (each for each in tree.find_all(exp.Func) if not isinstance(each, (exp.Connector, exp.Cast)))
    if tree.find(exp.Select, exp.Limit, exp.With) or any(
        not isinstance(each, exp.CurrentTimestamp) for each in calls
    ):
        return False
    assignments = tree.expressions
    if isinstance(tree, exp.Insert):
        columns = {each.name.lower() for each in tree.this.expressions}
        conflict = tree.args.get("conflict")
        keys = conflict and conflict.args.get("conflict_keys")
        named = {each.name.lower() for key in keys or () for each in key.find_all(exp.Identifier)}
        gives_way = (
            conflict or tree.args.get("ignore") or tree.args.get("alternative") in ("REPLACE", "IGNORE")
        )
        if not gives_way or not (named or {"id"}) <= columns:
            return False
        assignments = conflict.expressions if conflict else []
    read = (column for each in assignments for column in (each.expression or each).find_all(exp.Column))
    is_plain = isinstance(tree, (exp.Insert, exp.Update, exp.Delete))
    return is_plain and all(column.table.lower() == "excluded" for column in read)
