"""Real services, recorded and replayed by the real commands. Only the model and the shop are scripted."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import httpx
import pytest

from replay import ReplayError, load, record
from tests.fence.box import Box
from tests.service import services
from tests.service.services import LIGHT, free_port, listening, recording
from tests.support.commands import REPLAY, run
from tests.support.upstream import Upstream


def pay(client):
    assert client.post("/pay", json={"event": "e1"}).status_code == 200


def is_up(probe, port):
    with probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ship(client):
    pay(client)
    for status in ("paid", "shipped"):
        client.post("/orders/1", json={"to": status})


class Light:
    def __init__(self, folder, upstream, talk, **more):
        self.folder, self.port = folder, free_port()
        self.command = [sys.executable, str(LIGHT), str(self.port), upstream.url]
        with recording(folder, self.port, self.command, {}, **more) as client:
            talk(client)


@pytest.fixture(scope="module")
def scripted():
    with Upstream(tls=False, script=services.script) as upstream:
        yield upstream


@pytest.fixture(scope="module")
def jobs(tmp_path_factory, scripted):
    return Light(tmp_path_factory.mktemp("jobs"), scripted, services.job, ending=signal.SIGTERM)


@pytest.fixture(scope="module")
def shipping(tmp_path_factory, scripted):
    return Light(tmp_path_factory.mktemp("shipping"), scripted, ship)


def ran(cli, service, *options, flags=()):
    return cli(
        "run", "s.cassette", "--json", *options, "--", *service.command, *flags, cwd=service.folder
    ).json()


def test_a_job_is_waited_for_through_its_retry_and_fetched_by_this_runs_id(cli, jobs):
    recorded = load(jobs.folder / "s.cassette")

    result = ran(cli, jobs, "--fault", "http.status@model:1,code=503")

    started, fetched = result["inbound"]
    assert (recorded.outcome.exit_code, recorded.outcome.stopped) == (0, None) and len(recorded.inbound) > 2
    assert (result["verdict"], len(result["effects"])) == ("recovered", 1)
    assert fetched["url"].endswith(json.loads(started["body"])["job_id"]) and '"done"' in fetched["body"]


def test_a_service_that_does_not_start_gets_one_message_with_its_last_output(cli, jobs):
    done = cli("test", "s.cassette", "--", sys.executable, "-c", "exit('no such table')", cwd=jobs.folder)

    assert done.status == 2 and done.stderr.count("no such table") == 1
    assert f"ended with status 1 before it listened on port {jobs.port}" in done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--inbound", "http://127.0.0.1:{taken}"], "port {taken} is taken"),
        (["--inbound", "http://127.0.0.1:{free}", "--inbound-port", "{taken}"], "--inbound-port {taken}"),
        (["--inbound", "http://127.0.0.1:{free}", "--inbound-port", "{free}"], "the service's own port"),
        (["--inbound", "http://shop.example:8000"], "use `replay proxy`"),
        (["--inbound", "localhost:8000"], "such as http://127.0.0.1:8000"),
        pytest.param(["--inbound", "http://localhost:{free}"], "  no such table", marks=pytest.mark.slow),
    ],
)
def test_a_recording_that_cannot_begin_says_why_and_leaves_no_file(cli, tmp_path, options, words):
    with socket.create_server(("127.0.0.1", 0)) as other:
        ports = {"taken": other.getsockname()[1], "free": free_port()}
        given = [each.format(**ports) for each in options]
        done = cli(
            "record", "-o", "s", *given, "--", sys.executable, "-c", "exit('no such table')", cwd=tmp_path
        )

    assert done.status == 2 and words.format(**ports) in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_real_service_is_never_sent_a_request(cli, jobs):
    with socket.create_server(("127.0.0.1", jobs.port)) as real:
        contained = ran(cli, jobs)
        real.setblocking(False)
        with pytest.raises(BlockingIOError):
            real.accept()
        done = cli("run", "s.cassette", "--no-contain", "--", *jobs.command, cwd=jobs.folder)

    assert contained["verdict"] == ran(cli, jobs, "--no-contain")["verdict"] == "same"
    assert done.status == 2 and f"port {jobs.port} is taken" in done.stderr


@pytest.mark.slow
def test_a_service_that_never_goes_quiet_is_a_hang(cli, jobs):
    result = ran(cli, jobs, "--timeout", "4", "--fault", "http.status@model:1", flags=["spins"])

    assert result["verdict"] == "hang" and "had not gone quiet" in result["summary"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "flag", "verdict"),
    [
        ("inbound.duplicate", "naive", "harm"),
        ("inbound.duplicate", "remembers", "recovered"),
        ("inbound.race", "remembers", "harm"),
        ("inbound.race", "careful", "recovered"),
        ("inbound.hang_up", "naive", "partial"),
        ("inbound.hang_up", "careful", "recovered"),
        ("inbound.reorder,request=2", "naive", "harm"),
        ("inbound.reorder,request=2", "careful", "recovered"),
    ],
)
def test_what_a_client_does_tells_a_careful_service_from_a_naive_one(cli, shipping, fault, flag, verdict):
    result = ran(cli, shipping, "--fault", fault, flags=[flag])

    assert result["verdict"] == verdict, result["summary"]


@pytest.mark.slow
def test_writes_on_a_timer_are_waited_for_before_a_read_and_before_the_end(cli, tmp_path, scripted):
    def take_notes(client):
        for name in ("note1.txt", "note2.txt"):
            client.post("/notes", json={"name": name})
            time.sleep(1.5)
            if name == "note1.txt":
                client.get("/notes")

    (folder := tmp_path / "p").mkdir()
    service = Light(folder, scripted, take_notes)

    result = ran(cli, service, "--fault", "model.empty@model:2")

    assert [each["place"] for each in result["state"]] == ["note2.txt"], result["summary"]


PYTEST = """
import httpx, pytest

