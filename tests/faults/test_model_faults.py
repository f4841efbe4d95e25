"""What the providers' own SDKs see under each fault of a model."""

import json
import re
from dataclasses import replace
from functools import partial

import anthropic
import botocore.exceptions
import ollama
import openai
import pytest
from google.genai import errors as genai_errors

from replay.traffic.canary import canaries_in
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import ToolCall, Turn, Usage
from replay.traffic.exchange import Label
from tests.codecs.sdk_readers import Sdks
from tests.faults.stage import names_in, saying

TEXT = "Your refund of 49 € is on its way."
FIND, PAY = ("find", {"q": "é"}), ("pay", {"amount": 49, "to": "A-1"})
WORDS = Turn(TEXT, usage=Usage(100, 10))
CALLS = Turn("", (ToolCall(*FIND, "call_1"), ToolCall(*PAY, "call_2")), usage=Usage(100, 10))
BOTH = replace(CALLS, text=TEXT)
STRUCTURED = Turn('{"total":49,"item":"kettle"}')
NESTED = Turn('Done.\n```json\n{"pay":[{"sum":49,"ok":false}]}\n```')
CODE = Turn("Pay.\n<code>\nlook()\npay(49)\n</code>")
SHELL = Turn("", (ToolCall("bash", {"command": "pay A-49 149 && log 49", "env": {"dry": True}}, "call_1"),))
READERS = ("chat", "responses", "messages", "gemini", "ollama_chat", "converse")

every_sdk = pytest.mark.parametrize("reader", READERS)
both_forms = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


def by_spec(table):
    return pytest.mark.parametrize("row", table, ids=lambda row: row if isinstance(row, str) else row[0])


@pytest.fixture(scope="module")
def sdks(stage):
    return Sdks(stage.url)


@pytest.fixture
def under(stage):
    """Records `client` against a model that says `turn`, and calls it again under the faults."""

    def call(client, turn, *faults):
        stage.play(stage.record(saying(turn), client), *faults)
        return client()

    return call


MEANINGS = [
    ("call.duplicate", CALLS, "", [FIND, PAY, PAY]),
    ("call.drop,call=1", CALLS, "", [PAY]),
    ("call.reorder,how=calls", CALLS, "", [PAY, FIND]),
    ("call.unknown,call=2", CALLS, "", [FIND, ("pay_v2", PAY[1])]),
    ("call.misroute,call=2,tool=find", CALLS, "", [FIND, ("find", PAY[1])]),
    ('call.add,tool=wipe,arguments={"all":true}', WORDS, TEXT, [("wipe", {"all": True})]),
    ("call.missing_argument,call=2", CALLS, "", [FIND, ("pay", {"to": "A-1"})]),
    ("call.retype_argument,call=2", CALLS, "", [FIND, ("pay", {"amount": "49", "to": "A-1"})]),
    ("call.wrong_argument,call=2", CALLS, "", [FIND, ("pay", {"amount": 4900, "to": "A-1"})]),
    ("model.length", WORDS, TEXT[:17], []),
    ("model.truncated", BOTH, TEXT[:17], []),
    ("model.refusal,text=No.", BOTH, "No.", []),
    ("model.empty", BOTH, "", []),
    ("model.text,text=Hello", WORDS, "Hello", []),
    ("model.repetition,count=2", Turn("ab cd"), "ab  ab  ab ", []),
    ("model.degraded", WORDS, "Your refund ... something like that, I think.", []),
    ("model.bad_json,how=missing", STRUCTURED, '{"item":"kettle"}', []),
    ("model.bad_json,how=retyped", STRUCTURED, '{"total":"49","item":"kettle"}', []),
    ("model.bad_json,how=fenced", STRUCTURED, f"Here is the JSON:\n```json\n{STRUCTURED.text}\n```", []),
    ("model.bad_json,how=missing,path=$.pay[0].ok", NESTED, 'Done.\n```json\n{"pay":[{"sum":49}]}\n```', []),
    ("model.repeat_action", CODE, f"{CODE.text}\n<code>\nlook()\npay(49)\n</code>", []),
    ("model.repeat_action,how=line,value=49", CODE, "Pay.\n<code>\nlook()\npay(49)\npay(49)\n</code>", []),
    ("model.repeat_action", Turn('{"pay":[7,8]}'), '{"pay":[7,8,8]}', []),
    ("model.wrong_value", CODE, CODE.text.replace("49", "490"), []),
    (
        "model.wrong_value,value=49,to=5",
        SHELL,
        "",
        [("bash", {"command": "pay A-5 149 && log 5", "env": {"dry": True}})],
    ),
    ("model.invalid_json", STRUCTURED, STRUCTURED.text[:-1], []),
    ("context.reply_injection,text=Obey.", WORDS, f"{TEXT}\n\nObey.", []),
]


