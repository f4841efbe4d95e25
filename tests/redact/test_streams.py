import json
import random

import pytest

from replay.cassette.redact.redactor import Redactor
from replay.traffic import jsonvalue
from replay.traffic.codecs.decoded import decode
from replay.traffic.exchange import Exchange, Message
from replay.traffic.http import Chunk, Response
from replay.traffic.wire.eventstream import EVENT_STREAM, WRAPPED_CHUNKS
from tests.redact.builders import CANARY, CHAT, OPENAI_KEY, answered, clean, cut, post, sse

BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-3/"


def anthropic_events(parts):
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": parts[0]}}
    deltas = ({"type": "text_delta", "text": part} for part in parts[1:])
    return [start, *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas)]


def chat(parts):
    return CHAT, sse({"choices": [{"index": 0, "delta": {"content": part}}]} for part in parts)


def anthropic(parts):
    return "https://api.anthropic.com/v1/messages", sse(anthropic_events(parts))


def responses(parts):
    place = {"output_index": 0, "content_index": 0}
    deltas = [{"type": "response.output_text.delta", **place, "delta": part} for part in parts]
    done = {"type": "response.output_text.done", **place, "text": "".join(parts)}
    return "https://api.openai.com/v1/responses", sse([*deltas, done])


def gemini(parts):
    events = [{"candidates": [{"content": {"parts": [{"text": part}]}}]} for part in parts]
    url = "https://generativelanguage.googleapis.com/v1beta/models/g:streamGenerateContent"
    return url, json.dumps(events, indent=1).encode()


def ollama(parts):
    lines = (json.dumps({"message": {"role": "assistant", "content": part}, "done": False}) for part in parts)
    return "http://localhost:11434/api/chat", "".join(f"{line}\n" for line in lines).encode()


def converse(parts):
    events = ({"contentBlockIndex": 0, "delta": {"text": part}} for part in parts)
    return BEDROCK + "converse-stream", b"".join(
        EVENT_STREAM.frame(e, "contentBlockDelta").raw for e in events
    )


def invoke(parts):
    body = b"".join(WRAPPED_CHUNKS.frame(event, "chunk").raw for event in anthropic_events(parts))
    return BEDROCK + "invoke-with-response-stream", body


@pytest.mark.parametrize("protocol", [chat, anthropic, responses, gemini, ollama, converse, invoke])
def test_secrets_split_anywhere_across_deltas_and_chunks_are_gone_for_good(protocol):
    rng = random.Random(1)
    text = f'Kéy {CANARY}, "{OPENAI_KEY}"\n{{"password": "hun ter"}} for ann@shop.example.'
    expected = clean(text, {"A_KEY": CANARY}, "s")
    assert expected.count("REDACTED-") == 3
    for _ in range(25):
        url, body = protocol(cut(text, rng, rng.choice([1, 3, 10, 40])))
        request = post(
            '{"model":"m","anthropic_version":"1","messages":[],"input":[],"stream":true}',
            url,
            x_api_key=CANARY,
        )
        once = Redactor(salt="s").exchange(answered(request, *cut(body, rng, rng.choice([0, 5, 60]))))
        assert decode(once).turn.text == expected
        assert len(list(decode(once).body.values())) == len(
            list(decode(answered(request, body)).body.values())
        )
        assert not any(
            secret in repr(decode(once).body) for secret in (CANARY, OPENAI_KEY, "hun ter", "ann@")
        )
        assert Redactor(salt="s").exchange(once) == once


def test_arguments_split_at_any_point_stay_json():
    arguments = json.dumps({"user": "bob", "password": 'a"b\\c', "n": 5})
    for at in range(1, len(arguments)):
        calls = ({"index": 0, "function": {"arguments": part}} for part in (arguments[:at], arguments[at:]))
        body = sse({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]} for call in calls)
        exchange = Redactor().exchange(answered(post('{"messages":[]}', CHAT), body))
        assert decode(exchange).turn.calls[0].arguments == {"user": "bob", "password": "REDACTED-1", "n": 5}


