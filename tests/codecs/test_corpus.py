import random
from dataclasses import replace

import pytest

from replay.traffic import jsonvalue
from replay.traffic.codecs.answer import Answer
from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.location import Kind
from replay.traffic.codecs.registry import codecs
from replay.traffic.conversation import Stop
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk
from tests.codecs.edits import edits, said
from tests.support.corpus import (
    corpus_cassette,
    corpus_expected,
    further_expected,
    needs_corpus,
    public_names,
)

pytestmark = [needs_corpus, pytest.mark.parametrize("name", public_names())]

ODD = [None, True, -1, 2**70, 1.5, "", "error", "\ud800", [], [None], [[]], {}, {"type": []}, {"text": 1}]
MODEL_CODECS = [codec for codec in codecs() if hasattr(codec, "locate")]


def answered(name):
    return [decoded for decoded in map(decode, corpus_cassette(name).exchanges) if decoded.answer]


def test_every_exchange_reads_as_expected(name):
    if name in further_expected():
        turns = [decoded.turn for decoded in answered(name)]
        read = [{"text": turn.text, "tools": [call.name for call in turn.calls]} for turn in turns]
        assert read == further_expected()[name]
        assert all(turn.complete and turn.stop for turn in turns)
        return
    for exchange, expected in zip(corpus_cassette(name).exchanges, corpus_expected()[name], strict=True):
        if expected["protocol"] == "mcp":
            continue
        decoded = decode(exchange)
        calls = [(call["name"], call["arguments"]) for call in expected["tool_calls"]]
        assert (decoded.codec.protocol, decoded.body.streamed) == (expected["protocol"], expected["streamed"])
        assert said(decoded.turn) == (expected["text"] or "", calls)
        assert decoded.body.into(exchange.response).body == exchange.response.body
        if decoded.answer:
            assert decoded.turn.complete and decoded.turn.stop
            assert decoded.answer.with_copies_agreeing().body == decoded.body


def test_every_prompt_item_points_at_its_value(name):
    for decoded in answered(name):
        prompt, asked = decoded.prompt(), decoded.request.json()
        assert prompt.model and prompt.items
        assert prompt.streamed == decoded.body.streamed
        assert all(tool.name for tool in prompt.tools)
        for item in prompt.items:
            found = jsonvalue.get(asked, *item.path)
            assert found == item.value if item.kind in ("text", "other") else found is not None
        assert decoded.codec.prompt(decoded.codec.with_model(decoded.request, "v2")) == replace(
            prompt, model="v2"
        )


def test_every_edit_gives_the_intended_turn(name):
    for decoded in answered(name):
        takes_calls = not decoded.request.path.endswith(("/generate", "/v1/completions"))
        for label, edited, intended in edits(decoded.answer, takes_calls):
            again = decode(Exchange(decoded.request, edited.body.into(decoded.response)))
            if intended.stop in (Stop.END, Stop.TOOLS):
                assert again.turn.stop in (Stop.END, Stop.TOOLS), label
                intended = replace(intended, stop=again.turn.stop)
            assert again.turn == intended, label
            assert again.answer.with_copies_agreeing().body == again.body, label


def test_a_stream_cut_before_its_stop_reason_is_incomplete(name):
    for decoded in answered(name):
        if decoded.body.streamed:
            assert decoded.answer.find(Kind.TERMINAL)
            cut = decoded.body.with_frames(decoded.body.frames[: decoded.answer.find(Kind.STOP)[0].frame])
            again = decode(Exchange(decoded.request, cut.into(decoded.response)))
            assert not again.turn.complete and not again.succeeded


def retyped(value, rng):
    for _ in range(rng.randint(1, 3)):
        path, _ = rng.choice(list(jsonvalue.walk(value)))
        value = jsonvalue.with_value(value, path, rng.choice(ODD))
    return value


def test_readers_never_raise_on_damaged_or_oddly_typed_bodies(name):
    rng = random.Random(name)
    for decoded in answered(name)[:2]:
        frames, asked = decoded.body.frames, decoded.request.json()
        for _ in range(12):
            kept = sorted(rng.sample(range(len(frames)), min(len(frames), 6)))
            body = decoded.body.with_frames([frames[0], *(frames[index] for index in kept), *frames[-2:]])
            for index, value in body.values():
                body = body.with_value(index, (), retyped(value, rng))
            request = replace(decoded.request, body=jsonvalue.dump(retyped(asked, rng)).encode())
            for codec in (decoded.codec, rng.choice(MODEL_CODECS)):
                turn = Answer(codec, body).turn
                assert isinstance(turn.text, str) and all(isinstance(call.name, str) for call in turn.calls)
                assert all(isinstance(item.name, str) for item in codec.prompt(request).items)
            data = bytearray(body.into(decoded.response).body)
            data[(at := rng.randrange(len(data))) : at + rng.randrange(40)] = rng.randbytes(2)
            damaged = decode(
                Exchange(decoded.request, replace(decoded.response, chunks=(Chunk(bytes(data)),)))
            )
            assert isinstance(damaged.turn.text, str)
            assert damaged.body.into(damaged.response).body == data