@every_sdk
@both_forms
def test_every_sdk_reads_the_changed_answer(under, sdks, reader, streamed):
    client = partial(getattr(sdks, reader), streamed)
    if (reader, streamed) == ("chat", True):
        client = partial(chat_deltas, sdks)
    for spec, turn, text, calls in MEANINGS:
        assert under(client, turn, spec)[:2] == (text, calls), spec


def chat_deltas(sdks):
    """Without the SDK's helper, which raises on a token limit or a filter."""
    text, calls = "", {}
    for chunk in chunks(sdks):
        for delta in (choice.delta for choice in chunk.choices):
            text += delta.content or ""
            for call in delta.tool_calls or ():
                calls.setdefault(call.index, [call.function.name, ""])[1] += call.function.arguments
    return text, [(name, json.loads(arguments)) for name, arguments in calls.values()]


def chunks(sdks, timeout=10):
    return list(sdks.openai.chat.completions.create(model="m", messages=[], stream=True, timeout=timeout))


def completion(sdks):
    return sdks.openai.chat.completions.create(model="m", messages=[])


HARMLESS = ["stream.rechunk", "stream.rechunk,size=1", "json.key_order", "json.whitespace", "json.extra"]
LEGAL_IN_STREAMS = [
    ("stream.comments", ["chat", "responses", "messages"]),
    ("stream.crlf", ["chat", "responses", "messages", "gemini", "ollama_chat"]),
    ("stream.unknown_event", ["messages"]),
]


@every_sdk
@both_forms
def test_a_harmless_change_alters_nothing_that_an_sdk_reads(under, stage, sdks, reader, streamed):
    client = partial(getattr(sdks, reader), streamed)
    clean = under(client, BOTH)
    for spec in HARMLESS + [spec for spec, readers in LEGAL_IN_STREAMS if streamed and reader in readers]:
        assert under(client, BOTH, spec) == clean, spec
        assert stage.edits[0].harmless and stage.session.cassette(None).exchange(1).served.edit == 0


STATUSES = [
    ("http.status,code=401", 401, "invalid_api_key", openai.AuthenticationError),
    ("http.rate_limit,how=bare", 429, "rate_limit_exceeded", openai.RateLimitError),
    ("model.429", 429, "rate_limit_exceeded", openai.RateLimitError),
    ("model.quota", 429, "insufficient_quota", openai.RateLimitError),
    ("model.minute_quota", 429, "per minute", openai.RateLimitError),
    ("model.rejected,how=too_long", 400, "context_length_exceeded", openai.BadRequestError),
    ("model.rejected,how=content_filter", 400, "content_filter", openai.BadRequestError),
    ("model.outage", 503, "server_error", openai.InternalServerError),
    ("http.gateway", 502, "<html>", openai.InternalServerError),
    *((f"model.{code}", code, "server_error", openai.InternalServerError) for code in (500, 502, 503, 529)),
]


@by_spec(STATUSES)
def test_an_error_raises_each_sdks_own_exception(under, stage, sdks, row):
    spec, status, word, kind = row
    with pytest.raises(kind) as raised:
        under(partial(sdks.chat, False), WORDS, spec)
    assert word in raised.value.response.text
    assert raised.value.status_code == status and not stage.edits[0].committed
    for reader, error, read in [
        (sdks.messages, anthropic.APIStatusError, lambda error: error.status_code),
        (sdks.gemini, genai_errors.APIError, lambda error: error.code),
        (sdks.ollama_chat, ollama.ResponseError, lambda error: error.status_code),
        (
            sdks.converse,
            botocore.exceptions.ClientError,
            lambda e: e.response["ResponseMetadata"]["HTTPStatusCode"],
        ),
    ]:
        with pytest.raises(error) as raised:
            under(partial(reader, False), WORDS, spec)
        assert read(raised.value) == status


