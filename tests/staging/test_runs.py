"""Naming and summarising runs."""

import base64
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.settings.schema import Settings
from replay.staging.runs import RunTags, file_stem, split_base_url, summarise, tags_of
from replay.trace.build import build_trace
from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import Stop, Turn
from replay.traffic.exchange import Exchange
from replay.traffic.http import Ending, Headers, Response
from tests.support.builders import call, model, question, recording, tool, user

ASKED = question(user("Where is order 1?"))
LOOKS_UP, ANSWERS = model(ASKED, "", call("get_order", id="c1")), model(ASKED, "On its way.")
CUT = Exchange(ASKED, compose(codec_for(ASKED), ASKED, Turn("On its", stop=Stop.LENGTH)))
FAILS = Exchange(ASKED, Response.of_json(503, {"error": {"message": "down"}}))
STALLS = Exchange(ASKED, Response(0, ending=Ending.STALL))


def summary(*exchanges, over=True):
    trace = build_trace(replace(recording(*exchanges), outcome=None), Settings())
    return summarise(RunTags("a"), trace, over=over)


def test_the_header_outranks_the_base_url_and_that_the_proxy_user():
    login = Headers.of([("Proxy-Authorization", f"Basic {base64.b64encode(b'user:secret').decode()}")])
    named = Headers.of([("replay-run", "header")])

    assert tags_of(named, login, "base").name == "header"
    assert tags_of(Headers(), login, "base").name == "base"
    assert tags_of(Headers(), login).name == tags_of(login).name == "user"


@pytest.mark.parametrize(
    ("target", "split"),
    [
        ("/run/a%2Fb/v1/messages?x=1", ("a/b", "/v1/messages?x=1")),
        ("/v1/run/a/chat/completions", ("a", "/v1/chat/completions")),
        ("/run/a?x=1", ("a", "/?x=1")),
        ("/jobs/run/7", ("", "/jobs/run/7")),
    ],
)
def test_a_base_url_names_the_run(target, split):
    assert split_base_url(target) == split


@given(st.text(max_size=400))
def test_any_name_is_bounded_and_makes_a_harmless_file_name_of_its_own(name):
    headers = Headers.of((key, name) for key in ("Replay-Run", "traceparent"))

    assert len(tags_of(headers, Headers.of([("Proxy-Authorization", f"Basic {name}")])).name) <= 200
    assert tags_of(Headers.of([("Proxy-Authorization", f"Basic {name}")])).traceparent == ""
    assert re.fullmatch(r"\w[\w-]{12,73}", file_stem(name), re.ASCII)
    assert file_stem(f"{name}a").lower() != file_stem(f"{name}A").lower()


@pytest.mark.parametrize(
    ("exchanges", "meanwhile", "at_last"),
    [
        ([FAILS, ANSWERS], "completed", "completed"),
        ([LOOKS_UP, tool("GET /orders/1")], "open", "orphaned"),
        ([CUT], "open", "failed"),
        ([CUT, ANSWERS], "completed", "completed"),
        ([model(ASKED, "")], "open", "failed"),
        ([STALLS], "open", "orphaned"),
        ([FAILS, FAILS], "open", "failed"),
    ],
)
def test_a_run_is_judged_by_its_last_model_call(exchanges, meanwhile, at_last):
    assert (summary(*exchanges, over=False).state, summary(*exchanges).state) == (meanwhile, at_last)


def test_an_answer_through_a_closing_tool_completes_the_run():
    run = summary(model(question(user("Hi")), "", call("final_answer", answer="Refunded.")))

    assert (run.state, run.answer) == ("completed", "Refunded.")


def test_polling_is_no_retry():
    run = summary(tool("GET /job", status=500), tool("GET /job"), tool("GET /job"))

    assert (run.tool_calls, run.tool_errors, run.retries) == (3, 1, 1)


def test_an_unknown_price_is_not_zero_and_a_rejected_request_is_free():
    assert summary(ANSWERS, model(question(user("Hi"), model="home-made"), "Hi.")).cost is None
    assert summary(FAILS, ANSWERS).cost == summary(ANSWERS).cost > 0


def test_a_private_model_costs_what_the_settings_say():
    asked = replace(ASKED, body=ASKED.body.replace(b'"model"', b'"model": "acme-own", "was"'))
    said = {"role": "assistant", "content": "On its way."}
    answer = {
        "model": "acme-own",
        "choices": [{"index": 0, "message": said, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
    }
    settings = Settings.model_validate({"prices": {"acme-*": {"input": 2, "output": 10}}})
    trace = build_trace(recording(Exchange(asked, Response.of_json(200, answer))), settings)

    assert summarise(RunTags(), trace, over=True).cost is None
    assert summarise(RunTags(), trace, over=True, prices=settings.prices).cost == pytest.approx(0.003)
