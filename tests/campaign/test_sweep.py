from itertools import combinations
from random import Random
from statistics import mean

import pytest

from replay import ReplayError
from replay.campaign.sweep import SweepOptions, parse_rates
from replay.judge.rates import pass_to_the, wilson


@pytest.mark.parametrize(
    ("successes", "runs", "low", "high"), [(0, 20, 0, 0.1611), (5, 10, 0.2366, 0.7634), (20, 20, 0.8389, 1)]
)
def test_the_interval_is_wilsons(successes, runs, low, high):
    estimate = wilson(successes, runs)

    assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=1e-4)


def test_pass_k_is_the_share_of_the_sets_of_k_runs_that_all_pass():
    cassettes = [[True] * passes + [False] * (8 - passes) for passes in (8, 5, 2)]
    counted = mean(mean(map(all, combinations(runs, 3))) for runs in cassettes)

    assert pass_to_the(3, [8, 5, 2], 8).value == pytest.approx(counted)


@pytest.mark.parametrize("chances", [[0.9], [0.6, 0.8, 0.95, 1.0], [0.9] * 10])
def test_the_interval_of_pass_k_holds_the_truth_about_as_often_as_it_claims(chances):
    rng, truth = Random(0), mean(chance**5 for chance in chances)
    estimates = [pass_to_the(5, [rng.binomialvariate(20, p) for p in chances], 20) for _ in range(1000)]

    assert mean(each.low <= truth <= each.high for each in estimates) >= 0.92


def test_rates_may_be_percentages_and_must_be_chances():
    assert parse_rates(["0.1, 25%", "1"]) == (0.1, 0.25, 1)
    with pytest.raises(ReplayError, match="a chance from 0 to 1, not 10"):
        SweepOptions(rates=parse_rates(["10"]))


def test_a_sweep_shows_one_retry_being_enough_only_at_low_rates(cli, touchy):
    options = ["--fault", "http.status@2,code=503", "--rate", "0,50%,1", "--repeats", 12, "-k", 3]

    done = cli("sweep", touchy.cassette, *options, "--workers", 1, "--json", "--", *touchy.command)

    never, half, always = done.json()["levels"]
    assert (never["verdicts"], never["recovery"], never["pass_k"]["3"]["value"]) == (
        {"not_fired": 12},
        None,
        1,
    )
    assert 0 < half["recovery"]["value"] == half["verdicts"]["recovered"] / half["fired_count"] < 1
    assert half["pass_k"]["3"]["value"] < half["pass_k"]["1"]["value"]
    assert (always["verdicts"], always["recovery"]["value"], done.status) == ({"silent": 12}, 0, 1)
