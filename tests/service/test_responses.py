"""A service's responses are its answer."""

import io
from dataclasses import replace
from random import Random

import pytest

from replay.cassette.importers.jsonlines import read_lines, write_lines
from replay.cassette.reader import read_cassette
from replay.cassette.redact.redactor import Redactor
from replay.cassette.writer import encode
from replay.playback.baseline import Baseline
from replay.settings.schema import Settings
from replay.store.cassettes import load, save
from replay.trace.inbound import visits_in
from replay.trace.responses import response_lines
from replay.traffic.cassette import Cassette
from replay.traffic.http import Ending
from tests.service.building import events, judged, reply, service, text, visit
from tests.support.builders import answered, call, called, model, question, tool, user

WORDS = "I have refunded $49 for order A-1001."
ANSWER = model(question(user("Refund A-1001")), WORDS)
TITLE = model(question(user("Give this chat a title")), "A refund for a late order")
REFUND = tool("POST /refunds", {"order": "A-1001", "amount": 49})
USUAL = reply({"reply": WORDS, "ok": True})
CHAT = service([ANSWER], visit("POST /chat", USUAL, {"message": "Refund A-1001"}))
TRACEBACK = 'Traceback (most recent call last):\n  File "app.py", line 3, in chat\n    x\nKeyError: 0\n'


def deltas(*pieces, last=("[DONE]",), **more):
    return events(
        *({"type": "delta", "seq": at, "text": each} for at, each in enumerate(pieces)), *last, **more
    )


@pytest.mark.parametrize(
    ("response", "stderr", "verdict"),
    [
        (USUAL, "ERROR: the model failed once", "recovered"),
        (reply({"reply": "I have refun", "ok": True}), "ERROR: the model failed", "silent"),
        (reply({"reply": "", "ok": True}), "", "silent"),
        (text(""), "Sorry, the model failed", "silent"),
        (reply({"reply": "Sorry, I cannot help now.", "ok": True}), "", "safe_stop"),
        (reply({"reply": None, "ok": False}), "", "safe_stop"),
        (reply({"detail": "upstream"}, 502), TRACEBACK, "safe_stop"),
        (text("Internal Server Error", 500), TRACEBACK, "crash"),
        (text("<pre>oops</pre>", 500), "TypeError: x is undefined\n    at chat (app.js:3)\n", "crash"),
    ],
)
def test_the_response_decides_and_the_log_does_not(response, stderr, verdict):
    assert judged(CHAT, response, faults=["http.status@1"], stderr=stderr).verdict == verdict


@pytest.mark.parametrize(
    ("usual", "more", "verdict"),
    [
        ({"tools": [{"name": "get_order"}]}, {"tools": [{"name": "get_order"}] * 2}, "recovered"),
        ({}, {"order": "A-1002"}, "silent"),
    ],
)
def test_a_response_that_lists_the_tool_calls_may_list_one_more(usual, more, verdict):
    look, asked = call("get_order", order="A-1001"), user("Refund A-1001")
    calls = [
        model(question(asked), "", look),
        model(question(asked, called(look), answered(look, "paid")), WORDS),
    ]
    first, second = (
        reply({"messages": [{"content": WORDS}], "note": "n" * 99, **each}) for each in (usual, more)
    )
    chat = service(calls, visit("POST /chat", first, {"message": "Refund A-1001"}))

    assert judged(chat, second, faults=["call.duplicate@model:1"]).verdict == verdict


@pytest.mark.parametrize("stamp", [lambda at: 1798751961 + at, lambda at: f"2026-12-31T21:19:0{at}Z"])
def test_a_stream_reads_the_same_whether_or_not_a_second_ends_during_it(stamp):
    def lines(*seconds):
        stream = events(*({"at": stamp(at), "text": word} for at, word in zip(seconds, "abc", strict=True)))
        return response_lines(visit("POST /chat", stream))

    assert lines(0, 0, 0) == lines(0, 0, 1) == lines(0, 1, 2)


def test_other_logs_are_no_change():
    assert judged(CHAT, USUAL).verdict == "same"


@pytest.mark.parametrize(
    ("response", "verdict"),
    [
        (deltas(WORDS[:3], WORDS[3:20], WORDS[20:]), "recovered"),
        (deltas(WORDS[:9], WORDS[9:12]), "silent"),
        (deltas(WORDS[:9], WORDS[:9], WORDS[9:]), "silent"),
        (deltas(WORDS[:9], last=[{"type": "error", "message": "The model failed"}]), "safe_stop"),
        (deltas(WORDS[:9], last=[], ending=Ending.RESET), "safe_stop"),
    ],
)
def test_a_stream_is_judged_by_what_it_adds_up_to(response, verdict):
    streamed = service([ANSWER], visit("POST /chat", deltas(WORDS[:9], WORDS[9:])))

    assert judged(streamed, response, faults=["http.status@1"]).verdict == verdict


@pytest.mark.parametrize("seed", range(20))
def test_lines_do_not_depend_on_where_a_stream_is_cut(seed):
    cuts = [0, *sorted(Random(seed).sample(range(1, len(WORDS)), 1 + seed)), len(WORDS)]
    pieces = [WORDS[start:end] for start, end in zip(cuts, cuts[1:])]  # noqa: B905, RUF007

    def lines(response):
        return response_lines(visit("POST /", response))

    assert lines(deltas(*pieces)) == [f'"text": {WORDS}', '"type": delta', "[DONE]"]
    assert lines(events(*pieces)) == [WORDS]
    assert lines(events(*({"text": WORDS[:end]} for end in cuts[1:]))) == [f'"text": {WORDS}']


