"""Real recordings, replayed to a client that sends just what was recorded."""

from dataclasses import replace

import pytest

from replay.cassette.redact.redactor import Redactor
from replay.traffic.cassette import Outcome
from tests.support.builders import Play
from tests.support.corpus import corpus_cassette, corpus_expected, needs_corpus


@needs_corpus
@pytest.mark.parametrize("name", corpus_expected())
def test_a_public_recording_replays_as_same(name):
    imported = corpus_cassette(name)
    play = Play(replace(Redactor().cassette(imported), outcome=Outcome(0)))

    replies = [play.send(exchange.request) for exchange in imported.exchanges]

    assert [reply.response.status for reply in replies] == [
        each.response.status for each in imported.exchanges
    ]
    assert [change.summary for change in play.end().changes] == []
    assert play.end().verdict == "same"
