"""Record, find, pin, fail, fix, pass: with the real commands, outside the checkout."""

import shutil
import sys

import pytest

from tests.support.agents import ROOT
from tests.support.commands import run
from tests.support.upstream import API_KEY, Upstream


@pytest.mark.slow
def test_a_finding_is_pinned_and_its_test_fails_until_the_agent_is_fixed(cli, tmp_path):
    home = tmp_path / "project"
    home.mkdir()
    shutil.copy(ROOT / "replay/demo/agent.py", home)
    with Upstream(tls=False) as upstream:
        agent = ["--", sys.executable, home / "agent.py", "--url", upstream.url]
        assert cli("record", "-o", "refund.cassette", *agent, cwd=home).status == 0
    narrowed = ["--fault", "http.reset@tool:issue_refund", "--budget", 1, "--workers", 1]
    found = cli("test", "refund.cassette", *narrowed, "--json", *agent, cwd=home)
    (finding,) = found.json()["findings"]

    pinned = cli("pin", finding["id"], cwd=home)

    assert (found.status, pinned.status) == (1, 0), pinned.output
    written = b"".join(path.read_bytes() for path in (home / "tests/pins").iterdir())
    assert API_KEY.encode() not in written and str(tmp_path).encode() not in written
    # The pin needs neither the recording, the database, nor the place where it was made.
    (home / "refund.cassette").unlink()
    shutil.rmtree(home / ".replay")
    moved = home.rename(tmp_path / "another checkout")
    before = run(sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-q", moved, cwd=tmp_path)
    assert before.status == 1 and "HARM  POST /refunds done twice" in before.stdout, before.output

    shutil.copy(ROOT / "replay/demo/careful_agent.py", moved / "agent.py")
    after = run(sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-q", moved, cwd=tmp_path)
    assert after.status == 0 and "1 passed" in after.stdout, after.output