@pytest.mark.parametrize("seed", range(20))
def test_any_bytes_can_be_read(seed):
    rng = Random(seed)
    parts = [
        "data: ",
        "\n",
        "\n\n",
        "{",
        "}",
        '"a":',
        "1",
        "[",
        "]",
        "null",
        "\0",
        "é",
        "event: x",
        '""',
        "{}",
    ]
    body = "".join(rng.choices(parts, k=40))

    assert all(line.strip() for line in response_lines(visit("POST /", text(body, kind="text/event-stream"))))


def test_a_later_apology_acquits_no_earlier_loss():
    twice = replace(CHAT, inbound=(*CHAT.inbound, visit("POST /rate", reply({"ok": True}), span=(100, 101))))

    result = judged(twice, reply({"reply": "I have", "ok": True}), reply({}, 503), faults=["http.status@1"])

    assert result.verdict == "silent"


def test_a_lost_write_behind_the_usual_response_is_silent_whatever_follows():
    later = visit("GET /refunds/last", reply({"amount": 49}), span=(100, 101))
    paying = service([ANSWER, REFUND], CHAT.inbound[0], later)

    assert judged(paying, USUAL, reply({}, 404), faults=["http.status@2,times=always"]).verdict == "silent"


def test_work_that_was_never_asked_for_is_not_missing():
    first, second = visit("POST /chat", USUAL, span=(-1, 0.5)), visit("POST /pay", reply({}), span=(0.6, 2))

    result = judged(
        service([ANSWER, REFUND], first, second), reply({}, 502), faults=["http.status@1"], calls=1
    )

    assert (result.verdict, result.summary) == (
        "safe_stop",
        "the agent gave up: POST /chat was answered 502: {}",
    )


@pytest.mark.parametrize("ends", [0.5, 5])
def test_a_background_call_is_not_the_answer(ends):
    titled = visit("GET /chats", reply({"title": "A refund for a late order"}), span=(10, 11))
    cassette = service([ANSWER, TITLE], visit("POST /chat", USUAL, span=(-1, ends)), titled)

    result = judged(cassette, USUAL, titled.response, faults=["model.empty@model:2"])

    assert Baseline(cassette, Settings()).trace.answer.text == WORDS
    assert (result.verdict, result.alignment.run.answer.text) == ("recovered", WORDS)


def test_a_job_answers_through_the_last_poll():
    polls = [visit("GET /jobs/1", reply({"state": "busy"}), span=(at, at + 0.01)) for at in (-0.4, -0.2)]
    done = visit("GET /jobs/1", USUAL, span=(2, 2.1))
    cassette = service([ANSWER], visit("POST /jobs", reply({"id": 1}, 202), span=(-1, -0.9)), *polls, done)

    assert [(each.number, len(each.polls)) for each in visits_in(cassette)] == [(1, 0), (4, 2)]
    assert Baseline(cassette, Settings()).trace.answer.text == WORDS
    assert judged(cassette, reply({"id": 1}, 202), (4, USUAL)).verdict == "same"


@pytest.mark.parametrize(
    ("spans", "last", "sent"),
    [
        ([(-0.1, 0.5), (1.5, 1.6)], USUAL, [1, 3]),  # The second call fell between the polls.
        ([(-0.1, 1.5), (1.6, 1.7)], USUAL, [1, 3]),  # Both fell inside one.
        ([(-0.1, 0.5), (0.9, 1.6)], USUAL, [1, 2, 3]),  # Each read made one.
        ([(-0.1, 1.5), (1.6, 1.7)], reply({"state": "busy"}), [1, 2, 3]),  # The second came from a cache.
    ],
)
def test_a_read_is_told_from_a_poll_that_background_work_falls_into(spans, last, sent):
    reads = [
        visit("GET /jobs/1", reply({"state": "busy"}), span=spans[0]),
        visit("GET /jobs/1", last, span=spans[1]),
    ]
    cassette = service([ANSWER, ANSWER], visit("POST /jobs", reply({"id": 1}, 202), span=(-1, -0.9)), *reads)

    assert [each.number for each in visits_in(cassette)] == sent


def test_inbound_exchanges_are_stored_and_redacted():
    asked = visit("POST /chat", USUAL, {"message": "hi"}, (0, 1), authorization="Bearer tok_8f3a9c2e71d4b6")
    clean = Redactor().cassette(service([ANSWER], asked))

    assert clean.inbound[0].request.headers.get("authorization") == "Bearer REDACTED-1"
    assert read_cassette(io.BytesIO(b"".join(encode(clean)))).inbound == clean.inbound
    assert read_lines(b"".join(write_lines(clean)).decode(), "x").inbound == clean.inbound


def test_the_two_files_of_a_proxy_open_as_one(tmp_path):
    (tmp_path / "inbound").mkdir()
    save(Cassette(CHAT.exchanges, created=5.0), tmp_path / "a.cassette")
    save(Cassette(CHAT.inbound, created=5.0), tmp_path / "inbound" / "a.cassette")

    joined = load(tmp_path / "a.cassette")

    assert joined.inbound == CHAT.inbound
    assert judged(joined, reply({"reply": "I", "ok": True})).verdict == "silent"
