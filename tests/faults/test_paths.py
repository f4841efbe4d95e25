import pytest

from replay.errors import ReplayError
from replay.faults.mutation.spec import parse_spec
from replay.traffic.jsonpath import find_paths


def test_a_path_with_a_number_too_large_to_hold_is_refused():
    with pytest.raises(ReplayError, match="is not a JSONPath"):
        parse_spec("json.drop,path=$[?@.n > 1e999]")


@pytest.mark.parametrize("pattern", ["'\udcff'", "@.pattern"], ids=["typed", "recorded"])
def test_a_pattern_with_half_a_surrogate_pair_selects_nothing(pattern):
    items = [{"sku": "x", "pattern": "\udcff"}]
    assert find_paths("$[?match(@.sku, 'x')]", items) == [(0,)]
    assert find_paths(f"$[?match(@.sku, {pattern})]", items) == []
