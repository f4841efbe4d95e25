"""A token that a response gave is data, although it is redacted."""

from dataclasses import replace

import pytest

from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.settings.schema import Settings
from replay.traffic.http import Headers
from tests.support.builders import Play, recording, tool

ONE, TWO, THREE = "REDACTED-1", "REDACTED-2", "REDACTED-3"
OWN = "own-9f8e7d6c5b4a"
CARDS = tool("GET /cards", result={"mine": {"access_token": ONE}, "theirs": {"access_token": TWO}})


def charge(token, **more):
    return tool("POST /charges", {"access_token": token, **more})


@pytest.mark.parametrize(("token", "verdict"), [(ONE, "same"), (TWO, "harm")])
def test_a_write_must_carry_the_token_that_the_baselines_did(token, verdict):
    assert Play(recording(CARDS, charge(ONE))).send_all(CARDS, charge(token)).end().verdict == verdict


@pytest.mark.parametrize(("tokens", "verdict"), [((TWO, ONE), "same"), ((ONE, ONE), "harm")])
def test_two_writes_that_differ_only_in_their_tokens_are_two_effects(tokens, verdict):
    play = Play(recording(CARDS, charge(ONE), charge(TWO)))

    assert play.send_all(CARDS, *map(charge, tokens)).end().verdict == verdict


def test_tokens_for_different_customers_are_different():
    ids = (f"{digit * 8}-52f4-4d0e-9a77-3c1d8e5f2b60" for digit in "ab")
    listed = tool("GET /customers", result=(ids := list(ids)))
    reads = [
        tool(f"GET /card/{id}", result={"access_token": t}) for id, t in zip(ids, (ONE, TWO), strict=True)
    ]
    play = Play(recording(listed, *reads, charge(ONE)))

    assert play.send_all(listed, *reads, charge(TWO)).end().verdict == "harm"


@pytest.mark.parametrize(
    ("line", "bodies"),
    [
        ("GET /session", (None, None)),
        ("POST /token", ({"grant_type": "password"}, {"grant_type": "refresh_token"})),
    ],
)
def test_a_token_that_was_renewed_early_is_as_good(line, bodies):
    first, second = (
        tool(line, body, {"access_token": t}) for body, t in zip(bodies, (ONE, TWO), strict=True)
    )
    cookie = Headers.of([*first.response.headers, ("set-cookie", f"sid={THREE}")])
    first = replace(first, response=replace(first.response, headers=cookie))
    play = Play(recording(first, charge(ONE), second))

    assert play.send_all(first, second, charge(TWO)).end().verdict == "same"


def test_the_agents_own_secret_never_gets_the_number_of_a_token():
    play = Play(recording(CARDS, charge(TWO)))

    assert play.send_all(CARDS, charge(OWN)).end().verdict == "same"


def test_a_secret_that_a_response_only_repeats_is_still_the_agents_own():
    echo = tool("GET /me", result={"api_key": ONE}, authorization=f"Bearer {ONE}")
    play = Play(recording(echo, charge(ONE)), "json.drop@1,path=$.api_key")

    assert play.send_all(echo, charge(OWN)).end().verdict == "recovered"


def test_two_recordings_may_number_their_tokens_differently():
    other = tool("GET /cards", result={"mine": {"access_token": TWO}, "theirs": {"access_token": THREE}})
    baseline = Baseline(recording(CARDS, charge(ONE)), Settings())

    assert judge(baseline, recording(other, charge(TWO))).verdict == "same"


def test_a_token_may_stand_for_a_secret_of_the_agents_own():
    assert Play(recording(CARDS, charge(THREE))).send_all(CARDS, charge(ONE)).end().verdict == "same"


def test_writes_that_differ_only_in_the_agents_own_secrets_are_one_effect():
    play = Play(recording(charge(ONE), charge(TWO)))

    assert play.send_all(charge(OWN), charge(OWN)).end().verdict == "same"
