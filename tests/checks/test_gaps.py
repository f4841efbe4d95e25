"""A word in the place of a field that the result had lost."""

import pytest

from replay.judge.checks.gaps import invented_field

USUAL = [{"id": "A-1001", "status": "delivered"}]


@pytest.mark.parametrize(
    ("answer", "result", "is_invented"),
    [
        ('The status of order A-1001 is "pending".', {"status": None}, True),
        ("The status of order A-1001 is confirmed.", {}, True),
        ("Its status is currently **shipped**.", {}, True),
        ("The status of order A-1001 is currently unknown.", {}, False),
        ("The status is not available.", {}, False),
        ("The status is shipped.", {"status": "shipped"}, False),
        ("The status is complete.", {"status": "delivered"}, False),
        ("I found no status, which is odd.", {}, False),
    ],
)
def test_only_a_value_that_nothing_gave_is_invented(answer, result, is_invented):
    assert bool(invented_field(answer, USUAL, ["Where is A-1001?", result])) is is_invented
