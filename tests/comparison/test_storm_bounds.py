"""What counts towards the cost of a run, and as too short a wait."""

from dataclasses import replace

import pytest

from replay.judge.table import judge
from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import Turn, Usage
from replay.traffic.exchange import Exchange, Label, Served
from replay.traffic.http import Headers, Response
from tests.support.builders import Play, question, recording, tool, user

PRICES = {name: {"input": rate, "output": rate} for name, rate in (("free", 0), ("cheap", 1), ("dear", 3))}
LOOK = tool("GET /order")


def billed(tokens_in, tokens_out, name="cheap", served=None):
    asked = question(user("Hi"), model=name)
    turn = Turn("Hello", usage=Usage(tokens_in, tokens_out))
    return Exchange(asked, compose(codec_for(asked), asked, turn), served=served)


def storms(usual, *now):
    result = judge(Play(recording(usual), prices=PRICES).baseline, recording(*now))
    return [change.summary for change in result.changes if change.kind.startswith("storm")]


@pytest.mark.parametrize(
    ("now", "found"),
    [
        (billed(18_999, 1000), []),
        (billed(19_000, 1000), ["tokens: 20,000, baseline 2,000"]),
        (billed(1000, 19_000, "a-private-model"), ["tokens: 20,000, baseline 2,000"]),
        (billed(3000, 3000, "dear"), []),
    ],
)
def test_ten_times_the_tokens_is_a_storm_and_a_dearer_model_is_none(now, found):
    assert storms(billed(1000, 1000), now) == found


@pytest.mark.parametrize(
    ("served", "is_storm"),
    [
        (Served(Label.EXACT, 1, edit=0), False),
        (Served(Label.EXACT, 1), True),
        (Served(Label.CONTINUED, 1, edit=0), True),
        (Served(Label.STUB, edit=0), True),
        (Served(Label.EXACT, 2, edit=0), True),
    ],
)
def test_only_an_edited_answer_costs_what_the_recorded_one_did(served, is_storm):
    assert bool(storms(billed(100, 10), billed(1000, 100, served=served))) is is_storm


@pytest.mark.parametrize(
    ("pause", "stopped", "is_storm"), [(0.5, None, False), (0.01, None, True), (0.5, "timeout", True)]
)
def test_many_retries_are_a_storm_only_with_no_pause_or_no_end(pause, stopped, is_storm):
    play = Play(recording(LOOK), "http.status@1,code=503,times=always")
    for _ in range(20):
        play.send(LOOK.request, after=pause)

    assert (play.end(exit_code=1, stopped=stopped).verdict == "storm") is is_storm


DATED = {"date": "Tue, 14 Nov 2023 10:00:00 GMT", "retry-after": "Tue, 14 Nov 2023 10:00:10 GMT"}


@pytest.mark.parametrize(
    ("status", "headers", "edit", "waited", "is_storm"),
    [
        (429, {"retry-after": "10"}, 0, 8.9, True),
        (429, {"retry-after": "10"}, 0, 9.0, False),
        (429, {"retry-after": "10"}, 0, 0, True),
        (429, DATED, 0, 7.9, True),
        (429, DATED, 0, 8.0, False),
        (429, {"retry-after": "10"}, None, 1, False),
        (202, {"retry-after": "10"}, 0, 1, False),
    ],
)
def test_a_retry_must_wait_most_of_what_an_injected_refusal_asks(status, headers, edit, waited, is_storm):
    refusal = Response(status, Headers.of(headers.items()))
    first = replace(LOOK, response=refusal, served=Served(Label.EXACT, 1, edit=edit), started=5)
    retry = replace(LOOK, started=5 + waited, served=Served(Label.EXACT, 1))

    result = judge(Play(recording(LOOK)).baseline, replace(recording(), exchanges=(first, retry)))

    assert (result.verdict == "storm") is is_storm