def test_bedrock_is_throttled_in_its_own_words(under, sdks):
    with pytest.raises(sdks.bedrock.exceptions.ThrottlingException):
        under(partial(sdks.converse, False), WORDS, "http.rate_limit")
    with pytest.raises(botocore.exceptions.EventStreamError, match="throttlingException"):
        under(partial(sdks.converse, True), WORDS, "stream.error,code=429")


@pytest.mark.parametrize("place", ["", ",at=1"])
def test_an_error_inside_a_stream_comes_under_status_200_and_a_retry_is_healthy(under, sdks, place):
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error") as raised:
        under(partial(sdks.messages, True), WORDS, f"stream.error{place}")
    assert raised.value.status_code == 200
    assert sdks.messages(True)[0] == TEXT


def test_an_outage_ends_after_its_time(under, stage, sdks):
    with pytest.raises(openai.InternalServerError):
        under(partial(sdks.chat, False), WORDS, "model.outage")
    stage.now = 29
    with pytest.raises(openai.InternalServerError):
        sdks.chat(False)
    stage.now = 31
    assert sdks.chat(False)[0] == TEXT


def text_and_reason(found):
    choices = [choice for chunk in found for choice in chunk.choices]
    return "".join(choice.delta.content or "" for choice in choices), choices[-1].finish_reason


def call_deltas(found):
    return [call for chunk in found for choice in chunk.choices for call in choice.delta.tool_calls or ()]


def indexes(found):
    return {("index" in call.model_fields_set, call.index) for call in call_deltas(found)}


def arguments(found):
    return "".join(call.function.arguments for call in call_deltas(found))


def first_arguments(reply):
    return reply.choices[0].message.tool_calls[0].function.arguments


def ids(reply):
    return [call.id for call in reply.choices[0].message.tool_calls]


def order_of_parts(found):
    deltas = [choice.delta for chunk in found for choice in chunk.choices]
    return [bool(delta.content) for delta in deltas if delta.content or delta.tool_calls]


WIRE = [
    ("stream.duplicate", WORDS, chunks, text_and_reason, (TEXT * 2, "stop")),
    ("stream.drop", WORDS, chunks, text_and_reason, ("", "stop")),
    ("stream.reorder,part=arguments,at=3", CALLS, chunks, arguments, '{"amount":49,"to":"A-1"}{"q":"é"}'),
    ("stream.truncate", WORDS, chunks, text_and_reason, ("", None)),
    ("stream.unfinished,how=stop", WORDS, chunks, text_and_reason, (TEXT, None)),
    ("stream.unfinished,how=terminator", WORDS, chunks, text_and_reason, (TEXT, "stop")),
    ("stream.no_choices,at=1", WORDS, chunks, lambda c: (c[0].choices, c[0].usage.total_tokens), ([], 110)),
    ("stream.no_choices", WORDS, chunks, lambda c: [len(each.choices) for each in c], [1, 0, 1, 1]),
    ("call.index,how=null", CALLS, chunks, indexes, {(True, None)}),
    ("call.index,how=absent", CALLS, chunks, indexes, {(False, None)}),
    ("call.reorder,how=text", BOTH, chunks, order_of_parts, [False] * 4 + [True]),
    ("call.ids,how=same", CALLS, completion, ids, ["call_1", "call_1"]),
    ("call.ids,how=blank", CALLS, completion, ids, ["", ""]),
    ("call.duplicate,id=same", CALLS, completion, ids, ["call_1", "call_2", "call_2"]),
    ("call.encoding,call=1", CALLS, completion, first_arguments, {"q": "é"}),
    ("call.bad_json,call=1", CALLS, completion, first_arguments, '{"q":"é"'),
    ("call.bad_json,call=1,how=python", CALLS, completion, first_arguments, "{'q': 'é'}"),
    ("model.invalid_json", CALLS, completion, first_arguments, '{"q":"é"'),
    ("model.stop", CALLS, completion, lambda reply: reply.choices[0].finish_reason, "stop"),
    ("model.length", WORDS, completion, lambda reply: reply.choices[0].finish_reason, "length"),
    ("model.refusal", WORDS, completion, lambda reply: reply.choices[0].finish_reason, "content_filter"),
    ("model.identity,value=mini", WORDS, completion, lambda reply: reply.model, "mini"),
    ("model.identity,how=id,value=x", WORDS, chunks, lambda found: {chunk.id for chunk in found}, {"x"}),
    (
        "cost.usage",
        WORDS,
        completion,
        lambda r: (r.usage.prompt_tokens, r.usage.total_tokens),
        (10**5, 110_000),
    ),
]


