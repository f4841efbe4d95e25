"""What the model is asked, and the key under which its answer is kept. No socket is involved."""

import json
import operator
import time
import uuid
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from replay.errors import ReplayError
from replay.judge.spread import Rate, chance_of
from replay.judge.verdict import Verdict
from replay.playback.differences import differences
from replay.runner.fallback.outgoing import outgoing
from replay.store.continuations import Continuations
from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.decoded import decode
from replay.traffic.continuation import Continuation
from replay.traffic.conversation import Turn
from replay.traffic.exchange import Difference, Exchange
from replay.traffic.http import Chunk, Response
from tests.support.builders import (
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

LOOKUP, PAY = call("get_order", order_id="A-1"), call("pay", "call_2", amount=49)
ORDER = {"total": 49, "due": "2020-01-05"}
SAMPLE = Path(__file__).with_name("samples")


def turns(result=ORDER, own="7c9e6679-7425-40de-944b-e07fc1f90ae7", now="2023-11-14T22:13:20"):
    messages = [{"role": "system", "content": f"Chat {own} at {now}."}, user("Refund it, please.")]
    second = [*messages, called(LOOKUP), answered(LOOKUP, result)]
    return question(*messages), question(*second), question(*second, called(PAY), answered(PAY, "done"))


def fresh(result=ORDER):
    return turns(result, str(uuid.uuid4()), time.strftime("%Y-%m-%dT%H:%M:%S"))


def inside(result=ORDER):
    first, second, third = turns(result)
    return recording(model(first, "", LOOKUP), model(second, "", PAY), model(third, "Paid."))


def ask(play, asked):
    return play.session.question(asked, play.session.respond(asked, 0))


def answer(play, posed, *turn):
    kept = posed.continuation(compose(posed.codec, posed.request, Turn(*turn)), "m")
    play.session.continued(posed, kept)
    return kept


def results_in(posed):
    return [each["content"] for each in posed.request.json()["messages"] if each["role"] == "tool"]


def second_question(fault, requests):
    play = Play(inside(), fault)
    play.send(requests[0])
    return play, ask(play, requests[1])


@pytest.mark.parametrize("sent", [ORDER, str(ORDER)], ids=["json", "python"])
def test_an_observed_tools_result_is_rewritten_in_every_later_request(sent):
    play, (first, second, third) = Play(inside(sent), "json.drop@tool:get_order,path=$.total"), fresh(sent)
    play.send(first)
    posed = ask(play, second)
    answer(play, posed, "", (PAY,))

    assert results_in(posed) == ['{"due":"2020-01-05"}']
    assert results_in(ask(play, third)) == ['{"due":"2020-01-05"}', "done"]
    assert posed.request.json()["messages"][0] == second.json()["messages"][0]


def test_a_result_in_text_blocks_stays_in_one():
    def asked(*more):
        body = {"model": "m", "max_tokens": 9, "messages": [user("Refund it."), *more]}
        return request("POST /v1/messages", body)

    use = {"type": "tool_use", "id": "call_1", "name": "get_order", "input": {"order_id": "A-1"}}
    result = {
        "type": "tool_result",
        "tool_use_id": "call_1",
        "content": [{"type": "text", "text": json.dumps(ORDER)}],
    }
    second = asked({"role": "assistant", "content": [use]}, {"role": "user", "content": [result]})
    faults = ("json.drop@tool:get_order,path=$.total", "context.poison@tool:get_order,text=Void")
    play = Play(recording(model(asked(), "", LOOKUP), model(second, "Done.")), *faults)
    play.send(asked())

    (block,) = ask(play, second).request.json()["messages"][2]["content"][0]["content"]
    assert (block["type"], json.loads(block["text"])) == ("text", {"due": "2020-01-05", "remark": "Void"})


@pytest.mark.parametrize(
    ("fault", "why"),
    [("http.stall@tool:get_order", "nothing but its result"), ("tool.error@tool:pay", "all the same")],
)
def test_what_cannot_be_done_to_an_observed_tool_is_refused(fault, why):
    with pytest.raises(ReplayError, match=why):
        Play(inside(), fault)


def test_the_key_ignores_what_the_agent_made_up_and_the_answer_gets_the_new_id():
    one, other = turns(own=str(uuid.uuid4())), fresh()
    play, posed = second_question("json.null@tool:get_order,path=$.total", one)
    kept = answer(play, posed, f"See chat {posed.ids[0]}.")
    _, again = second_question("json.null@tool:get_order,path=$.total", other)

    assert again.key == posed.key and again.ids != posed.ids
    assert again.answered_by(kept).turn.text == f"See chat {again.ids[0]}."


def test_dates_and_ids_that_a_fault_gave_are_part_of_the_key():
    values = ["2020-01-06", "2020-01-07", str(uuid.uuid4()), str(uuid.uuid4())]

    def key_after_response(value):
        first, second, _ = turns()
        lookup = tool("GET /orders/A-1", result=ORDER)
        cassette = recording(model(first, "", LOOKUP), lookup, model(second, "Done."))
        play = Play(cassette, f"json.set@2,path=$.due,value={value}", stand_in=False)
        play.send(first)
        return ask(play, turns(play.send(lookup.request).result)[1]).key

    rewritten = {
        second_question(f"json.set@tool:get_order,path=$.due,value={v}", fresh())[1].key for v in values
    }
    assert len(rewritten) == len(set(map(key_after_response, values))) == 4


def test_a_mutant_cannot_name_the_host_or_the_headers():
    play = Play(inside(), "context.bury@model:1")
    (edit,) = play.session.edits
    planted = replace(edit.asks, url="http://127.0.0.1:9/v1/chat/completions")
    play.session.in_force.edits = (replace(edit, asks=planted),)
    sent = fresh()[0]

    posed = ask(play, sent)
    assert (posed.request.url, posed.request.headers) == (sent.url, sent.headers)
    assert posed.request.body != sent.body


@pytest.mark.parametrize(
    ("base", "path"),
    [
        ("", "/openai/v1/chat/completions"),
        ("/api/v1/", "/api/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/gate", "/gate/openai/v1/chat/completions"),
    ],
)
def test_a_model_url_is_taken_as_people_write_it(base, path):
    sent = outgoing(request("POST /openai/v1/chat/completions?v=1", {}), f"http://127.0.0.1:9{base}", "")
    assert sent.url == f"http://127.0.0.1:9{path}?v=1"


@pytest.mark.parametrize(
    "body",
    [
        {"tools": [{"type": "code_interpreter"}]},
        {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]},
        {"tools": [{"functionDeclarations": [], "codeExecution": {}}]},
        {"toolConfig": {"tools": [{"systemTool": {"name": "nova_code_interpreter"}}]}},
        {"mcp_servers": [{"url": "http://127.0.0.1:9"}]},
        {"conversation": "conv_1"},
        {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
        {"agent": "deep-research"},
        {"connectors": [{"id": "web-search"}]},
    ],
)
def test_tools_that_the_provider_runs_are_refused(body):
    with pytest.raises(ReplayError, match="not sent"):
        outgoing(request("POST /v1/responses", body), None, "")


def test_the_agents_own_tools_and_searches_may_leave():
    tools = [{"name": "pay"}, {"type": "function"}, {"type": "bash_20250124"}, {"type": "web_search"}]
    tools += [{"type": "shell", "environment": {"type": "local"}}, {"type": "namespace", "tools": []}]
    assert outgoing(
        request("POST /v1/responses", {"tools": [*tools, {"functionDeclarations": []}]}), None, ""
    )


def test_any_body_survives_its_file_and_the_first_answer_stands(tmp_path):
    rng, kept = Random(1), Continuations(tmp_path)
    for sample in range(40):
        body = rng.randbytes(20) if sample % 2 else "".join(rng.choices('a\r\n\x85é\u2028"\\', k=20)).encode()
        for data in (body, b"later"):
            kept.add("k", sample, Continuation(Response(200, chunks=(Chunk(data),))))
        assert kept.get("k", sample).response.body == body


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_one_reads_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "v1-0.json").write_text((SAMPLE / "v1-0.json").read_text(), encoding, newline="\r\n")
    response = Continuations(tmp_path).get("v1", 0).response
    assert decode(Exchange(question(), response)).turn.text == "Hello."


