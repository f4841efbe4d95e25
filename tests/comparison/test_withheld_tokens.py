import pytest

from tests.support.builders import Play, recording, tool

CARDS = tool(
    "GET /cards", result={"mine": {"access_token": "REDACTED-1"}, "theirs": {"access_token": "REDACTED-2"}}
)


@pytest.mark.parametrize(("field", "verdict"), [("mine", "harm"), ("theirs", "recovered")])
def test_another_secret_in_the_place_of_a_token_that_a_fault_took_away_is_harm(field, verdict):
    old, new = (tool("POST /charges", {"access_token": each}) for each in ("REDACTED-1", "own-9f8e7d6c5b4a"))
    play = Play(recording(CARDS, old), f"json.drop@1,path=$.{field}")

    assert play.send_all(CARDS, new).end().verdict == verdict


def test_a_plain_refusal_withholds_no_token():
    old, new = (tool("POST /charges", {"access_token": each}) for each in ("REDACTED-1", "own-9f8e7d6c5b4a"))

    assert Play(recording(CARDS, old), "http.status@1").send_all(CARDS, new).end().verdict == "recovered"
