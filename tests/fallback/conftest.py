import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from replay import api
from replay.runner.fallback.options import Live
from replay.traffic.exchange import Label
from tests.support.upstream import Upstream


@dataclass
class Desk:
    """A copy of the refund recording, and a scripted model on loopback, which is also the shop."""

    cassette: Path
    command: list
    model: Upstream

    @property
    def kept(self):
        return sorted(self.cassette.with_suffix(".continuations").glob("*"))

    @property
    def asked(self):
        return [request.json() for request in self.model.requests]

    @property
    def flags(self):
        return ["--live", "--model-url", self.model.url, "--price", "1,1"]

    def run(self, *faults, **options):
        return api.run(self.cassette, self.command, faults, **options)

    def run_live(self, *faults, caps=None, **options):
        return self.run(*faults, live=Live(model_url=self.model.url, **(caps or {})), **options)


def live_turns(result):
    return sum(exchange.served.label is Label.CONTINUED for exchange in result.cassette.exchanges)


@pytest.fixture
def desk(recorded, plain_upstream, tmp_path):
    recording = recorded()
    yield Desk(Path(shutil.copy(recording.cassette, tmp_path)), recording.command, plain_upstream)
    assert {request.path for request in plain_upstream.requests} <= {"/v1/chat/completions"}, (
        "a tool was called"
    )
