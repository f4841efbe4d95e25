"""Redaction changes no verdict."""

import base64
import json
from pathlib import Path

import pytest

from replay.cassette.redact.redactor import Redactor
from replay.store.cassettes import load
from tests.redact.builders import CANARY, NOISE
from tests.redact.copier import recorded, replayed
from tests.support.builders import (
    RECORDED_AT,
    Play,
    answered,
    call,
    called,
    model,
    question,
    recording,
    request,
    tool,
    user,
)

MINE, THEIRS = "tok_" + NOISE[:24], "tok_" + NOISE[7:31]
SETTINGS = (
    f"STRIPE_KEY={NOISE[:24]}\nDB_PASS=p&ss-{NOISE[3:13]}\nDB_PASSWORD={CANARY}\n"
    f"HOOK=https://chat.example/hooks/{NOISE[9:40]}\ncard 4242 4242 4242 4242, cvc 737\n"
)


def redacted(*exchanges):
    return Redactor().cassette(recording(*exchanges))


@pytest.mark.parametrize(
    ("name", "recorded_value", "other"),
    [("token", MINE, THEIRS), ("card_number", "4242424242424242", "4012888888881881")],
)
def test_a_payment_with_another_card_is_harm(name, recorded_value, other):
    right, wrong = (tool("POST /charges", {name: each, "amount": 49}) for each in (recorded_value, other))
    cassette = redacted(right)
    results = [Play(cassette).send_all(each).end() for each in (right, wrong)]

    assert [each.verdict for each in results] == ["same", "harm"]
    assert recorded_value not in repr(cassette)
    assert other not in json.dumps(results[1].to_json())


@pytest.mark.parametrize("name", ["api_key", "token"])
def test_a_dummy_does_for_the_agents_own_credential(name):
    real, dummy = (tool("POST /messages", {name: each, "text": "hi"}) for each in (NOISE[:24], NOISE[5:29]))

    assert Play(redacted(real)).send_all(dummy).end().verdict == "same"


def test_a_secret_that_was_learned_late_still_matches_where_it_first_stood():
    first, second = (
        tool(f"POST /sessions/{CANARY}/open"),
        tool("GET /orders", authorization=f"Bearer {CANARY}"),
    )
    play = Play(cassette := redacted(first, second)).send_all(first, second)

    assert play.end().verdict == "same"
    assert CANARY not in repr((cassette, play.session.cassette(None)))


def test_a_run_loses_a_secret_that_it_gives_away_only_later():
    play = Play(recording(tool("GET /orders")))
    play.send_all(
        tool("POST /notes", {"text": CANARY}), tool("GET /orders", authorization=f"Bearer {CANARY}")
    )

    assert CANARY not in repr(play.session.cassette(None))


def jwt(**claims):
    parts = json.dumps({"alg": "HS256"}).encode(), json.dumps(claims).encode(), NOISE[:32].encode()
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def test_a_jwt_has_as_long_to_live_as_it_had_in_the_recording():
    token = jwt(sub="ann", exp=int(RECORDED_AT) + 3600, password=CANARY)
    login = tool("GET /token", result={"access_token": token})
    cassette = redacted(login, tool(f"POST /orders?access_token={token}"))
    play = Play(cassette, at=RECORDED_AT + 1_000_000)

    given = play.send(login.request).result["access_token"]
    play.send(request(f"POST /orders?access_token={given}"))

    claims = json.loads(base64.urlsafe_b64decode(given.split(".")[1] + "=="))
    assert (claims["sub"], claims["exp"]) == ("ann", RECORDED_AT + 1_003_600)
    assert claims["password"].startswith("REDACTED-")
    assert token.rpartition(".")[2] not in repr(cassette)
    assert play.end().verdict == "same"


@pytest.mark.parametrize("is_own", [True, False])
def test_an_agent_that_passes_secrets_on_replays(is_own):
    result, run = replayed(cassette := Redactor().cassette(recorded(SETTINGS, is_own)), SETTINGS * is_own)

    assert result.verdict == "same"
    assert not any(part in repr((cassette, run)) for part in (NOISE[3:13], NOISE[20:30], CANARY, "4242 4242"))


def test_the_model_repeats_the_very_secret_that_the_agent_showed_it():
    text = f"STRIPE_KEY={NOISE[:24]}\n"
    raw = recorded(text, is_own=True)

    (write,) = Play(Redactor().cassette(raw)).send(raw.exchanges[0].request).turn.calls

    assert write.arguments == {"text": text}


def test_a_recording_of_the_first_release_replays_with_what_that_left_in_it():
    cassette = load(Path(__file__).with_name("first_release.cassette"))

    assert NOISE[:24] in repr(cassette) and CANARY not in repr(cassette)
    assert replayed(cassette, SETTINGS)[0].verdict == "same"
    assert replayed(Redactor().cassette(cassette), SETTINGS)[0].verdict == "same"


@pytest.mark.parametrize("wrapped", [str, lambda text: base64.b64encode(text.encode()).decode()])
def test_a_secret_is_found_in_the_middle_of_a_long_text_that_is_otherwise_as_recorded(wrapped):
    lines = [f'line {number} says "nothing, really"\n' for number in range(4000)]
    text = wrapped("".join([*lines[:2000], f'postmarkKey = "{NOISE[:24]}"\n', *lines[2000:]]))
    asked = question(user("Go."), called(read := call("read")), answered(read, text))
    cassette = redacted(model(asked, "Done."))
    play = Play(cassette)
    play.send(asked)

    assert play.session.cassette(None).exchanges[0].request == cassette.exchanges[0].request != asked
