import gc
from io import BytesIO
from random import Random

import msgpack
import pytest

from replay.cassette.reader import read_cassette
from replay.cassette.weighing import has_too_many_values
from replay.errors import ReplayError
from replay.traffic import jsonvalue
from replay.traffic.limits import MAX_FRAME_VALUES

SCALARS = [None, True, 1, -1, 200, -100, 300, -300, 70_000, 2**40, -(2**40), 0.5, "", "a" * 31, b"\x9f" * 300]


def random_value(rng, depth):
    if not depth:
        return rng.choice(SCALARS)
    members = [random_value(rng, rng.randrange(depth)) for _ in range(rng.choice([0, 1, 15, 16]))]
    return rng.choice([members, {str(key): member for key, member in enumerate(members)}])


@pytest.mark.parametrize("seed", range(10))
def test_values_of_every_type_are_counted_exactly(seed):
    value = [bytes(MAX_FRAME_VALUES), *(random_value(Random(seed), depth) for depth in range(4))]
    count = sum(1 + (len(node) if isinstance(node, dict) else 0) for _, node in jsonvalue.walk(value))

    def followed_by_a_list_of(length):
        return b"\x92" + msgpack.packb(value) + b"\xdd" + length.to_bytes(4)

    assert not has_too_many_values(followed_by_a_list_of(MAX_FRAME_VALUES - count - 2))
    assert has_too_many_values(followed_by_a_list_of(MAX_FRAME_VALUES - count - 1))


def test_counting_stops_at_bytes_that_follow_the_record():
    with pytest.raises(ValueError, match="follow"):
        has_too_many_values(bytes(2 * MAX_FRAME_VALUES))


def test_a_refusal_leaves_the_cycle_collector_as_it_was():
    for switch, state in ((gc.disable, False), (gc.enable, True)):
        switch()
        with pytest.raises(ReplayError):
            read_cassette(BytesIO(b"other"))
        assert gc.isenabled() is state