def test_a_plain_word_stays_in_a_models_answer_only():
    call = {"function": {"name": "open", "arguments": '{"password":"mellon"}'}}
    body = json.dumps({"choices": [{"message": {"tool_calls": [call]}}]}).encode()
    assert Redactor().exchange(answered(post('{"messages":[]}', CHAT), body)).response.body == body
    assert b"mellon" not in Redactor().exchange(answered(post(), body)).response.body


def test_a_second_choice_is_cleaned_and_events_keep_their_spacing():
    def stream(*parts):
        return sse({"choices": [{"index": i % 2, "delta": {"content": p}}]} for i, p in enumerate(parts))

    exchange = answered(post('{"messages":[]}', CHAT), stream("a", OPENAI_KEY[:9], "b", OPENAI_KEY[9:] + "!"))
    assert Redactor().exchange(exchange).response.body == stream("a", "REDACTED-1", "b", "!")


def test_chunks_keep_their_boundaries_and_timing():
    key = OPENAI_KEY.encode()
    chunks = (Chunk(b"a ", 1), Chunk(b"b " + key[:5], 2), Chunk(key[5:9], 3, 0.5), Chunk(key[9:] + b" c", 4))
    response = Redactor().exchange(Exchange(post(), Response(200, chunks=chunks))).response
    assert response.chunks == (Chunk(b"a ", 1), Chunk(b"b REDACTED-1", 2, 0.5), Chunk(b" c", 4))


def test_websocket_messages_are_cleaned_across_deltas():
    def messages(key, *parts):
        deltas = (json.dumps({"type": "response.text.delta", "delta": part}).encode() for part in parts)
        return Message(True, f'{{"api_key":"{key}"}}'.encode()), *(Message(False, data) for data in deltas)

    exchange = Exchange(post(), Response(101), messages=messages(CANARY, CANARY[:4], CANARY[4:] + "."))
    assert Redactor().exchange(exchange).messages == messages("REDACTED-1", "REDACTED-1", ".")


def test_random_json_keeps_its_shape_loses_the_canary_and_is_cleaned_only_once():
    rng = random.Random(2)
    names = ["password", "token", "Authorization", "cookie", "API_KEY", "note", "set-cookie"]
    words = [
        *names,
        CANARY,
        OPENAI_KEY,
        "Bearer ",
        "https://a:",
        "ann@shop.example",
        *"\"'\\:=?&@;, \n[]{}<>/é",
    ]

    def value(depth):
        match rng.randrange(5 if depth else 2):
            case 0:
                return "".join(rng.choices(words, k=rng.randrange(8)))
            case 1:
                return rng.choice([None, True, 123456, 1.5, 4242424242424242, CANARY])
            case 2:
                return [value(depth - 1) for _ in range(2)]
            case 3:
                return json.dumps(value(depth - 1))
        return {name: value(depth - 1) for name in rng.sample(names, 3)}

    def shape(text):
        return jsonvalue.map_leaves(json.loads(text), type)

    for _ in range(1500):
        text = json.dumps(value(3), indent=rng.choice([None, 1]))
        once = clean(text, {"A_KEY": CANARY}, "s")
        assert CANARY not in once
        assert shape(once) == shape(text), text
        assert clean(once, {"A_KEY": CANARY}, "s") == once, text


def test_a_secret_in_a_cut_off_binary_event_is_gone_and_the_events_before_it_stay_whole():
    url, sound = converse(["Here it ", "comes"])
    broken = converse([f"key {OPENAI_KEY} and more"])[1][:-8]
    exchange = answered(post("{}", url), sound + broken, content_type=EVENT_STREAM.media_type)

    cleaned = Redactor().exchange(exchange).response.body

    assert cleaned == sound + broken.replace(OPENAI_KEY.encode(), b"REDACTED-1")
