import pytest
from click.testing import CliRunner

from replay.campaign.results.database import read_results
from replay.cli.commands.report import command
from replay.report.review import review_of
from tests.report.campaigns import HOSTILE, refund_recording, store_campaign
from tests.support.agents import LIGHT

FAULTS = [
    "call.duplicate@model:2",
    "stream.duplicate@model:2,part=arguments",
    "stream.truncate@model:last,part=text",
    "json.drop@tool:get_order,path=$.total",
    "stream.rechunk@model:1",
]


@pytest.fixture(scope="session")
def project(cli, recorded, tmp_path_factory):
    """A folder in which `replay test` has run a real agent against a few faults."""
    folder, recording = tmp_path_factory.mktemp("project"), recorded(LIGHT, tls=False)
    faults = [word for fault in FAULTS for word in ("--fault", fault)]
    done = cli("test", recording.cassette, *faults, "--workers", 1, "--", *recording.command, cwd=folder)
    assert done.status == 1, done.output
    return folder


@pytest.fixture
def report(project, monkeypatch):
    """`report(*arguments)` is `replay report` in that folder, without the cost of a new process."""
    monkeypatch.chdir(project)
    return lambda *arguments: CliRunner().invoke(command, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="session")
def review(project):
    with read_results(project / ".replay/results.db") as results:
        return review_of(results, results.latest()[0])


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """A campaign in which every text that a stranger could have written is hostile."""
    db = tmp_path_factory.mktemp("hostile") / "results.db"
    cassette = refund_recording(note=HOSTILE, answer=HOSTILE, tool_name=HOSTILE.replace(",", ""))
    store_campaign(db, cassette, name=HOSTILE, notes=(HOSTILE,))
    with read_results(db) as results:
        return review_of(results, results.latest()[0])