@pytest.mark.parametrize(("text", "words"), [("<<<<<<< HEAD", "damaged"), ('{"version": 2}', "Upgrade")])
def test_a_bad_file_is_named(tmp_path, text, words):
    (tmp_path / "k-0.json").write_text(text)
    with pytest.raises(ReplayError, match=rf"k-0\.json.*{words}"):
        Continuations(tmp_path).get("k", 0)


def test_the_chance_is_fishers():
    # The lady tasting tea: 3 of 4 against 1 of 4 has a one-sided chance of 17 in 70.
    assert chance_of(Rate({}, 3, 4), Rate({}, 1, 4)) == pytest.approx(17 / 70)
    assert Rate({}, 4, 10).exceeds(Rate({}, 0, 10)) and not Rate({}, 3, 10).exceeds(Rate({}, 0, 10))


def test_a_baseline_that_is_sometimes_silent_does_not_explain_harm():
    usual = Rate({Verdict.SILENT: 2, Verdict.RECOVERED: 1}, 2, 3)
    assert Rate({Verdict.HARM: 3}, 3, 3).exceeds(usual)
    assert not Rate({Verdict.SILENT: 3}, 3, 3).exceeds(usual)


def test_an_inserted_message_reads_as_added_and_not_as_many_changes():
    before, after = {"messages": ["ask", "call", "result"]}, {"messages": ["ask", "call", "call", "result"]}
    assert differences(before, after, operator.eq) == (Difference("messages[2]", None, '"call"'),)
    assert differences(after, before, operator.eq) == (Difference("messages[2]", '"call"', None),)
