import random
from dataclasses import replace

import pytest

from replay.settings.schema import Settings
from replay.trace.build import build_trace
from replay.trace.verbs import is_read_name
from tests.support.builders import answered, call, called, model, question, recording, tool, user
from tests.support.corpus import corpus_cassette, corpus_expected, needs_corpus


def trace_of(*exchanges, **settings):
    return build_trace(recording(*exchanges), Settings.model_validate(settings))


def round_of(calls, *traffic):
    closing = question(user("Hi"), called(*calls), *(answered(each, "done") for each in calls))
    return trace_of(model(question(user("Hi")), "", *calls), *traffic, model(closing, "Bye"))


@pytest.mark.parametrize(
    "name",
    [
        "get_refund",
        "listOrders",
        "web_search",
        "search",
        "mcp__shop__get_order",
        "check_order_status",
        "final_answer",
    ],
)
def test_names_of_reads(name):
    assert is_read_name(name)


@pytest.mark.parametrize(
    "name",
    ["issue_refund", "get_or_create_user", "delete_list", "check_out", "checkout", "target", "save_search"],
)
def test_names_that_are_not_plainly_reads(name):
    assert not is_read_name(name)


@pytest.mark.parametrize(
    ("exchange", "nature"),
    [
        (tool("GET /refunds"), "read"),
        (tool("POST /refunds", {}), "effect"),
        (tool("PATCH /search", {}), "effect"),
        (tool("POST /v1/search", {"q": "x"}), "read"),
        (tool("POST /index/_search", {}), "read"),
        (tool("POST /v1/embeddings", {}), "read"),
        (tool("POST /v1/messages/count_tokens", {}), "read"),
        (tool("POST /v1/messages", {"to": "someone"}), "effect"),
        (tool("POST /graphql", {"query": "# mine\nquery Q { order { id } }"}), "read"),
        (tool("POST /graphql", {"query": "mutation { refund }"}), "effect"),
        (tool("POST /query", {"query": "DELETE FROM orders"}), "effect"),
        (
            tool(
                "POST /login", b"grant_type=refresh_token", content_type="application/x-www-form-urlencoded"
            ),
            "read",
        ),
        (tool("POST /auth/token", {}), "read"),
        (tool("POST /", {}, x_amz_target="DynamoDB_20120810.GetItem"), "read"),
        (tool("POST /", {}, x_amz_target="DynamoDB_20120810.PutItem"), "effect"),
        (tool("POST https://api.openai.com/v1/traces/ingest", {}), "telemetry"),
    ],
)
def test_requests_are_classed_without_settings(exchange, nature):
    assert trace_of(exchange).step(1).nature == nature


def test_settings_overrule_the_class():
    trace = trace_of(
        tool("GET /charge"), tool("POST /quote"), effects={"writes": "*/charge", "reads": "/quote"}
    )

    assert [step.nature for step in trace.steps] == ["effect", "read"]


def test_parallel_requests_are_tied_to_their_own_calls():
    calls = [
        call("get_order", "a", id_="A-1"),
        call("get_stock", "b", sku="K9"),
        call("notify", "c", to="ops"),
    ]

    trace = round_of(calls, tool("POST /hooks", {"to": "ops"}), tool("GET /x/K9"), tool("GET /x/A-1"))

    assert [step.name for step in trace.steps[1:4]] == ["tool:notify", "tool:get_stock", "tool:get_order"]


def test_a_reading_tools_post_is_a_read_but_its_side_write_is_not():
    trace = round_of(
        [call("get_order", order="A-1")], tool("POST /rpc", {"o": "A-1"}), tool("POST /audit", {})
    )

    assert [step.nature for step in trace.steps[1:3]] == ["read", "effect"]


def test_a_write_that_follows_a_reading_tool_stays_a_write():
    traffic = (tool("GET /x/A-1"), tool("POST /refunds", {"order": "A-1"}))

    assert [effect.url for effect in round_of([call("get_order", order="A-1")], *traffic).effects] == [
        "https://shop.example/refunds"
    ]


def test_a_writing_tool_that_only_reads_over_http_is_observed():
    trace = round_of([call("issue_refund", order="A-1")], tool("GET /orders/A-1"))

    assert [(effect.tool, effect.observed) for effect in trace.effects] == [("issue_refund", True)]


def test_a_call_whose_result_never_reaches_the_model_has_had_no_effect():
    assert trace_of(model(question(user("Hi")), "", call("final_result", total=1))).effects == ()


def test_side_conversations_are_branches():
    trace = trace_of(*(model(question(user(task)), "ok") for task in ("plan", "leg one", "leg two", "plan")))

    assert [step.branch for step in trace.steps] == ["", "chat-2", "chat-3", ""]


@pytest.mark.parametrize("call_id", ["call_1", ""])
def test_conversations_that_number_their_calls_alike_keep_their_own_in_any_interleaving(call_id):
    def conversation(task, order, process):
        asked = call("get_order", call_id, order_id=order)
        closing = question(user(task), called(asked), answered(asked, task))
        exchanges = [
            model(question(user(task)), "", asked),
            tool(f"GET /orders/{order}"),
            model(closing, "ok"),
        ]
        return [(task, replace(each, branch=process)) for each in exchanges]

    talks = [("where is 1", "A-1", ""), ("where is 2", "A-2", ""), ("refund 1", "A-1", "worker#1")]
    for seed in range(60):
        turns = [0, 1, 2] * 3
        random.Random(seed).shuffle(turns)
        left = [conversation(*each) for each in talks]
        tasks, exchanges = zip(*(left[turn].pop(0) for turn in turns), strict=True)

        trace = trace_of(*exchanges)

        for tie in trace.ties:
            task = tasks[tie.asked_in - 1]
            own = [number for number, each in enumerate(tasks, 1) if each == task]
            assert [tie.asked_in, *tie.exchanges, tie.answered_in] == own, seed
            assert len({trace.step(number).branch for number in own}) == 1, seed


@needs_corpus
def test_every_result_in_the_corpus_finds_its_call():
    checked = 0
    for name in corpus_expected():
        trace = build_trace(corpus_cassette(name), Settings())
        for tie in trace.ties:
            later = [step.decoded.prompt() for step in trace.model_steps if step.number > tie.asked_in]
            if any(item.kind == "result" for prompt in later[:1] for item in prompt.items):
                assert tie.result, (name, tie.call)
                checked += 1
    assert checked > 30
