"""What Replay says of traffic that it cannot read, and of traffic that only looks like a model's."""

from dataclasses import replace

import pytest

from replay.judge.modes import Mode
from replay.judge.rules import USUAL, in_mode
from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.report.conversation import conversation_json
from replay.settings.schema import Settings
from replay.trace.nature import Nature
from replay.traffic.exchange import Exchange, Message
from replay.traffic.http import Response
from tests.support.builders import Play, model, question, recording, request, tool, user

ASKED = {"model": "m-7b", "messages": [user("Refund order 7?")], "max_tokens": 99}
OPENAI = {"user_agent": "OpenAI/Python 3.76.1"}


def step_of(exchange):
    return Baseline(recording(exchange), Settings()).trace.steps[0]


def compared(before, after, mode=Mode.STRICT, **settings):
    baseline = Baseline(recording(before, stdout="Done."), Settings.model_validate(settings))
    return judge(baseline, recording(after, stdout="Done."), in_mode(mode) if mode else USUAL)


def unknown(amount):
    return tool("POST /ml/v1/text/chat", ASKED, {"said": f"refund {amount}"})


def socket(amount):
    said = (Message(True, b'{"ask": "Refund?"}'), Message(False, b'{"refund": %d}' % amount))
    return Exchange(request("GET /realtime", upgrade="websocket"), Response(101), messages=said)


def garbled(amount):
    return replace(model(question(user("Refund?"))), response=Response.of_json(200, {"said": amount}))


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/ml/v1/text/chat", ASKED),
        ("/ml/v1/text/generation", {"input": "Hi", "model_id": "m", "parameters": {"max_new_tokens": 9}}),
        ("/generate", {"inputs": "Hi", "parameters": {"max_new_tokens": 9}}),
        ("/completion", {"prompt": "Hi", "n_predict": 9}),
        ("/v1/complete", {"model": "claude-2", "prompt": "Human: Hi", "max_tokens_to_sample": 9}),
        ("/api/v1/services/aigc/generation", {"model": "qwen", "input": {"messages": [user("Hi")]}}),
    ],
)
def test_a_model_api_that_no_codec_knows_is_no_write(path, body):
    step = step_of(tool(f"POST {path}", body))

    assert (step.nature, step.classed.why) == (Nature.READ, "an unknown model API")


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/conversations", {"subject": "Where is my order?"}),
        ("/conversations/17/items", {"text": "On its way."}),
        ("/crm/interactions", {"customer": 7, "input": "a call"}),
        ("/tasks/7/completions", {"prompt": "Done?", "by": 3}),
        ("/v1/chat", {"channel": "sales", "message": "Hello"}),
        ("/v2/chat", {"channel": "sales", "messages": ["Hello"]}),
        ("/cars", {"model": "Golf", "text": "As new"}),
        ("/transcripts", {**ASKED, "messages": [user("Hi"), {"role": "assistant", "content": "Hello"}]}),
        ("/prompts", {"name": "greeting", "model": "m", "prompt": "Hi", "max_tokens": 9}),
    ],
)
def test_a_service_with_a_models_words_still_gets_a_write(path, body):
    assert step_of(tool(f"POST {path}", body)).nature is Nature.EFFECT


def test_the_settings_overrule_the_guess_that_it_is_a_model():
    assert (
        compared(
            unknown(49), tool("POST /ml/v1/text/chat", ASKED | {"n": 2}), effects={"writes": ["POST /ml/*"]}
        ).verdict
        == "harm"
    )


def test_an_unknown_model_api_may_be_asked_again():
    play = Play(recording(unknown(49), stdout="Done."), "http.reset@1").send_all().send_all()

    assert play.end().verdict == "recovered"


@pytest.mark.parametrize("mode", [None, Mode.STRICT])
@pytest.mark.parametrize("traffic", [unknown, socket, garbled])
def test_no_verdict_speaks_for_traffic_that_cannot_be_read(traffic, mode):
    alike, other = (compared(traffic(49), traffic(amount), mode) for amount in (49, 4900))

    assert alike.verdict == "same" and "cannot read" in alike.summary and "decisions" not in alike.summary
    assert other.verdict == "unclear" and "where the runs differ" in other.summary


def test_a_replay_does_not_claim_the_same_decisions_either():
    result = Play(recording(unknown(49), stdout="Done.")).send_all().end()

    assert result.summary == (
        "the same requests, effects and output; Replay cannot read the model API at POST /ml/v1/text/chat"
    )


@pytest.mark.parametrize("traffic", [unknown, socket])
@pytest.mark.parametrize("way", ["reads", "ignored"])
def test_naming_it_in_the_settings_settles_it_as_the_report_says(traffic, way):
    named = {way: ["POST /ml/*", "GET /realtime"]}

    assert f"effects.{way}" in compared(traffic(49), traffic(4900)).cause.settles
    assert compared(traffic(49), traffic(4900), effects=named).verdict == "same"


@pytest.mark.parametrize(
    "line",
    [
        "POST /v1/conversations",
        "POST /v1/conversations/conv_1/items",
        "DELETE /v1/conversations/conv_1/items/msg_1",
        "POST /v1/responses/resp_1/cancel",
        "DELETE /v1/responses/resp_1",
    ],
)
def test_the_providers_store_is_no_write_and_takes_what_was_not_recorded(line):
    assert step_of(tool(line, {}, **OPENAI)).nature is Nature.PROTOCOL
    play = Play(recording(unknown(49), stdout="Done.")).send_all()

    assert play.send(request(line, {"items": [user("Hi")]}, **OPENAI)).succeeded
    assert play.end().verdict == "same"


def test_an_unknown_model_api_is_shown_as_unknown():
    (shown,) = conversation_json(Baseline(recording(unknown(49)), Settings()).trace)["exchanges"]

    assert (shown["protocol"], shown["class"]) == ("unknown", "read")
