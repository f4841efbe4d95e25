"""Two versions of a file, as the units in which they differ."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.judge.state.contents import Content, deltas
from replay.judge.state.databases import Unreadable, tables, with_log
from replay.judge.state.folders import is_listed
from replay.judge.state.keys import templates_for
from replay.traffic.footprint import Place
from replay.traffic.state import Entry, Type


def file(data):
    return Content(Entry("a", Type.FILE, data if isinstance(data, bytes) else data.encode(), 0o644))


lines = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n", "a\r\n"]), max_size=6)


@given(lines, lines, lines)
def test_two_texts_have_the_same_difference_only_if_they_are_the_same(before, one, other):
    first, second = (deltas(file("".join(before)), file("".join(after))) for after in (one, other))

    assert (first == second) == (one == other)
    if first and Counter(before) != Counter(one):
        assert Counter(before) + Counter(first[""].added) - Counter(first[""].removed) == Counter(one)


def test_json_is_compared_by_value():
    before = file('{"a": 1, "b": [1, 2]}')

    assert deltas(before, file(json.dumps({"b": [1.0, 2], "a": 1}, indent=2))) == {}
    assert deltas(before, file('{"a": 1, "b": [2, 1]}'))[""].added
    changed = deltas(before, file('{"a": "1", "b": [1, 2]}'))[""]
    assert (changed.removed, changed.added) == (("a: 1",), ('a: "1"',))


def database(script):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("create table t (id integer primary key, n); insert into t values (1, 5);" + script)
        return file(db.serialize())


def test_an_id_is_part_of_a_row_unless_sqlite_counted_it_up():
    counted, chosen = (database(f"insert into t values ({id}, 7)") for id in ("null", 77))

    assert deltas(database(""), counted)["t"].added == ('{"n": 7}',)
    assert deltas(database(""), chosen)["t"].added == ('{"id": 77, "n": 7}',)
    assert deltas(database(""), database("insert into t values (9, 9); delete from t where id = 9")) == {}


def test_json_in_a_column_is_compared_by_value():
    texts = ('{"a": 1, "b": [{"y": 2, "x": 3}]}', '{"b":[{"x":3,"y":2}],"a":1}', '{"a": 11}', "{cut")
    one, same, other, cut = (
        deltas(database(""), database(f"insert into t (n) values ('{x}')")) for x in texts
    )

    assert one == same != other
    assert cut["t"].added == ('{"n": "{cut"}',)


@pytest.mark.parametrize("seed", range(5))
def test_a_database_with_its_log_reads_as_sqlite_reads_it(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "a.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            "pragma journal_mode = wal; pragma synchronous = off; pragma cache_size = 1;"
            "create table t (n, text)"
        )
        committed = ()
        for _ in range(40):
            statement = rng.choice(
                [f"insert into t values ({rng.randrange(9)}, hex(zeroblob({rng.randrange(9000)})))"] * 4
                + [f"delete from t where n = {rng.randrange(9)}", "begin", "commit", "pragma wal_checkpoint"]
            )
            with suppress(sqlite3.OperationalError):
                db.execute(statement).fetchall()
            committed = committed if db.in_transaction else tuple(db.execute("select * from t"))
            data = with_log(path.read_bytes(), path.with_name("a.db-wal").read_bytes())
            assert tables(data)["t"].rows == committed


def test_a_damaged_database_or_log_is_refused_and_never_crashes():
    rng, whole = random.Random(0), database("create index i on t (n); create view v as select 1").entry.data
    refused = 0
    for _ in range(400):
        damaged = bytearray(whole[: rng.choice([len(whole), rng.randrange(20, len(whole))])])
        for _ in range(3):
            damaged[
                rng.choice([rng.randrange(16, len(damaged)), min(len(damaged), 4096) - rng.randint(1, 9)])
            ] ^= 85
        log = bytes(8) + (4096).to_bytes(4) + bytes(20) + rng.randbytes(8) + bytes(4112)
        try:
            deltas(file(whole), file(with_log(bytes(damaged), log)))
        except Unreadable:
            refused += 1
    assert refused > 100


def test_only_the_part_that_varies_between_clean_runs_is_free():
    (template,) = templates_for(["job 17 sent 25 in 0.5"], ["job 9a sent 25 in 1.25"])

    assert template.fullmatch("job 4711 sent 25 in 3.0")
    assert not template.fullmatch("job 17 sent 2525 in 0.5")


@pytest.mark.parametrize(
    ("pattern", "place", "fits"),
    [
        ("*.log", Place("logs/a.log"), True),
        ("out/**", Place("out/a/b.txt"), True),
        ("./out/", Place("out/b.txt"), True),
        ("out\\*.txt", Place("out/b.txt"), True),
        ("**/b.txt", Place("b.txt"), True),
        ("out/**", Place("src/out/b.txt"), False),
        ("app.db:sessions", Place("data/app.db", "sessions"), True),
        ("app.db:sessions", Place("app.db", "orders"), False),
        ("app.db", Place("app.db", "orders"), True),
        ("~/.tool", Place("~/.tool/history"), True),
    ],
)
def test_a_pattern_names_paths_tables_and_folders(pattern, place, fits):
    assert is_listed((pattern,), place) is fits
