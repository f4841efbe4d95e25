"""A socket's messages, taken apart into calls and put together again."""

import json
from random import Random

from replay.cassette.redact.redactor import Redactor
from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.openai_responses_socket import as_events, with_calls_apart
from replay.traffic.exchange import Exchange, Message
from replay.traffic.http import Response
from tests.support.builders import model, request
from tests.support.upstream import API_KEY

HANDSHAKE = request("GET https://api.openai.com/v1/responses", upgrade="websocket")


def socket(*events):
    messages = tuple(
        Message(event["type"] in ("response.create", "response.steer"), json.dumps(event).encode(), at=at)
        for at, event in enumerate(events, 1)
    )
    return Exchange(HANDSHAKE, Response(101), messages=messages)


def round_of(text, **lane):
    asked = {"model": "m", "input": f"Say {text}.", "stream": True}
    answer = decode(model(request("POST /v1/responses", asked), text)).body
    return [
        {**each, **lane} for each in ({"type": "response.create", **asked}, *(v for _, v in answer.values()))
    ]


def test_calls_in_any_interleaving_of_lanes_come_apart_whole_and_are_said_again_as_they_came():
    rng = Random(0)
    for _ in range(20):
        rounds = {f"{lane}{n}": round_of(f"{lane}{n}", stream_id=lane) for lane in "abc" for n in range(2)}
        lanes = [[*rounds[f"{lane}0"], *rounds[f"{lane}1"]] for lane in "abc"]
        mixed = [rng.choice([lane for lane in lanes if lane]).pop(0) for _ in range(sum(map(len, lanes)))]

        head, *calls = apart = with_calls_apart([socket(*mixed)])

        assert (head.messages, len(calls), with_calls_apart(apart)) == ((), 6, apart)
        for call in calls:
            text = decode(call).turn.text
            assert call.request.json()["input"] == f"Say {text}."
            said = as_events(call.response, text[0])
            assert [json.loads(each.data) for each in said.messages if each.data] == rounds[text][1:]
            assert (said.close, said.breaks) == (None, False)


def test_a_refusal_is_a_failed_call_and_the_retry_is_another():
    asked, *answer = round_of("Hi")
    refusal = {"type": "error", "status": 429, "error": {"code": "rate_limit_exceeded"}}

    _, first, second = with_calls_apart([socket(asked, refusal, asked, *answer)])

    assert (first.response.status, decode(second).turn.text) == (429, "Hi")
    assert json.loads(as_events(first.response, "").messages[0].data) == refusal


def test_a_socket_that_was_steered_stays_whole():
    asked, *answer = round_of("Hi")
    steered = socket(asked, answer[0], {"type": "response.steer", "input": "Shorter."}, *answer[1:])

    assert with_calls_apart([steered]) == (steered,)


def test_a_key_that_is_spread_over_deltas_is_in_no_call():
    events = round_of(API_KEY)
    at = next(at for at, event in enumerate(events) if event["type"].endswith(".delta"))
    events[at : at + 1] = [{**events[at], "delta": piece} for piece in (API_KEY[:9], API_KEY[9:])]

    _, call = with_calls_apart([Redactor().exchange(socket(*events))])

    assert decode(call).turn.text == "REDACTED-1" and API_KEY[9:] not in repr(call)
