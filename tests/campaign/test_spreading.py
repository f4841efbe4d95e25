"""Shards and clusters find what one process finds."""

import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest
from distributed import Client, LocalCluster

from replay import ReplayError
from replay.campaign.merge import merge_shards
from replay.campaign.options import Execution
from replay.campaign.progress import Stage
from replay.campaign.results.database import write_results

FAULTS = ("json.wrong@1", "json.null@1", "json.drop@1", "http.status@2,committed=true")


def essence(campaign):
    return campaign.mutants, campaign.trials, [replace(each, run=None) for each in campaign.findings]


@pytest.fixture(scope="module")
def expected():
    return {}


@pytest.fixture
def single(touchy, expected):
    if not expected:
        expected["campaign"] = touchy.campaign(*FAULTS, budget=24)
    assert len(expected["campaign"].findings) >= 3
    return expected["campaign"]


@pytest.mark.slow
def test_merged_shards_equal_a_single_process(touchy, single, cli):
    dbs = [touchy.folder / f"{number}.db" for number in (1, 2)]
    shards = [touchy.campaign(*FAULTS, budget=24, shard=(n, 2), db=db) for n, db in enumerate(dbs, 1)]

    (merged,) = merge_shards([*reversed(dbs), dbs[0]], touchy.db)

    assert [len(shard.trials) for shard in shards] == [12, 12]
    assert essence(merged) == essence(single)
    done = cli("merge", *dbs, "--json", cwd=touchy.folder)
    assert (done.status, done.json()["mutants"]) == (1, 24)
    with pytest.raises(ReplayError, match="lacks shard 2/2"):
        merge_shards(dbs[:1], touchy.db)
    with write_results(dbs[1]) as results:
        results.add([replace(shards[1], setup=replace(shards[1].setup, plan="another"))])
    with pytest.raises(ReplayError, match="shards of different campaigns"):
        merge_shards(dbs, touchy.db)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_equals_a_single_process(touchy, single):
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, processes=True, **loopback))
        client = stack.enter_context(Client(cluster, set_as_default=False))
        processes = {}
        for name in ("a", "b"):
            words = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
            words += [
                "--name",
                name,
                "--host",
                "127.0.0.1",
                "--nthreads",
                "1",
                "--no-nanny",
                "--no-dashboard",
            ]
            words += ["--dashboard-address", "127.0.0.1:0", "--local-directory", touchy.folder]
            processes[name] = stack.enter_context(subprocess.Popen(words, stderr=subprocess.DEVNULL))
            stack.callback(processes[name].kill)
        client.wait_for_workers(2, timeout=60)
        killed = []

        def kill_a_busy_worker(progress):
            if (progress.stage, progress.done) == (Stage.MUTANTS, 1):
                busy = [each.name for each in cluster.scheduler.workers.values() if each.processing]
                processes[busy[0]].kill()
                killed.append(busy[0])

        execution = Execution(scheduler=cluster.scheduler_address)
        campaign = touchy.campaign(*FAULTS, budget=24, execution=execution, watch=kill_a_busy_worker)

    assert killed
    assert essence(campaign) == essence(single)
