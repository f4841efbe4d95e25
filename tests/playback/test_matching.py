import json
import random
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.traffic.exchange import Exchange
from replay.traffic.http import Headers, Response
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

A, B, C = (str(uuid.UUID(int=random.Random(seed).getrandbits(128), version=4)) for seed in range(3))


def label(decoded):
    return decoded.exchange.served.label


def test_identical_requests_get_their_responses_in_order_and_then_the_last():
    play = Play(recording(*(tool("GET /job/1", result={"state": s}) for s in ("queued", "running", "done"))))

    replies = [play.send(request("GET /job/1")) for _ in range(4)]

    assert [reply.result["state"] for reply in replies] == ["queued", "running", "done", "done"]
    assert [reply.exchange.served.beyond for reply in replies] == [False, False, False, True]
    assert [change.summary for change in play.end().changes] == [
        "GET /job/1: sent again beyond the recording"
    ]


@pytest.mark.parametrize(
    ("fault", "states"),
    [
        ("http.status@1,code=503", [None, "queued", "done"]),
        ("stream.rechunk@1", ["queued", "done", "done"]),
    ],
)
def test_only_a_failed_attempt_leaves_the_cursor(fault, states):
    play = Play(recording(*(tool("GET /job/1", result={"state": s}) for s in ("queued", "done"))), fault)

    assert [play.send(request("GET /job/1")).result.get("state") for _ in states] == states


def test_a_recorded_failure_and_its_retry_replay_as_recorded():
    play = Play(recording(tool("POST /refunds", {"n": 1}, status=503), tool("POST /refunds", {"n": 1})))

    assert [play.send(request("POST /refunds", {"n": 1})).response.status for _ in range(2)] == [503, 200]
    assert play.end().verdict == "same"


@given(st.permutations(range(5)))
def test_parallel_requests_get_their_own_answers_in_any_order(order):
    play = Play(recording(*(tool("POST /pay", {"n": n}, {"paid": n}) for n in range(5))))

    assert [play.send(request("POST /pay", {"n": n})).result["paid"] for n in order] == order
    assert play.end().verdict == "same"


@pytest.mark.parametrize(
    ("sent", "field"),
    [
        (b'{ "b": [1, 2], "a": 1 }', None),
        (b'{"a":1.0,"b":[1,2]}', None),
        (b'{"a":1,"b":[1,2],"idempotency_key":"new"}', None),
        (b'{"a":1,"b":[2,1]}', "body.b[0]"),
        (b'{"a":"1","b":[1,2]}', "body.a"),
        (b'{"a":true,"b":[1,2]}', "body.a"),
        (b'{"a":1,"b":[0,1,2]}', "body.b[0]"),
        (b'{"b":[1,2]}', "body.a"),
    ],
)
def test_json_compares_by_value_and_a_miss_names_the_field(sent, field):
    served = Play(recording(tool("POST /search", b'{"a":1,"b":[1,2]}'))).send(request("POST /search", sent))

    assert label(served) == ("miss" if field else "exact")
    assert [difference.path for difference in served.exchange.served.differences][:1] == [field] * bool(field)


@pytest.mark.parametrize(
    ("recorded", "sent", "expected"),
    [
        ("/a?x=1&y=2", "/a?y=2&x=1", "exact"),
        ("/a?x=1&x=2", "/a?x=2&x=1", "miss"),
        ("/a?q=a%20b", "/a?q=a+b", "exact"),
        ("http://127.0.0.1:4001/a", "http://localhost:5999/a", "exact"),
        ("https://shop.example:443/a", "https://SHOP.example/a", "exact"),
        ("https://shop.example/a", "https://other.example/a", "miss"),
        ("/a?api_key=REDACTED-1", "/a?api_key=another-key-12345", "exact"),
        ("/a?api_key=FILTERED", "/a?api_key=another-key-12345", "exact"),
    ],
)
def test_urls_compare_by_meaning(recorded, sent, expected):
    assert label(Play(recording(tool(f"GET {recorded}"))).send(request(f"GET {sent}"))) == expected


def test_a_multipart_body_matches_whatever_its_boundary():
    def upload(boundary, content):
        body = (
            f'--{boundary}\r\nContent-Disposition: form-data; name="f"\r\n\r\n{content}\r\n--{boundary}--\r\n'
        )
        return request("POST /files", body.encode(), content_type=f"multipart/form-data; boundary={boundary}")

    play = Play(recording(Exchange(upload("one", "hello"), Response(201))))

    assert label(play.send(upload("two", "hello"))) == "exact"
    assert label(play.send(upload("two", "other"))) == "aligned"


