"""Runs that wait in real time overlap, and the progress says what they wait for."""

import sys

import pytest

from replay.campaign.messages import RunRequest
from replay.campaign.options import CampaignOptions, Execution
from replay.campaign.run import run_campaign
from replay.campaign.running import open_pool, proven_baseline
from replay.runner.replaying import Agent
from tests.runner.scripted import BASELINE, URLS

# Its helper sleeps with a deadline of its own, so the virtual clock may not jump.
_AGENT = f"""
import subprocess, urllib.request
helper = subprocess.Popen(["sleep", "1000"])
try:
    urllib.request.urlopen({URLS[0]!r}).read()
finally:
    helper.kill()
    helper.wait()
"""


@pytest.mark.slow
def test_a_fork_that_waits_in_real_time_holds_up_no_other_and_is_reported(tmp_path):
    (tmp_path / "agent.py").write_text(_AGENT)
    agent = Agent((sys.executable, "agent.py"), cwd=str(tmp_path), timeout=600)
    stalls = [RunRequest(number, ("http.latency@1,seconds=500",), 0) for number in (1, 2)]
    quick = [RunRequest(number, ("json.extra@1",), 0) for number in (3, 4)]
    done, told = [], []

    def on_wait(waits):
        told[:] = waits
        if len(waits) == len(stalls) and len(done) == len(quick):
            raise InterruptedError

    proven = proven_baseline("the recording", BASELINE, agent, Execution(2))
    with pytest.raises(InterruptedError), open_pool(proven, on_wait=on_wait) as pool:
        for reply in pool.run([*stalls, *quick]):
            assert not reply.notes
            done.append(reply.request.number)

    assert sorted(done) == [3, 4]
    assert {(wait.faults[0].partition("@")[0], wait.obstacle) for wait in told} == {
        ("http.latency", "sleep keeps its own time")
    }
    assert all(400 < wait.left < 600 for wait in told)


@pytest.mark.slow
def test_a_hang_that_is_confirmed_early_gives_the_same_finding_as_one_that_is_not(touchy):
    faults = ("http.status@1,code=500,times=always", "http.status@1,code=500,times=1", "json.extra@2")

    late, early = (touchy.campaign(*faults, execution=Execution(workers)) for workers in (1, 2))

    def gist(campaign):
        return [(each.id, each.verdict, each.faults, each.mutant, each.mutants) for each in campaign.findings]

    assert gist(early) == gist(late)
    assert [(each.verdict, each.mutants) for each in early.findings] == [("hang", 2)]


_FRAIL = f"""
import json, urllib.request
print(json.load(urllib.request.urlopen({URLS[0]!r}))["total"] + 1)
"""


def test_quick_findings_are_confirmed_among_the_mutants_as_they_would_be_after_them(tmp_path):
    (tmp_path / "agent.py").write_text(_FRAIL)
    agent = Agent((sys.executable, "agent.py"), cwd=str(tmp_path))
    assert proven_baseline("shop", BASELINE, agent, Execution(2)).rehearsal.held

    def gist(workers):
        options = CampaignOptions(("json.*@1",), db=tmp_path / f"{workers}.db", execution=Execution(workers))
        (campaign,) = run_campaign({"shop": BASELINE}, agent, options)
        return [(each.id, each.verdict, each.faults, each.mutant, each.mutants) for each in campaign.findings]

    late, early = gist(1), gist(2)

    assert early == late
    assert late and all(verdict != "flaky" for _, verdict, *_ in late)
