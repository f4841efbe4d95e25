"""Public recordings of real traffic, which are kept beside the checkout and not in it."""

import json
from functools import cache
from pathlib import Path

import pytest

from replay.cassette.importers.detect import import_recording

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"
_EXPECTED = CORPUS / "expected.json"

needs_corpus = pytest.mark.skipif(
    not _EXPECTED.exists(), reason="the public recordings in ../shared/corpus are not part of the repository"
)


@cache
def corpus_expected():
    """Each file's name with what its exchanges should read as; empty without the corpus."""
    files = json.loads(_EXPECTED.read_bytes()) if _EXPECTED.exists() else {}
    return {name: entry["exchanges"] for name, entry in files.items()}


@cache
def corpus_cassette(name):
    return import_recording((CORPUS / name).read_bytes(), name)


def corpus_exchanges():
    """(file name, exchange number, Exchange, expected values) for every recorded request."""
    return [
        (name, number, exchange, expected)
        for name, rows in corpus_expected().items()
        for number, (exchange, expected) in enumerate(
            zip(corpus_cassette(name).exchanges, rows, strict=True), 1
        )
    ]