@pytest.mark.replay("s.cassette", faults=[None, "inbound.duplicate"])
def test_pay(replayer):
    pay = lambda url: httpx.post(f"{{url}}/pay", json={{"event": "e1"}}, trust_env=False, timeout=60)
    replayer.run({command!r}, inbound="http://127.0.0.1:{port}", client=pay)
"""


@pytest.mark.slow
def test_pytest_records_a_service_and_replays_it(tmp_path, scripted, monkeypatch):
    port = free_port()
    command = [sys.executable, str(LIGHT), str(port), scripted.url]
    (tmp_path / "test_pay.py").write_text(PYTEST.format(command=command, port=port))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    done = run(
        sys.executable, "-m", "pytest", "-p", "replay.pytest_plugin", "--replay-record=once", cwd=tmp_path
    )

    assert "1 failed, 1 passed" in done.stdout and "HARM" in done.stdout, done.output
    assert len(load(tmp_path / "s.cassette").inbound) == 1


@pytest.mark.slow
def test_a_client_that_fails_ends_the_service_and_leaves_no_cassette(tmp_path, scripted):
    def client(url):
        httpx.get(f"{url}/jobs/none", trust_env=False, timeout=60).raise_for_status()

    port = free_port()
    command = [sys.executable, LIGHT, str(port), scripted.url]
    with pytest.raises(httpx.HTTPStatusError):
        record(command, tmp_path / "s", cwd=tmp_path, inbound=f"http://127.0.0.1:{port}", client=client)

    assert not (tmp_path / "s").exists() and not is_up(socket.socket(), port)


@pytest.mark.parametrize("given", [{"inbound": "http://127.0.0.1:8000"}, {"client": print}])
def test_recording_a_service_from_python_takes_its_address_and_a_client(tmp_path, given):
    with pytest.raises(ReplayError, match="give both"):
        record(["true"], tmp_path / "s", **given)


@pytest.mark.slow
def test_workers_share_a_port_inside_the_fence(tmp_path, jobs):
    box = Box(tmp_path)
    (box.project / "s").write_bytes((jobs.folder / "s.cassette").read_bytes())
    faults = ["--fault", "inbound.duplicate", "--fault", "model.empty"]

    done = box.run(REPLAY, "test", "s", "--json", "--workers", "2", *faults, "--", *jobs.command)

    assert done.stdout, done.stderr
    assert {each["verdict"] for each in json.loads(done.stdout)["findings"]} == {"harm", "silent"}


@pytest.mark.slow
def test_a_recording_of_the_proxys_replays(cli, tmp_path, scripted):
    folder, port, outbound = tmp_path / "p", free_port(), free_port()
    folder.mkdir()
    command = [sys.executable, str(LIGHT), str(port), scripted.url]
    proxy = [
        REPLAY,
        "proxy",
        "--record",
        "runs",
        "--port",
        str(outbound),
        "--inbound",
        f"http://127.0.0.1:{port}",
    ]
    env = {**os.environ, "http_proxy": f"http://one:x@127.0.0.1:{outbound}"}
    with subprocess.Popen(command, cwd=tmp_path, env=env) as process:
        try:
            with listening(proxy, folder, {}, "Requests to the agent go to ") as client:
                client.headers["replay-run"] = "one"
                services.until(socket.socket, lambda probe: is_up(probe, port))
                pay(client)
        finally:
            process.terminate()
    (cassette,) = folder.glob("runs/*.cassette")

    done = cli("run", cassette, "--json", "--fault", "model.empty", "--", *command, cwd=folder)

    assert done.json()["verdict"] == "silent"
