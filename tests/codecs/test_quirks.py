"""Made-up traffic in the shapes that the public recordings lack."""

import json

import pytest

from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.location import Kind
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import Stop, ToolCall, Turn, Usage
from replay.traffic.exchange import Exchange
from replay.traffic.failure import Failure
from replay.traffic.http import Chunk, Request, Response

CHAT = "http://localhost/v1/chat/completions"
RESPONSES = "http://localhost/v1/responses"
VERTEX = "http://localhost/v1/projects/p/locations/l/publishers/google/models/gemini-x"
DONE = "data: [DONE]\n\n"


def post(url, **asked):
    return Request("POST", url, body=json.dumps(asked).encode())


def read(body, url=CHAT):
    request = post(url, model="m", input="Hi")
    return decode(Exchange(request, Response(200, chunks=(Chunk(body.encode()),))))


def sse(*events):
    return "".join(event if isinstance(event, str) else f"data: {json.dumps(event)}\n\n" for event in events)


def delta(reason=None, **said):
    return {"choices": [{"index": 0, "delta": said, "finish_reason": reason}]}


def piece(arguments, name=None, **head):
    return delta(tool_calls=[{**head, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize("index", [{}, {"index": None}, {"index": 0}])
def test_without_a_usable_index_a_new_id_starts_a_call(index):
    first = [piece('{"p":', "read", id="a", **index), piece("1}", **index)]
    second = [piece("", "now", id="b", **index), piece('{"p":2}', "read", id="c", **index)]
    calls = (ToolCall("read", {"p": 1}, "a"), ToolCall("now", {}, "b"), ToolCall("read", {"p": 2}, "c"))
    answer = read(sse(*first, *second, DONE)).answer
    assert answer.turn.calls == calls
    assert answer.without_call(0).with_call(calls[0]).turn.calls == (*calls[1:], calls[0])


@pytest.mark.parametrize("position", [0, 1, 3])
def test_a_chunk_without_choices_only_adds_usage(position):
    events = [delta(content="a"), delta(content="b"), delta("stop")]
    events.insert(position, {"choices": [], "usage": {"prompt_tokens": 4, "completion_tokens": 2}})
    assert read(sse(*events, DONE)).turn == Turn("ab", stop=Stop.END, usage=Usage(4, 2))


@pytest.mark.parametrize("call_id", ["call_1", ""])
@pytest.mark.parametrize("indexes", [(0, 1), (None, None)])
def test_calls_that_share_an_id_stay_two(call_id, indexes):
    events = [piece(f'{{"p":{n}}}', "read", id=call_id, index=index) for n, index in enumerate(indexes)]
    assert read(sse(*events, DONE)).turn.calls == tuple(ToolCall("read", {"p": n}, call_id) for n in (0, 1))


def test_an_id_and_name_said_in_every_delta_are_copies():
    answer = read(sse(*(piece(part, "read", id="a", index=0) for part in ('{"p"', ":1}")), DONE)).answer
    assert answer.turn.calls == (ToolCall("read", {"p": 1}, "a"),)
    renamed = answer.with_joined(Kind.CALL_NAME, "write", 0).with_joined(Kind.CALL_ID, "b", 0)
    sent = renamed.with_copies_agreeing().body.into(Response(200)).body
    assert (sent.count(b'"write"'), sent.count(b'"b"')) == (2, 2)


def test_a_stream_is_whole_once_it_has_a_finish_reason_or_a_terminator():
    text = [delta(content="a"), delta(content="b")]
    assert read(sse(*text)).turn == Turn("ab", complete=False)
    for ending, terminal in (([delta("stop"), DONE], 3), ([delta("stop")], 2), ([DONE], 2)):
        answer = read(sse(*text, *ending)).answer
        assert answer.turn.complete
        assert [place.frame for place in answer.find(Kind.TERMINAL)] == [terminal]


def test_a_call_goes_after_text_that_shares_the_last_chunk():
    answer = read(sse(delta("stop", content="a"))).answer.with_call(ToolCall("f", {}, "c"))
    assert answer.turn == Turn("a", (ToolCall("f", {}, "c"),), Stop.TOOLS)
    assert answer.find(Kind.TERMINAL)[0].frame == len(answer.body.frames) - 1


@pytest.mark.parametrize(
    "error",
    [
        {"error": {"code": 500, "message": "gave out", "type": "server_error"}},
        {"error": "gave out"},
        {"object": "error", "message": "gave out"},
        {"choices": [{"finish_reason": "error", "error": {"message": "gave out"}}]},
        'event: error\ndata: {"message": "gave out"}\n\n',
    ],
)
def test_an_error_chunk_is_a_failed_turn_with_its_partial_text(error):
    decoded = read(sse(delta(content="Half"), error, DONE))
    assert (decoded.refused, decoded.turn.text, decoded.turn.error) == (True, "Half", "gave out")


def test_comments_say_nothing_and_survive_an_edit():
    answer = read(sse(": waiting\n\n", delta(content="a"), ": waiting\n\n", delta("stop"), DONE)).answer
    assert answer.turn == Turn("a", stop=Stop.END)
    assert answer.with_text("b").body.into(Response(200)).body.count(b": waiting\n\n") == 2


@pytest.mark.parametrize("arguments", [{"city": "Oslo"}, '{"city":"Oslo"}'])
def test_arguments_read_alike_as_object_or_text_and_keep_their_form(arguments):
    entry = {"id": "a", "function": {"name": "f", "arguments": arguments}}
    for body in (
        json.dumps({"choices": [{"message": {"tool_calls": [entry]}}]}),
        sse(delta(tool_calls=[entry])),
    ):
        answer = read(body).answer
        assert answer.turn.calls == (ToolCall("f", {"city": "Oslo"}, "a"),)
        assert type(answer.with_joined(Kind.ARGUMENTS, {"a": 1}, 0).joined(Kind.ARGUMENTS, 0)) is type(
            arguments
        )


@pytest.mark.parametrize(
    "said",
    [
        {"reasoning": "hm"},
        {"reasoning_content": "hm", "content": None},
        {"reasoning": "hm", "reasoning_content": "hm"},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]},
    ],
)
def test_reasoning_is_kept_apart_from_the_text(said):
    answer = read(sse(delta(**said), delta("stop", content="a"))).answer
    assert (answer.joined(Kind.REASONING), answer.turn.text) == ("hm", "a")


def test_llama_cpp_timings_stand_in_for_missing_usage():
    last = {**delta("stop"), "timings": {"cache_n": 0, "prompt_n": 9, "predicted_n": 2}}
    assert read(sse(delta(role="assistant", content=None), last, DONE)).turn.usage == Usage(9, 2)
    counted = {**last, "usage": {"prompt_tokens": 12, "completion_tokens": 2}}
    assert read(sse(counted, DONE)).turn.usage == Usage(12, 2)


@pytest.mark.parametrize(
    ("url", "asked", "protocol"),
    [
        ("/openai/deployments/{}/chat/completions?api-version=1", {}, "openai.chat"),
        ("/v1/projects/p/publishers/google/models/{}:streamGenerateContent?alt=sse", {}, "gemini"),
        ("/v1/projects/p/endpoints/{}:generateContent", {}, "gemini"),
        ("/v1/publishers/anthropic/models/{}:rawPredict", {"anthropic_version": "1"}, "anthropic.messages"),
        ("/model/{}/converse", {}, "bedrock"),
        ("/model/{}/invoke", {"prompt": "Hi"}, "bedrock"),
    ],
)
def test_a_model_in_the_url_is_read_and_replaced_there(url, asked, protocol):
    request = post("http://localhost" + url.format("old"), **asked)
    codec = codec_for(request)
    assert (codec.protocol, codec.prompt(request).model) == (protocol, "old")
    changed = codec.with_model(request, "new:0")
    assert (changed.url, codec.prompt(changed).model) == ("http://localhost" + url.format("new%3A0"), "new:0")


@pytest.mark.parametrize(
    ("path", "asked"),
    [
        ("/forms/7/responses", {"input": "yes"}),
        ("/v1/messages", {"to": "x", "text": "Hi"}),
        ("/api/chat", {"messages": []}),
        ("/model/amazon.titan-embed-text-v2/invoke", {"inputText": "Hi"}),
    ],
)
def test_a_tool_with_a_models_path_is_no_model(path, asked):
    assert codec_for(post(f"http://localhost{path}", **asked)).protocol == "http"


def test_a_responses_prompt_names_what_it_follows_and_leaves_reasoning_out():
    entries = [
        {"type": "reasoning", "summary": []},
        {"type": "function_call_output", "call_id": "a", "output": "4"},
    ]
    request = post(RESPONSES, model="m", previous_response_id="resp_1", input=entries)
    prompt = codec_for(request).prompt(request)
    assert prompt.follows == "resp_1"
    assert [(item.kind, item.value, item.call_id) for item in prompt.items] == [("result", "4", "a")]


def test_a_responses_stream_changes_one_copy_or_all_of_them():
    request = post(RESPONSES, model="m", input="Hi", stream=True)
    turn = Turn("OLD", (ToolCall("OLD", {"a": "OLD"}, "OLD"),))
    answer = decode(Exchange(request, compose(codec_for(request), request, turn))).answer
    for kind, copies in ((Kind.TEXT, 4), (Kind.ARGUMENTS, 3), (Kind.CALL_NAME, 3), (Kind.CALL_ID, 2)):
        answer = answer.with_joined(kind, "new")
        assert ["OLD" in answer.value(place) for place in answer.copies(kind)] == [True] * copies
    assert b"OLD" not in answer.with_copies_agreeing().body.into(Response(200)).body


def test_a_responses_stream_without_deltas_is_read_from_its_first_whole_values():
    item = {"type": "function_call", "id": "fc", "call_id": "a", "name": "f", "arguments": '{"p":1}'}
    done = {"type": "response.output_item.done", "output_index": 1, "item": item}
    final = {"type": "response.completed", "response": {"status": "completed", "output": [item]}}
    answer = read(sse(done, final), RESPONSES).answer
    assert answer.turn == Turn(calls=(ToolCall("f", {"p": 1}, "a"),), stop=Stop.TOOLS)
    assert answer.without_call(0).turn == Turn(stop=Stop.END)


def test_a_failed_response_is_an_error():
    failed = {"type": "response.failed", "response": {"status": "failed", "error": {"message": "gave out"}}}
    assert read(sse(failed), RESPONSES).turn == Turn(error="gave out")


def test_gemini_reads_snake_case():
    call = {"function_call": {"name": "f", "args": {"p": 1}}}
    result = {"function_response": {"name": "f", "response": {"error": "no"}}}
    request = post(
        f"{VERTEX}:generateContent",
        system_instruction={"parts": {"text": "Be brief"}},
        contents=[{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}],
        tools=[{"function_declarations": [{"name": "f"}]}],
        generation_config={"response_mime_type": "application/json", "response_schema": {"type": "OBJECT"}},
    )
    prompt = codec_for(request).prompt(request)
    read_items = [(item.role, item.kind, item.is_error) for item in prompt.items]
    assert read_items == [("system", "text", False), ("assistant", "call", False), ("tool", "result", True)]
    assert (prompt.tools[0].name, prompt.answer_schema) == ("f", {"type": "object"})
    candidate = {"content": {"parts": [call]}, "finish_reason": "MAX_TOKENS"}
    reply = json.dumps({"candidates": [candidate], "usage_metadata": {"prompt_token_count": 3}})
    assert read(reply, request.url).turn == Turn("", (ToolCall("f", {"p": 1}),), Stop.LENGTH, Usage(3))


def test_a_prompt_that_gemini_blocks_is_a_refusal():
    blocked = sse({"promptFeedback": {"blockReason": "SAFETY"}})
    assert read(blocked, f"{VERTEX}:streamGenerateContent?alt=sse").turn == Turn(stop=Stop.REFUSAL)


def test_a_gemini_array_is_valid_json_and_incomplete_while_it_is_open():
    request = post(f"{VERTEX}:streamGenerateContent")
    codec, turn = codec_for(request), Turn("a", (ToolCall("f", {}),), Stop.TOOLS)
    decoded = decode(Exchange(request, compose(codec, request, turn)))
    assert (len(json.loads(decoded.response.body)), decoded.turn) == (3, turn)
    assert not read(decoded.response.body[:-1].decode(), request.url).turn.complete
    first, *_, trailer = decoded.body.frames
    failed = decoded.body.with_frames([first, codec.stream_error(decoded.body, Failure(503)), trailer])
    assert json.loads(failed.into(decoded.response).body)[1]["error"]["status"] == "UNAVAILABLE"


@pytest.mark.parametrize(
    "reply",
    [
        {"outputs": [{"text": "a", "stop_reason": "length"}]},
        {"choices": [{"text": "a", "stop_reason": "length"}]},
        {"completion": "a", "stop_reason": "max_tokens"},
        {"text": "a", "finish_reason": "MAX_TOKENS"},
        {"generations": [{"text": "a", "finish_reason": "MAX_TOKENS"}]},
    ],
)
def test_other_bedrock_families_give_their_text_and_stop_reason(reply):
    assert read(json.dumps(reply), "http://localhost/model/m/invoke").turn == Turn("a", stop=Stop.LENGTH)
