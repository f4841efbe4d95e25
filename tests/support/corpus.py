"""Public recordings of real traffic, which are kept beside the checkout and not in it."""

import json
from functools import cache
from pathlib import Path

import pytest

from replay.cassette.importers.detect import import_recording

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"
_EXPECTED = CORPUS / "expected.json"

RECORDINGS = CORPUS.parent / "cases" / "recordings"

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
    folder = RECORDINGS if name in further_expected() else CORPUS
    return import_recording((folder / name).read_bytes(), name)


def corpus_exchanges():
    """(file name, exchange number, Exchange, expected values) for every recorded request."""
    return [
        (name, number, exchange, expected)
        for name, rows in corpus_expected().items()
        for number, (exchange, expected) in enumerate(
            zip(corpus_cassette(name).exchanges, rows, strict=True), 1
        )
    ]


@cache
def further_expected():
    """The same for the public recordings in `RECORDINGS`, whose rows hold only the text and the tools."""
    index = RECORDINGS / "expected.json"
    files = json.loads(index.read_bytes()) if index.exists() else {}
    return {name: entry["exchanges"] for name, entry in files.items()}


def public_names():
    return [*corpus_expected(), *further_expected()]
