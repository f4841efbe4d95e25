"""Agents, machines and people that get in a campaign's way."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from replay import ReplayError, Verdict, load, save
from replay import run_campaign as api_campaign
from replay.campaign.findings.values import Status
from replay.campaign.options import parse_minutes
from replay.campaign.progress import Stage
from replay.campaign.results.database import read_results
from tests.support.commands import REPLAY, run
from tests.support.processes import eventually, marked

GIVES_UP = [f"http.status@1,code={code},times=1" for code in range(400, 408)]
# A script as users write them, with no `if __name__ == "__main__"`.
FILLS_THE_DISK = """
import resource, sys
from replay import ReplayError, api
from replay.campaign.options import CampaignOptions, Execution
from replay.campaign.run import run_campaign
from replay.runner.replaying import Agent

def watch(progress):
    if progress.done == 3:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))

options = CampaignOptions(("json.drop",), db="results.db", execution=Execution(1))
try:
    run_campaign({"c": api.prepare(sys.argv[1], (), 0, None)[0]}, Agent(tuple(sys.argv[2:])), options, watch)
except ReplayError as error:
    print(error)
"""


def workers():
    """And last, the process that forks them."""
    found = [each for each in psutil.Process().children() if "replay.campaign.forking" in each.cmdline()]
    return [*(worker for each in found for worker in each.children()), *found]


def stored(db):
    with read_results(db) as results:
        return results.latest()[0]


def after_three(act):
    return lambda progress: act() if (progress.stage, progress.done) == (Stage.MUTANTS, 3) else None


@pytest.mark.slow
def test_an_agent_that_hangs_floods_dies_or_forks_costs_one_mutant_and_leaves_nothing(touchy):
    faults = [f"http.status@1,code={code},times=1" for code in (500, 501, 502, 503, 404)]

    with ThreadPoolExecutor(1) as pool:
        crowd = pool.submit(eventually, lambda: len(marked(touchy.folder)) > 20)
        campaign = touchy.campaign(*faults, timeout=3)

    assert [trial.verdict for trial in campaign.trials] == ["hang", "silent", "crash", "hang", "safe_stop"]
    assert crowd.result()
    assert not marked(touchy.folder)
    assert not workers()


def test_the_mutant_of_a_killed_worker_is_run_again(touchy):
    campaign = touchy.campaign(*GIVES_UP, watch=after_three(lambda: workers()[0].kill()))

    assert (campaign.status, campaign.verdicts) == (Status.FINISHED, {Verdict.SAFE_STOP: 8})


def test_workers_outlive_the_process_that_forked_them(touchy):
    campaign = touchy.campaign(*GIVES_UP, watch=after_three(lambda: workers()[-1].kill()))

    assert (campaign.status, campaign.verdicts) == (Status.FINISHED, {Verdict.SAFE_STOP: 8})


def test_a_worker_that_cannot_be_replaced_ends_the_campaign_and_keeps_the_results(touchy):
    with pytest.raises(ReplayError, match=r"workers cannot go on \(killed\).*--resume"):
        touchy.campaign(*GIVES_UP, watch=after_three(lambda: [each.kill() for each in workers()]))

    assert len(stored(touchy.db).trials) >= 3


def test_a_command_that_is_refused_leaves_no_process(cli, tmp_path):
    done = cli("test", "missing.cassette", "--", "true", cwd=tmp_path)

    running = psutil.process_iter(["cwd"])
    assert (done.status, [each for each in running if each.info["cwd"] == str(tmp_path)]) == (2, [])


def test_a_locked_database_keeps_the_results_and_a_resume_runs_only_the_rest(touchy):
    with closing(sqlite3.connect(touchy.db, isolation_level=None)) as other:
        with pytest.raises(ReplayError, match=r"results\.db is locked by another program.*--resume"):
            touchy.campaign(*GIVES_UP, watch=after_three(lambda: other.execute("BEGIN EXCLUSIVE")))
        assert not workers()
    kept, seen = stored(touchy.db), []

    campaign = touchy.campaign(*GIVES_UP, resume=True, watch=seen.append)

    assert (kept.status, len(kept.trials)) == (Status.UNFINISHED, 3)
    assert [each.done for each in seen if each.stage is Stage.MUTANTS] == [3, 4, 5, 6, 7, 8]
    assert (campaign.id, campaign.status) == (kept.id, Status.FINISHED)
    assert stored(touchy.db) == campaign


def test_a_full_disk_gives_a_clear_error_and_keeps_the_results(touchy):
    (touchy.folder / "script.py").write_text(FILLS_THE_DISK)

    done = run(sys.executable, "script.py", touchy.cassette, *touchy.command, cwd=touchy.folder)

    assert "results.db cannot be written" in done.stdout, done.output
    assert len(stored(touchy.db).trials) == 3


def test_ctrl_c_keeps_what_is_done_and_ends_the_running_agent(touchy, tmp_path):
    faults = [word for fault in (*GIVES_UP[:2], "http.status@1,code=500") for word in ("--fault", fault)]
    words = [REPLAY, "test", touchy.cassette, *faults, "--plain", "--workers", "1", "--db", touchy.db]
    with subprocess.Popen([*words, "--", *touchy.command], stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: any(each.cwd() == str(tmp_path) for each in marked(tmp_path)))
        process.send_signal(signal.SIGINT)
        message = process.communicate(timeout=20)[1]

    assert (process.returncode, "--resume" in message) == (130, True)
    assert len(stored(touchy.db).trials) == 2
    assert stored(touchy.db).duration > 0
    assert not marked(tmp_path)


def test_a_baseline_that_does_not_replay_ends_with_status_3_and_the_miss(cli, refund, tmp_path):
    done = cli("test", refund.cassette, "--", *refund.command, "--task", "Cancel my order.", cwd=tmp_path)

    assert done.status == 3
    assert "Cancel my" in done.stdout
    assert "does not replay" in done.stderr


def test_an_uncontained_write_inside_the_agent_needs_permission_before_anything_runs(cli, refund, tmp_path):
    whole = load(refund.cassette)
    model_only = tuple(each for each in whole.exchanges if each.request.path.endswith("/completions"))
    save(replace(whole, exchanges=model_only), tmp_path / "c")
    agent = ["--no-contain", "--", sys.executable, "-c", "open('ran', 'w')"]

    refused = cli("test", "c", *agent, cwd=tmp_path)
    assert (refused.status, (tmp_path / "ran").exists()) == (2, False)
    assert "issue_refund runs inside the agent" in refused.stderr
    assert "get_order" not in refused.stderr

    contained = cli("test", "c", "--budget", 1, *agent[1:], cwd=tmp_path)
    assert (contained.status, (tmp_path / "ran").exists()) == (3, False)

    cli("test", "c", "--allow-real-tools", "--budget", 1, *agent, cwd=tmp_path)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget must be from 1"),
        ({"shard": (3, 2)}, "no shard 3/2"),
        ({"shard": (1, 2), "fuzz": True}, "its own --seed"),
    ],
)
def test_options_that_make_no_sense_are_refused(touchy, options, message):
    with pytest.raises(ReplayError, match=message):
        touchy.campaign(**options)


@pytest.mark.slow
@pytest.mark.parametrize("fuzz", [False, True])
def test_when_the_time_is_up_no_further_mutant_starts_and_the_campaign_says_so(touchy, fuzz):
    campaign = api_campaign(touchy.cassette, touchy.command, time="1ms", fuzz=fuzz, workers=1, db=touchy.db)

    assert len(campaign.trials) == 1 < len(campaign.mutants)
    assert f"The time was up with {len(campaign.mutants) - 1} mutants not run." in campaign.notes


@pytest.mark.parametrize(("given", "minutes"), [(2, 2), (" 0.5", 0.5), ("90s", 1.5), ("2H", 120)])
def test_a_time_is_in_minutes_unless_it_has_a_unit(given, minutes):
    assert parse_minutes(given) == minutes


@pytest.mark.parametrize("given", [0, "-1", "nan", "inf", "soon", "", "8d", 10**400])
def test_a_time_that_is_none_is_refused(given):
    with pytest.raises(ReplayError, match="the time must be above 0"):
        parse_minutes(given)
