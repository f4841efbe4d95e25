import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import replay
from tests.support.library import LIBRARY, ROOT

COMMAND = [sys.executable, "agent.py"]
FAULTS = ["http.reset@tool:issue_refund,how=head", "stream.duplicate@model:2,part=arguments,at=8"]


@dataclass(frozen=True)
class Project:
    """The naive agent, its recording and a campaign's database. It is the current folder."""

    folder: Path
    twice: replay.Finding
    garbled: replay.Finding
    command = COMMAND

    def fix(self):
        shutil.copy(ROOT / "replay/demo/careful_agent.py", self.folder / "agent.py")

    def edit(self, old, new):
        source = (self.folder / "agent.py").read_text()
        assert old in source
        (self.folder / "agent.py").write_text(source.replace(old, new))


@pytest.fixture(scope="session")
def first_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(ROOT / "replay/demo/agent.py", folder)
    shutil.copy(LIBRARY["refund"].cassette, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        campaign = replay.run_campaign("refund.cassette", COMMAND, FAULTS, workers=1)
    assert campaign.fails
    twice, garbled = (next(f for f in campaign.findings if word in f.summary) for word in ("twice", "4949"))
    return Project(folder, twice, garbled)


@pytest.fixture
def project(first_project, tmp_path, monkeypatch):
    folder = shutil.copytree(first_project.folder, tmp_path / "project")
    monkeypatch.chdir(folder)
    return Project(folder, first_project.twice, first_project.garbled)
