"""One service that keeps running, as in staging, under `replay test --to` and `replay drive`."""

import os
import shlex
import socket
import subprocess
import sys

import pytest

from tests.service import services
from tests.service.services import LIGHT, free_port, recording, until
from tests.service.test_driving import is_up, pay
from tests.support.commands import REPLAY
from tests.support.upstream import Upstream

pytestmark = pytest.mark.slow
FAULTS = ("--fault", "inbound.duplicate", "--fault", "model.503", "--fault", "workflow.kill")


@pytest.fixture(scope="module")
def staging(tmp_path_factory):
    """The folder, the command, the agent's address and Replay's port. The upstream is gone by then."""
    folder, port, ours = tmp_path_factory.mktemp("staging"), free_port(), free_port()
    with Upstream(tls=False, script=services.script) as upstream:
        command = [sys.executable, str(LIGHT), str(port), upstream.url]
        with recording(folder, port, command, {}) as client:
            pay(client)
    elsewhere = free_port()
    env = {**os.environ, "http_proxy": f"http://127.0.0.1:{ours}", "no_proxy": "", "NO_PROXY": ""}
    running = [*command[:2], str(elsewhere), command[3]]
    with subprocess.Popen(running, cwd=folder, env=env, stderr=subprocess.DEVNULL) as agent:
        try:
            until(lambda: is_up(socket.socket(), elsewhere), bool)
            yield folder, command, f"http://127.0.0.1:{elsewhere}", ours
        finally:
            agent.kill()


def test_a_running_agent_gets_the_findings_reports_and_status_of_a_started_one(staging, cli):
    folder, command, url, port = staging
    started = cli("test", "s.cassette", *FAULTS[:4], "--json", "--", *command, cwd=folder)
    done = cli(
        "test", "s.cassette", *FAULTS, "--to", url, "--port", port, "--json", "--junit", "j.xml", cwd=folder
    )

    (finding,) = (each for each in done.json()["findings"] if each["verdict"] == "harm")
    assert (done.status, started.status) == (1, 1), done.output
    assert [each["id"] for each in done.json()["findings"]] == [
        each["id"] for each in started.json()["findings"]
    ]
    assert "<failure" in (folder / "j.xml").read_text()
    again = cli(*shlex.split(finding["repeat"])[1:], "--json", cwd=folder)
    assert (again.status, again.json()["verdict"]) == (1, "harm")


def test_a_run_that_hangs_leaves_nothing_for_the_next(staging, cli):
    folder, _, url, port = staging
    faults = (
        "--fault",
        "http.stall@model:1,how=head,times=1",
        "--fault",
        "http.latency@effect,seconds=0.1",
        "--timeout",
        8,
    )
    done = cli("test", "s.cassette", *faults, "--to", url, "--port", port, "--json", cwd=folder)

    assert sorted(done.json()["verdicts"].items()) == [("hang", 1), ("recovered", 1)], done.output


def test_an_agent_whose_requests_go_elsewhere_gets_no_fault(staging, cli):
    folder, _, url, _ = staging
    done = cli("test", "s.cassette", "--to", url, "--port", free_port(), cwd=folder)

    assert (done.status, "sent no request to" in done.stderr) == (2, True), done.output


@pytest.mark.parametrize(
    ("fault", "status", "verdict"),
    [("http.latency,seconds=0.1", 0, "recovered"), ("model.empty", 1, "silent")],
)
def test_the_driver_reports_each_runs_verdict_though_the_agent_passes_no_name_on(
    staging, cli, fault, status, verdict
):
    folder, _, url, port = staging
    control = free_port()
    serve = [
        REPLAY,
        "serve",
        "s.cassette",
        "--port",
        str(port),
        "--control-port",
        str(control),
        "--fault",
        fault,
    ]
    with services.listening(serve, folder, {}, "control API: "):
        options = ("--count", 3, "--rate", 50, "--control", f"http://127.0.0.1:{control}", "--json")
        done = cli("drive", "s.cassette", "--to", url, *options, cwd=folder)

    assert (done.status, done.json()["verdicts"]) == (status, {verdict: 3}), done.output
