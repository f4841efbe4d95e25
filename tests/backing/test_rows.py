"""What a `state` command prints, as rows that were added and removed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.judge.state.rows import row_deltas


def changes(before, after, chosen=()):
    return {table: (each.added, each.removed) for table, each in row_deltas(before, after, chosen).items()}


def dump(*tables, key="k", **sequences):
    lines = ["--", "-- PostgreSQL database dump", "--", f"\\restrict {key}", "SET lock_timeout = 0;"]
    for name, columns, *rows in tables:
        lines += [f"COPY public.{name} ({columns}) FROM stdin;", *rows, "\\.", ""]
    lines += [f"SELECT pg_catalog.setval('public.{name}', {at}, true);" for name, at in sequences.items()]
    return "\n".join(lines)


def test_a_dump_names_tables_and_columns():
    before = dump(("orders", "id, paid", "7\tf", "8\tf"), ("notes", "text"), key="a")
    after = dump(("orders", "id, paid", "8\tf", "7\tt"), ("notes", "text"), key="b")

    assert changes(before, after) == {"orders": (("orders: id=7, paid=t",), ("orders: id=7, paid=f",))}


@pytest.mark.parametrize("number", [91, 92, 140])
def test_a_number_from_a_sequence_does_not_count_even_after_old_rows_were_deleted(number):
    before = dump(("refunds", "amount, no"), ("lines", "refund_id, text"), refunds_no_seq=90)
    after = dump(
        ("refunds", "amount, no", f"49\t{number}"),
        ("lines", "refund_id, text", f"{number}\tshoes"),
        refunds_no_seq=number,
    )

    assert changes(before, after) == {
        "refunds": (("refunds: amount=49, no=#",), ()),
        "lines": (("lines: refund_id=#, text=shoes",), ()),
    }


def test_bytes_and_escapes_are_read_as_the_text_that_they_hold():
    before, after = (dump(("t", "a, b, c", *rows)) for rows in ((), ("\\\\x6869ff\tx\\ty\t\\N",)))

    assert changes(before, after) == {"t": ((r't: a=hi\xff, b="x\ty", c=\N',), ())}


def test_an_id_that_no_sequence_gave_counts():
    before, after = (dump(("paid", "id, amount", "7\t5", *rows)) for rows in ((), ("8\t49",)))

    assert changes(before, after) == {"paid": (("paid: id=8, amount=49",), ())}


def test_without_a_dump_an_id_is_counted_up_unless_the_model_chose_it():
    assert changes("1|a\n", "1|a\n3|b\n") == {"": (("#|b",), ())}
    assert changes("1|a\n", "1|a\n3|b\n", {"3"}) == {"": (("3|b",), ())}
    assert changes("1|a\n", "1|a\n1001|b\n") == {"": (("1001|b",), ())}


def test_the_padding_and_the_count_of_an_aligned_table_do_not_count():
    before = " who | paid \n-----+------\n al  |    5\n(1 row)\n\n"
    after = "  who   | paid \n--------+------\n al     |    5\n bertha |   49\n(2 rows)\n\n"

    assert changes(before, after) == {"": (("bertha|49",), ())}


ROWS = st.lists(st.text("ab1|\t,' ", min_size=1, max_size=6), max_size=6)
PIECES = [
    "-- PostgreSQL database dump\n",
    "COPY t (id, a) FROM stdin;\n",
    "\\.\n",
    "\n",
    "\t",
    "1",
    "|",
    "-+-",
]
PIECES += ["INSERT INTO t (id, a) VALUES (", "'", ");\n", "SELECT pg_catalog.setval('t_id_seq', 9, true);\n"]
OUTPUTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


@given(ROWS, st.randoms())
def test_order_does_not_count_and_one_row_more_does(rows, random):
    shuffled = random.sample(rows, len(rows))

    assert changes("\n".join(rows), "\r\n".join(shuffled)) == {}
    assert changes("\n".join(rows), "\n".join([*shuffled, "b"])) == {"": (("b",), ())}


@given(OUTPUTS, OUTPUTS)
def test_any_output_is_read(before, after):
    assert changes(before, before) == {}
    assert changes(before, after).keys() == changes(after, before).keys()
