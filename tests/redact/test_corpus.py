import pytest

from replay.cassette.redact.redactor import Redactor
from replay.traffic.codecs.decoded import decode
from tests.support.corpus import corpus_cassette, corpus_expected, needs_corpus


@needs_corpus
@pytest.mark.parametrize("name", corpus_expected())
def test_a_public_recording_says_the_same_after_redaction(name):
    cassette = Redactor().cassette(corpus_cassette(name))
    for exchange, expected in zip(cassette.exchanges, corpus_expected()[name], strict=True):
        turn = decode(exchange).turn
        assert exchange.request.url == expected["url"]
        assert (turn.text or None) == expected["text"]
        assert [{"name": call.name, "arguments": call.arguments} for call in turn.calls] == expected[
            "tool_calls"
        ]
    assert Redactor().cassette(cassette) == cassette