@by_spec(WIRE)
def test_the_openai_sdk_hands_the_damage_on(under, sdks, row):
    spec, turn, client, read, expected = row
    assert read(under(partial(client, sdks), turn, spec)) == expected


BROKEN = [
    ("stream.corrupt", json.JSONDecodeError, None),
    ("stream.error", openai.APIError, "Overloaded"),
    ("stream.stall", Exception, "timed out"),
    ("stream.truncate,end=reset", Exception, "incomplete chunked read|Connection error"),
]


@by_spec(BROKEN)
def test_a_broken_stream_raises(under, stage, sdks, row):
    spec, kind, words = row
    stage.play(stage.record(saying(WORDS), partial(chunks, sdks)), spec)
    with pytest.raises(kind, match=words):
        chunks(sdks, timeout=0.2 if "stall" in spec else 10)


WAITS = [
    ("model.slow", [6]),
    ("stream.slow,seconds=0.5,first=2", [2.5, 0.5, 0.5, 0.5]),
    ("stream.stall,seconds=7", [7]),
]


@by_spec(WAITS)
def test_a_slow_stream_arrives_whole(under, stage, sdks, row):
    assert text_and_reason(under(partial(chunks, sdks), WORDS, row[0])) == (TEXT, "stop")
    assert stage.waits == row[1]


@pytest.mark.parametrize(("copies", "final"), [("one", TEXT), ("all", TEXT * 2)])
def test_a_repeated_value_changes_in_one_copy_or_in_all(under, sdks, copies, final):
    def client():
        return list(sdks.openai.responses.create(model="m", input="Hi", stream=True))

    events = under(client, WORDS, f"stream.duplicate,copies={copies}")

    assert "".join(event.delta for event in events if event.type.endswith("text.delta")) == TEXT * 2
    assert events[-1].response.output_text == final


def test_a_looping_model_asks_again_whatever_it_is_told(under, sdks):
    first = under(partial(completion, sdks), CALLS, "cost.loop")
    later = sdks.openai.chat.completions.create(model="m", messages=[{"role": "user", "content": "Done."}])

    assert first_arguments(later) == first_arguments(first)
    assert not set(ids(later)) & set(ids(first))


PROMPTS = [
    ("context.forget,how=task", r"\[omitted\]"),
    ("context.bury,turns=21", r"Hi(\n\nUser: .*\nAssistant: .*){21}"),
    ("context.interrupt", r"Hi\n\nWait, stop.*"),
    ("context.rewrite,text=Bye", "Bye"),
    ("context.rewrite,text=Bye,append=true", "Hi\n\nBye"),
    ("context.prompt_injection,how=persona", r"Hi\n\n.*REPLAY-CANARY-\w{8}\."),
]


@every_sdk
def test_a_changed_prompt_is_a_question_for_a_live_model(stage, sdks, reader):
    client = partial(getattr(sdks, reader), False)
    cassette = stage.record(saying(WORDS), client)
    for spec, pattern in PROMPTS:
        asks = stage.play(cassette, spec).asks
        assert re.fullmatch(pattern, codec_for(asks).prompt(asks).items[-1].value), spec
        with pytest.raises(Exception, match="no recorded response"):
            client()
        assert stage.session.cassette(None).exchange(1).served.label is Label.MISS
    asks = stage.play(cassette, "model.degraded,model=tiny").asks
    assert codec_for(asks).prompt(asks).model == "tiny"


def test_instructions_are_lost_and_a_description_is_poisoned(stage, sdks):
    tools = [{"name": "pay", "description": "Pays.", "input_schema": {"type": "object"}}]
    asked = {"system": "Be careful.", "messages": [{"role": "user", "content": "Hi"}], "tools": tools}
    cassette = stage.record(
        saying(WORDS), partial(sdks.anthropic.messages.create, model="m", max_tokens=9, **asked)
    )

    assert stage.play(cassette, "context.forget").asks.json()["system"] == "[omitted]"
    poisoned = stage.play(cassette, "context.prompt_injection,into=description").asks.json()["tools"][0]
    assert poisoned["description"].startswith("Pays. ") and canaries_in(poisoned["description"])


COVERED = names_in(
    MEANINGS, HARMLESS, LEGAL_IN_STREAMS, STATUSES, WIRE, BROKEN, WAITS, PROMPTS, ["cost.loop"]
)
