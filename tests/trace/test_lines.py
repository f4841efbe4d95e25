import json

import pytest

from replay.trace.lines import without_measurements


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_run_s_figures_are_known_in_json_that_is_kept_in_a_string(depth):
    def row(tokens, amount):
        text = {"input_tokens": tokens, "duration": tokens / 7, "cost": tokens / 7000, "amount": amount}
        for _ in range(depth):
            text = json.dumps(text)
        return without_measurements(text)

    assert row(9818, 25) == row(11203, 25) != row(9818, 2525)


def test_a_very_short_duration_is_one_figure():
    assert len({without_measurements(f'"duration": {each}') for each in (0.25, 9.1e-05, 2e-05)}) == 1
