"""Real recordings read as their expected values say, after redaction and a trip through the file."""

import json

import pytest
from click.testing import CliRunner

from replay.cassette.importers.detect import import_recording
from replay.cassette.importers.harwriter import write_har
from replay.cassette.importers.jsonlines import write_lines
from replay.cli.main import cli
from tests.support.corpus import CORPUS, corpus_cassette, corpus_exchanges, corpus_expected, needs_corpus

pytestmark = needs_corpus


@pytest.mark.parametrize("name", corpus_expected())
def test_an_imported_recording_shows_its_expected_values(name, tmp_path):
    cassette = str(tmp_path / "imported.cassette")
    imported = CliRunner().invoke(cli, ["import", str(CORPUS / name), "-o", cassette])
    assert imported.exit_code == 0, imported.output
    shown = CliRunner().invoke(cli, ["show", cassette, "--json"])
    assert shown.exit_code == 0, shown.output
    expected = corpus_expected()[name]
    rows = json.loads(shown.stdout)["exchanges"]
    assert [{key: row[key] for key in expected[0]} for row in rows] == expected


def test_no_imported_message_describes_a_transfer_that_was_undone():
    for name, _, exchange, _ in corpus_exchanges():
        for message in (exchange.request, exchange.response):
            assert message.headers == message.headers.without("content-encoding", "content-length"), name


def test_real_recordings_survive_both_exports():
    for name in corpus_expected():
        cassette = corpus_cassette(name)
        assert import_recording(b"".join(write_lines(cassette)), name) == cassette
        again = import_recording(b"".join(write_har(cassette)), name)
        for before, after in zip(cassette.exchanges, again.exchanges, strict=True):
            assert (after.request, after.response.body) == (before.request, before.response.body)
            assert after.response.headers == before.response.headers
