import json
import subprocess
import threading
from contextlib import contextmanager
from urllib.request import Request, urlopen

import pytest

from replay.store.cassettes import load
from tests.staging.servers import eventually, serve
from tests.support.agents import ROOT, Agent
from tests.support.commands import REPLAY

RESILIENT = Agent(ROOT / "examples/experiments/resilient_agent.py")


@pytest.fixture(scope="module")
def server(recorded):
    with serve(recorded().cassette, "--idle", "0.5") as served:
        yield served


@pytest.fixture
def start(server, tmp_path):
    @contextmanager
    def started(duration, *command, **keys):
        fault = {"type": "model.503", "target": "primary_model", "duration": duration, "scope": "some"}
        usual = {"id": tmp_path.name, "hypothesis": "Runs finish.", "owner": "payments", "fault": fault}
        usual |= {
            "baseline": 1.5,
            "scopes": {"some": {"tenant": "canary"}},
            "verify": "completion_rate > 0.9",
        }
        (tmp_path / "e.json").write_text(json.dumps({"experiment": usual | keys}))
        words = [
            REPLAY,
            "experiment",
            "run",
            "e.json",
            "--control",
            server.control.url,
            "--json",
            "--",
            *command,
        ]
        with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()

    return started


@pytest.fixture
def service(server, recorded, tmp_path):
    """Stands for a naive agent that serves two tenants. Gives the statuses that each of them met."""
    exchanges, over = load(recorded().cassette).exchanges, threading.Event()
    met = {"canary": set(), "other": set()}

    def work():
        for number in range(400):
            tenant = list(met)[number % 2]
            for request in (exchange.request for exchange in exchanges):
                name = f"{tmp_path.name}-{number}"
                status, _ = server.send(
                    request.method, request.path, request.body, Replay_Run=name, X_Tenant=tenant
                )
                met[tenant].add(status)
                if status >= 500:
                    break
            if over.wait(0.15):
                return

    worker = threading.Thread(target=work)
    worker.start()
    yield met
    over.set()
    worker.join()


def active(server):
    return [
        fault
        for fault in server.control.status().faults
        if fault.state == "active" and fault.order.scope.percent
    ]


def test_a_tripped_condition_rolls_back_at_once_and_spares_other_tenants(server, start, service):
    with start("1h", abort_if="completion_rate < 0.7") as process:
        report = json.loads(process.communicate(timeout=60)[0])

    assert (process.returncode, report["aborted"], report["mode"]) == (1, True, "live")
    assert server.control.status().faults == ()
    assert (503 in service["canary"], 503 in service["other"]) == (True, False)
    card = server.control.status().experiments[-1]
    assert (card.phase, card.lease, card.metrics[0].aborts) == ("aborted", None, True)
    assert card.reason.startswith("`completion_rate < 0.7` tripped at")


def test_the_fault_expires_if_the_controller_dies(server, start, service):
    with start("1h") as process:
        (fault,) = eventually(lambda: active(server))
        process.kill()

    eventually(lambda: not active(server))
    assert server.control.remove(fault.id).state == "expired"
    eventually(lambda: server.control.status().experiments[-1].phase == "lost")


@pytest.mark.slow
def test_a_careful_agent_passes_with_an_alert_from_alertmanager(server, start, recorded):
    verify = ["completion_rate = 1", "fallback_model_invoked", "alert.fired(Down) within 30s"]
    keys = {"scopes": {"some": {"percent": 100}}, "verify": verify, "baseline": 3}
    with start(1.5, *recorded().command_of(RESILIENT), **keys) as process:
        eventually(lambda: active(server))
        alerts = {"status": "firing", "alerts": [{"labels": {"alertname": "Down"}}]}
        urlopen(Request(f"{server.control.url}/api/alerts", json.dumps(alerts).encode())).close()
        report = json.loads(process.communicate(timeout=60)[0])

    assert (process.returncode, report["passed"]) == (0, True), report
    assert server.control.status().faults == ()


def test_a_command_whose_runs_are_outside_the_scope_is_stopped(server, start, recorded, capfd):
    with start("1h", *recorded().command, baseline="1h") as process:
        process.communicate(timeout=60)

    assert (process.returncode, server.control.status().faults) == (2, ())
    assert "outside the experiment's scope (tenant canary)" in capfd.readouterr().err
