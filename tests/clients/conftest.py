from dataclasses import dataclass
from pathlib import Path

import pytest

from replay import api
from replay.traffic.cassette import Cassette


@dataclass(frozen=True)
class Take:
    """A recording whose upstream is still listening, so that a request that got out would be seen."""

    cassette: Cassette
    path: Path
    command: list[str]
    sent: list

    @property
    def stdout(self):
        return self.cassette.outcome.stdout.decode()


@pytest.fixture
def take(upstream, tmp_path, monkeypatch):
    """`take(agent, **options)` records over HTTPS. The test fails if the upstream hears anything later."""
    monkeypatch.chdir(tmp_path)

    def record(agent, **options):
        command, path = agent.command(upstream.url), tmp_path / "run.cassette"
        cassette = api.record(command, path, upstream_ca=upstream.ca, **options)
        assert cassette.outcome.exit_code == 0, cassette.outcome.stderr.decode()
        sent, upstream.requests = upstream.requests, []
        return Take(cassette, path, command, sent)

    yield record
    assert upstream.requests == []
