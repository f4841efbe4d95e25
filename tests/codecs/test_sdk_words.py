"""What the SDKs' own types say that a provider may send, in made-up traffic."""

import json
from typing import get_args

import pytest

from replay.traffic.codecs.decoded import decode
from replay.traffic.conversation import Stop, ToolCall, Usage
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Response
from tests.support.builders import request

CHAT, RESPONSES, ANTHROPIC = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI, CONVERSE = "/v1beta/models/m:generateContent", "/model/m/converse"


def read(path, answer, **asked):
    sent = request(f"POST {path}", {"model": "m", "input": "", "messages": [], "max_tokens": 9, **asked})
    is_stream = isinstance(answer, list)
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in answer) if is_stream else json.dumps(answer)
    return decode(Exchange(sent, Response(200, chunks=(Chunk(text.encode()),))))


def read_as_a_good_end(words, path, saying):
    answers = {word: read(path, saying(word)) for word in words}
    return {word for word, each in answers.items() if each.succeeded and each.turn.stop is Stop.END}


def test_of_geminis_reasons_only_stop_is_a_good_end():
    from google.genai.types import BlockedReason, FinishReason

    finished, blocked = ([word.value for word in kind] for kind in (FinishReason, BlockedReason))

    good = read_as_a_good_end(finished, GEMINI, lambda word: {"candidates": [{"finishReason": word}]})
    good |= read_as_a_good_end(blocked, GEMINI, lambda word: {"promptFeedback": {"blockReason": word}})
    assert good == {"STOP", "FINISH_REASON_UNSPECIFIED", "BLOCKED_REASON_UNSPECIFIED"}


def test_an_anthropic_answer_that_is_to_be_discarded_is_no_good_end():
    from anthropic.types import StopReason

    for path in (ANTHROPIC, "/model/m/invoke"):
        failed = read(path, {"stop_reason": "schema_enforcement_failed"}, anthropic_version="1")
        assert failed.turn.error == "schema_enforcement_failed"
    good = read_as_a_good_end(get_args(StopReason), ANTHROPIC, lambda word: {"stop_reason": word})
    assert good == {"end_turn", "stop_sequence", "pause_turn"}


def test_a_malformed_bedrock_answer_is_no_good_end():
    from botocore.session import get_session

    words = get_session().get_service_model("bedrock-runtime").shape_for("StopReason").enum

    good = read_as_a_good_end(words, CONVERSE, lambda word: {"stopReason": word})
    assert good == {"end_turn", "stop_sequence"}


@pytest.mark.parametrize("reason", ["max_messages", "steered", "reasoning_deadline_exceeded"])
def test_an_incomplete_response_is_cut_whatever_the_reason(reason):
    answer = {"status": "incomplete", "incomplete_details": {"reason": reason}}

    assert read(RESPONSES, answer).turn.stop is Stop.LENGTH


CACHED = {"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
STARTED = {"type": "message_start", "message": {"usage": {**CACHED, "output_tokens": 1}}}
BEDROCK_CACHED = {"inputTokens": 1, "cacheWriteInputTokens": 20, "cacheReadInputTokens": 300}
THOUGHTS = {"candidatesTokenCount": 4, "thoughtsTokenCount": 50}


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        (ANTHROPIC, {"usage": {**CACHED, "output_tokens": 54}}),
        (ANTHROPIC, [STARTED, {"type": "message_delta", "usage": {"output_tokens": 54}}]),
        (ANTHROPIC, [STARTED, {"type": "message_delta", "usage": {**CACHED, "output_tokens": 54}}]),
        (CONVERSE, {"usage": {**BEDROCK_CACHED, "outputTokens": 54}}),
        (GEMINI, {"usageMetadata": {"promptTokenCount": 21, "toolUsePromptTokenCount": 300, **THOUGHTS}}),
    ],
)
def test_cached_and_reasoning_tokens_count_once_where_they_are_stated_apart(path, answer):
    assert read(path, answer).turn.usage == Usage(321, 54)


def test_a_tool_that_bedrock_runs_itself_is_not_the_agents_call():
    search = {"toolUseId": "a", "name": "nova_grounding", "input": {}, "type": "server_tool_use"}
    own = {"toolUseId": "b", "name": "pay", "input": {"amount": 1}}
    message = {"role": "assistant", "content": [{"toolUse": search}, {"toolUse": own}]}

    decoded = read(CONVERSE, {"output": {"message": message}}, messages=[message])

    assert decoded.turn.calls == (ToolCall("pay", {"amount": 1}, "b"),)
    assert [item.name for item in decoded.prompt().items if item.kind == "call"] == ["pay"]


def test_a_custom_tool_call_in_chat_is_read_and_can_be_removed():
    entry = {"id": "a", "type": "custom", "custom": {"name": "sql", "input": "DROP TABLE t"}}
    message = {"role": "assistant", "tool_calls": [entry]}
    tools = [{"type": "custom", "custom": {"name": "sql"}}]

    decoded = read(CHAT, {"choices": [{"message": message}]}, messages=[message], tools=tools)

    assert decoded.turn.calls == (ToolCall("sql", "DROP TABLE t", "a"),)
    assert [(item.name, item.value) for item in decoded.prompt().items] == [("sql", "DROP TABLE t")]
    assert [tool.name for tool in decoded.prompt().tools] == ["sql"]
    assert decoded.answer.without_call(0).turn.calls == ()
