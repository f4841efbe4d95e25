"""What Dask does when its cluster fails becomes one message, never a traceback or a wait without end."""

import gc
import socket

import pytest
from distributed import Client, LocalCluster

from replay.campaign import cluster
from replay.errors import ReplayError
from replay.playback.baseline import Baseline
from replay.runner.driver import Job
from replay.runner.replaying import Agent
from replay.settings.schema import Settings
from tests.staging.live.proxies import until
from tests.support.builders import recording

JOB = Job(Agent(("true",), {}), Baseline(recording(), Settings()))


@pytest.fixture
def dask(tmp_path):
    # A client that failed to connect closes when it is collected, which deadlocks in a cluster's start.
    gc.collect()
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    where = {"host": "127.0.0.1", "protocol": "tcp://", "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **where, **quiet) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield local, client


def test_a_tls_address_without_certificates_says_what_is_missing():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"tls://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(ReplayError, match=r"distributed\.comm\.tls"), cluster.cluster_pool(JOB, address):
            pass
    gc.collect()


def test_a_client_that_has_lost_its_scheduler_says_how_to_go_on(dask):
    _, client = dask
    client.close()

    with pytest.raises(ReplayError, match=r"scheduler went away.*--resume"):
        cluster.ClusterPool(client, JOB, "here")


def test_a_result_that_dies_with_the_last_worker_is_not_awaited_for_ever(dask, monkeypatch):
    local, client = dask
    monkeypatch.setattr(cluster, "_WORKER_PATIENCE", 0.2)
    pool, result = cluster.ClusterPool(client, JOB, "here"), client.submit(list)
    assert pool._replies(result, ()) == []
    local.sync(local.workers[0].close)
    until(lambda: result.status == "lost")

    with pytest.raises(ReplayError, match="no worker"):
        pool._replies(result, ())
