import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from replay import api
from replay.campaign.options import CampaignOptions, Execution
from replay.campaign.progress import unwatched
from replay.campaign.run import run_campaign
from replay.runner.replaying import Agent
from tests.support.agents import LIGHT, SEARCH
from tests.support.upstream import Upstream

TOUCHY = Path(__file__).with_name("touchy_agent.py")


@dataclass(frozen=True)
class Subject:
    cassette: Path
    command: list[str]
    folder: Path

    @property
    def baselines(self):
        return {str(self.cassette): api.prepare(self.cassette, (), 0, None)[0]}

    @property
    def db(self):
        return self.folder / "results.db"

    def campaign(self, *faults, watch=unwatched, timeout=None, execution=None, contain=True, **options):
        asked = CampaignOptions(faults, execution=execution or Execution(1), **{"db": self.db, **options})
        agent = Agent(tuple(self.command), timeout=timeout, contain=contain)
        (campaign,) = run_campaign(self.baselines, agent, asked, watch)
        return campaign


@pytest.fixture(scope="session")
def touchy_recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("touchy")
    with Upstream(tls=False) as upstream:
        api.record([sys.executable, TOUCHY, upstream.url, folder], folder / "touchy.cassette")
    return folder / "touchy.cassette", upstream.url


@pytest.fixture
def touchy(touchy_recording, tmp_path):
    """Two exchanges and no model, which makes for the cheapest runs."""
    cassette, url = touchy_recording
    return Subject(cassette, [sys.executable, str(TOUCHY), url, str(tmp_path)], tmp_path)


@pytest.fixture(scope="session")
def refund(recorded):
    """The light agent searches for the order, reads it and refunds it: seven exchanges."""
    return recorded(LIGHT, *SEARCH, tls=False)