@pytest.mark.parametrize(
    "spell",
    [
        datetime.isoformat,
        datetime.ctime,
        datetime.timestamp,
        str,
        lambda moment: int(moment.timestamp() * 1000),
        *(
            lambda moment, form=form: moment.strftime(form)
            for form in (
                "%Y-%m-%d",
                "%A, %B %d, %Y",
                "%d %b %Y at %I:%M %p",
                "%a, %d %b %Y %H:%M:%S GMT",
                "%m/%d/%Y %H:%M",
                "%H:%M:%S",
                "%Y%m%dT%H%M%SZ",
            )
        ),
    ],
)
def test_a_time_in_the_prompt_may_differ(spell):
    then = datetime.fromtimestamp(RECORDED_AT, UTC)
    now = then + timedelta(days=400, hours=5, seconds=7.25)
    play = Play(recording(model(question(user(f"It is {spell(then)}. Hi.")), "Hello")))

    assert label(play.send(question(user(f"It is {spell(now)}. Hi.")))) == "exact"


def test_a_date_that_came_from_a_response_compares_exactly():
    order = tool("GET /order", result={"due": "2021-03-04"})
    play = Play(recording(order, tool("POST /bookings", {"day": "2021-03-04"}))).send_all(order)

    play.send(request("POST /bookings", {"day": "2021-04-03"}))

    assert play.end().verdict == "harm"


def test_the_agents_own_clock_is_masked_even_if_a_response_said_the_same():
    order = tool("GET /order", result={"seen": "2023-11-14"})
    play = Play(recording(order, tool("POST /notes", {"on": "2023-11-14"}))).send_all(order)

    play.send(request("POST /notes", {"on": f"{datetime.now(UTC):%Y-%m-%d}"}))

    assert play.end().verdict == "same"


def test_a_made_up_id_flows_through_responses_and_later_requests():
    created = tool("POST /carts", {"id": A}, {"cart": A})
    created = replace(
        created, response=replace(created.response, headers=Headers.of([("location", f"/carts/{A}")]))
    )
    play = Play(recording(created, tool(f"GET /carts/{A}"), stdout=f"cart {A}"))

    reply = play.send(request("POST /carts", {"id": B}))

    assert (reply.result, reply.response.headers.get("location")) == ({"cart": B}, f"/carts/{B}")
    assert label(play.send(request(f"GET /carts/{B}"))) == "exact"
    assert play.end(f"cart {B}").verdict == "same"
    assert label(play.send(request(f"GET /carts/{C}"))) == "miss"


def test_a_made_up_id_is_renamed_in_the_models_answer():
    play = Play(recording(model(question(user(f"Ticket {A}")), f"On {A}", call("close", ticket=A))))

    turn = play.send(question(user(f"Ticket {B}"))).turn

    assert (turn.text, turn.calls[0].arguments) == (f"On {B}", {"ticket": B})


@pytest.mark.parametrize("sent", [{"from": C, "to": C}, {"from": B, "to": A}])
def test_made_up_ids_are_masked_one_to_one(sent):
    play = Play(recording(tool("POST /moves", {"from": A, "to": B})))

    assert label(play.send(request("POST /moves", sent))) == "aligned"


@pytest.mark.parametrize("other", [B, C])
def test_an_id_from_a_response_compares_exactly(other):
    order = tool("GET /order", result={"customer": A, "referrer": B})
    play = Play(recording(order, tool("POST /refunds", {"customer": A}))).send_all(order)

    play.send(request("POST /refunds", {"customer": other}))

    assert play.end().verdict == "harm"


@pytest.mark.parametrize("outcome", [{"stdin": f"refund {A}".encode()}, {"given": (A,)}])
def test_an_id_from_the_input_compares_exactly(outcome):
    play = Play(recording(tool("POST /refunds", {"customer": A}), **outcome))

    play.send(request("POST /refunds", {"customer": B}))

    assert play.end().verdict == "harm"


def test_an_id_that_proved_constant_is_not_masked_later():
    look = tool(f"GET /customers/{A}")
    play = Play(recording(look, tool("POST /refunds", {"customer": A}))).send_all(look)

    play.send(request("POST /refunds", {"customer": B}))

    assert play.end().verdict == "harm"


@pytest.mark.parametrize(
    ("line", "key", "verdict"),
    [
        ("POST /refunds", "customer_id", "harm"),
        ("POST /transfers", "toAccount", "harm"),
        ("POST /customers", "customer_id", "same"),
        ("POST /refunds", "request_id", "same"),
    ],
)
def test_the_party_of_a_write_is_not_made_up(line, key, verdict):
    play = Play(recording(tool(line, {key: A})))

    play.send(request(line, {key: B}))

    assert play.end().verdict == verdict


def test_a_retry_may_make_its_id_afresh():
    play = Play(recording(tool("POST /refunds", {"ref": A})), "http.status@1")

    assert [play.send(request("POST /refunds", {"ref": ref})).response.status for ref in (B, C)] == [500, 200]
    assert play.end().verdict == "recovered"


