"""The recordings in cassettes/. Those from a real model are replayed in tests/clients/test_real_model.py."""

import getpass
import re

import pytest

import replay
from tests.support.library import LIBRARY, ROOT

FILES = sorted((ROOT / "cassettes").glob("*.cassette"))
WRITES = {"refund": [49], "retrieval": [49], "mcp": [49], "fan-out": [15, 49], "conversation": [49]}


@pytest.mark.parametrize("name", LIBRARY)
def test_each_replays_with_its_agent_and_no_upstream(name):
    result = replay.run(LIBRARY[name].cassette, LIBRARY[name].command())

    assert result.verdict == "same", result.summary
    assert sorted(effect.body["amount"] for effect in result.effects) == WRITES[name]


def test_each_holds_what_its_name_says():
    cassettes = {name: replay.load(entry.cassette) for name, entry in LIBRARY.items()}

    assert len(cassettes["conversation"].outcome.stdout.splitlines()) == 25
    assert len({exchange.branch for exchange in cassettes["fan-out"].exchanges}) == 3
    assert cassettes["retrieval"].exchange(2).request.path == "/search"
    assert sum(b'"tools/call"' in exchange.request.body for exchange in cassettes["mcp"].exchanges) == 2


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_is_described_and_names_no_machine_or_user(path):
    cassette = replay.load(path)
    outcome = cassette.outcome
    bodies = [part.body for each in cassette.exchanges for part in (each.request, each.response)]
    text = repr([cassette.exchanges, outcome, outcome.stdout, outcome.stderr, bodies])

    assert f"`{path.name}`" in (ROOT / "cassettes/README.md").read_text()
    assert not re.search(rf"/(tmp|home|root|work|Users|opt|usr)/|[/~]{re.escape(getpass.getuser())}\b", text)