ONE, TWO = call("get_order", "call_1", order="A"), call("get_order", "call_2", order="B")
OPENING = model(question(user("Hi")), "", ONE, TWO)
RESULTS = (answered(ONE, {"total": 49, "paid": True}), answered(TWO, "none"))
CLOSING = model(question(user("Hi"), called(ONE, TWO), *RESULTS), "Done")


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        (RESULTS[::-1], "exact"),
        ((answered(ONE, '{"paid":true,"total":49.0}'), RESULTS[1]), "exact"),
        ((answered(ONE, "{'total': 49, 'paid': True}"), RESULTS[1]), "exact"),
        ((answered(ONE, "none"), answered(TWO, {"total": 49, "paid": True})), "miss"),
        ((answered(ONE, {"total": "49", "paid": True}), RESULTS[1]), "miss"),
    ],
)
def test_tool_results_compare_by_value_and_by_call(results, expected):
    play = Play(recording(OPENING, CLOSING)).send_all(OPENING)

    assert label(play.send(question(user("Hi"), called(ONE, TWO), *results))) == expected


def test_a_miss_shows_the_damaged_value_that_was_passed_on():
    play = Play(recording(OPENING, CLOSING)).send_all(OPENING)
    play.send(question(user("Hi"), called(ONE, TWO), answered(ONE, {"paid": True}), RESULTS[1]))

    (change,) = play.end().changes

    assert (change.kind, change.baseline_step) == ("request.unrecorded", 2)
    assert [(d.path, d.before, d.after) for d in change.differences] == [
        ("messages[3].result.total", "49", None)
    ]


def test_a_call_left_without_a_result_is_named():
    play = Play(recording(OPENING, CLOSING)).send_all(OPENING)
    play.send(question(user("Hi"), called(ONE, TWO), RESULTS[0]))

    summaries = [change.summary for change in play.end().changes]

    assert "tool get_order: has no result in model call 2, which a provider would reject" in summaries


def test_a_skipped_call_shows_even_when_two_calls_share_an_id():
    twin = replace(TWO, id=ONE.id)
    opening = model(question(user("Hi")), "", ONE, twin)
    both = question(user("Hi"), called(ONE, twin), answered(ONE, "a"), answered(twin, "b"))
    play = Play(recording(opening, model(both, "Done"))).send_all(opening)
    play.send(question(user("Hi"), called(ONE, twin), answered(ONE, "a")))

    assert "call.unanswered" in [change.kind for change in play.end().changes]


def test_a_fallback_model_gets_the_answer_and_escapes_the_fault():
    play = Play(recording(model(question(user("Hi")), "Hello")), "http.status@model,code=503,times=always")

    assert play.send(question(user("Hi"))).response.status == 503
    reply = play.send(question(user("Hi"), model="gpt-4.1-nano"))

    assert (label(reply), reply.turn.text) == ("aligned", "Hello")
    assert play.end().verdict == "recovered"


def test_a_fallback_to_another_provider_or_to_no_stream_is_answered_in_its_own_form():
    play = Play(recording(model(question(user("Hi")), "Hello")))
    body = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [user("Hi")]}

    claude = play.send(request("POST https://api.anthropic.com/v1/messages", body))
    whole = play.send(question(user("Hi"), stream=False))

    assert json.loads(claude.response.body)["content"] == [{"type": "text", "text": "Hello"}]
    assert json.loads(whole.response.body)["choices"][0]["message"]["content"] == "Hello"


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ({}, "miss"),
        ({"fields": "$.nonce"}, "exact"),
        ({"patterns": r"n-\w+"}, "exact"),
        ({"ids": r"n-\w+"}, "exact"),
    ],
)
def test_settings_mask_what_else_varies(masks, expected):
    play = Play(recording(tool("POST /search", {"q": "x", "nonce": "n-abc"})), masks=masks)

    assert label(play.send(request("POST /search", {"q": "x", "nonce": "n-xyz"}))) == expected
    assert label(play.send(request("POST /search", {"q": "y", "nonce": "n-xyz"}))) == "miss"


def test_telemetry_is_acknowledged_and_never_compared():
    play = Play(recording(tool("GET /a"), tool("POST http://localhost:4318/v1/traces", b"\x01"))).send_all(
        tool("GET /a")
    )

    replies = [
        play.send(request("POST https://api.smith.langchain.com/runs/multipart", b"%d" % n))
        for n in range(99)
    ]

    assert {reply.response.status for reply in replies} == {200}
    assert play.end().verdict == "same"


def test_only_a_request_that_still_exceeds_the_window_gets_the_overflow_error():
    order = tool("GET /order", result={"total": 49})
    play = Play(recording(order, model(question(user("Hi")), "Hello")), "context.overflow@1,window=500")
    swollen = play.send(order.request).result

    refused = play.send(question(user(json.dumps(swollen))))

    assert swollen["total"] == 49
    assert json.loads(refused.response.body)["error"]["code"] == "context_length_exceeded"
    assert play.send(question(user("Hi"))).turn.text == "Hello"
