"""The control port: who gets in, its API, its metrics, and the dashboard in a real browser."""

import json
import shutil
import time
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from unittest.mock import Mock

import pytest

from replay.demo.server import Reply, Server
from replay.errors import ReplayError
from replay.staging.control.access import Access
from replay.staging.control.active_faults import ActiveFaults
from replay.staging.control.client import ControlClient
from replay.staging.control.kill_switch import MARK_POLL_SECONDS, stop_everything
from replay.staging.control.messages import LARGEST_BUDGET, LONGEST_EXPIRY, Band, ExperimentStatus, FaultOrder
from replay.staging.control.registry import StopMark
from replay.staging.control.runlog import RunLog
from replay.staging.control.server import control_port
from replay.staging.control.transport import ControlError
from replay.staging.live.rules import admit
from replay.staging.runs import RunState, RunSummary, TrailStep
from tests.staging.live.proxies import until
from tests.support import commands
from tests.support.browser import browser

TOKEN = "a-token-of-some-length"
HOSTILE = '<img src=x onerror="document.title=1">\\\n'


@dataclass
class Served:
    active_faults: ActiveFaults
    log: RunLog = field(default_factory=RunLog)
    kind = "proxy"
    url = "http://127.0.0.1:8080"
    notices = ()

    def run_log(self):
        return self.log


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_HOME", str(tmp_path))
    served = Served(ActiveFaults(StopMark("test"), admit))
    served.log.finish(RunSummary("first", RunState.COMPLETED, 10, 12, "refund", cost=0.25, tool_calls=2))
    served.log.finish(RunSummary(HOSTILE, RunState.ORPHANED, 20, 21, HOSTILE, faults=("model.503",)))
    served.log.update(RunSummary("third", RunState.OPEN, 21, 21))
    return served


@pytest.fixture
def client(served):
    with control_port(served, Access()) as url:
        yield ControlClient(url)


def fetch(client, method, path, body=None, **headers):
    with closing(HTTPConnection(client.url.removeprefix("http://"), timeout=20)) as connection:
        connection.request(method, path, body, {key.replace("_", "-"): text for key, text in headers.items()})
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec_Fetch_Site": "cross-site"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(client, headers):
    assert fetch(client, "POST", "/api/stop", **headers)[0] == 403
    assert fetch(client, "GET", "/api/runs", **headers)[0] == 403
    assert not client.status().stopped


def test_listening_beyond_loopback_needs_a_token():
    for host in ("0.0.0.0", "", "::", "192.0.2.7", "staging.example"):
        with pytest.raises(ReplayError, match="needs a token"):
            Access(host)
    with pytest.raises(ReplayError, match="at least 16"):
        Access("0.0.0.0", "short")
    wide = Access("0.0.0.0", TOKEN, ("Replay.example",))
    assert [wide.is_own_host(host) for host in ("192.0.2.7:1", "replay.example", "x.example")] == [1, 1, 0]


def test_a_token_guards_every_route_but_not_the_kill_switch_of_its_owner(served):
    with control_port(served, Access(token=TOKEN)) as url:
        for path in ("/", "/metrics", "/api/status"):
            assert fetch(ControlClient(url), "GET", path, Authorization=f"Bearer {TOKEN}x")[0] == 401
        assert not ControlClient(url, TOKEN).status().stopped
        (stopping,) = stop_everything()
        assert stopping.is_marked and "needs its token" in stopping.trouble
        until(lambda: ControlClient(url, TOKEN).status().stopped)
    assert stop_everything() == []


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "reason"),
    [
        ("POST", "/api/faults", "{", 400, "invalid json"),
        ("POST", "/api/faults", '{"spec": "model.503", "scop": {}}', 400, "scop does not fit"),
        ("POST", "/api/faults", '{"spec": "model.503", "expires": NaN}', 400, "expires does not fit"),
        ("POST", "/api/faults", '{"spec": "model.504"}', 400, "Did you mean"),
        ("POST", "/api/alerts", "[" * 100_000, 400, "does not fit"),
        ("DELETE", "/api/faults/9", None, 404, "there is no fault 9"),
        ("GET", "/api/runs?since=soon", None, 400, "since must be a number"),
        ("GET", "/../registry.py", None, 404, "has no GET"),
    ],
    ids=range(8),
)
def test_a_bad_request_gets_its_reason(client, method, path, body, status, reason):
    answered, text = fetch(client, method, path, body)

    assert answered == status
    assert reason in json.loads(text)["error"]


def test_a_lease_lasts_while_it_is_renewed_and_never_past_the_expiry(served):
    now = [0.0]
    active_faults = ActiveFaults(StopMark("test"), admit, lambda: now[0])
    fault = active_faults.add(FaultOrder(spec="model.503", lease=10, expires=25))

    states = []
    for now[0] in (9, 18, 24, 25):
        states.append(active_faults.renew(fault.id).state)

    assert states == ["active", "active", "active", "expired"]
    assert not active_faults.active()


def test_runs_and_alerts_are_listed_since_a_time(client):
    alert = {"status": "firing", "labels": {"alertname": "Stalled"}, "startsAt": "2026-01-01T00:00:00Z"}
    assert fetch(client, "POST", "/api/alerts", json.dumps({"version": "4", "alerts": [alert]}))[0] == 200

    (received,) = client.alerts()
    assert (received.name, received.status) == ("Stalled", "firing")
    assert client.alerts(received.received + 1) == []
    assert [run.name for run in client.runs(15)] == [HOSTILE, "third"]
    assert [run.name for run in client.runs(99)] == ["third"]


def test_a_server_that_is_not_there_is_one_clear_message(served):
    with control_port(served, Access()) as url:
        assert ControlClient.find().url == url

    with pytest.raises(ControlError, match="no control port answers"):
        ControlClient(url).status()


def test_metrics_count_finished_runs(client):
    lines = fetch(client, "GET", "/metrics")[1].splitlines()

    assert {
        "replay_runs_open 1.0",
        'replay_runs_total{state="completed",task="refund"} 1.0',
        'replay_cost_dollars_total{task="refund"} 0.25',
        'replay_run_duration_seconds_bucket{le="1",task="refund"} 0.0',
        'replay_run_duration_seconds_bucket{le="+Inf",task="refund"} 1.0',
        r'replay_unpriced_runs_total{task="<img src=x onerror=\"document.title=1\">\\\n"} 1.0',
    } <= set(lines)


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool on PATH")
def test_prometheus_finds_no_flaw_in_the_metrics(client):
    client.publish(ExperimentStatus(id="outage", metrics=[Band(name="completion_rate", value=0.5)]))

    done = commands.run("promtool", "check", "metrics", input=fetch(client, "GET", "/metrics")[1])

    assert (done.status, done.output) == (0, "")


def test_the_dashboard_shows_bands_faults_and_runs_and_only_its_own_button_stops(client, tmp_path):
    client.add(FaultOrder(spec="model.503,times=always", scope={"tenant": "canary"}, expires="3m"))
    client.add(FaultOrder(spec="model.503", expires=LONGEST_EXPIRY, budget=LARGEST_BUDGET))
    bands = [
        Band(name="completion_rate", value=0.82, low=0.95, baseline=1),
        Band(name="p95_duration_ms", value=1830, high=2040, baseline=1700),
        Band(name="eval_score", low=0.9),
    ]
    hypothesis = "Runs finish on the fallback model."
    html = Reply(b"<p>other</p>", headers={"Content-Type": "text/html"})

    with browser() as page, Server({"GET /*": lambda _: html}) as other_site:
        page.open(other_site.url)
        page.run("return fetch(arguments[0], {method: 'POST', mode: 'no-cors'})", f"{client.url}/api/stop")
        assert not client.status().stopped
        page.errors()

        page.open(client.url)
        page.wait_for_text("#runs", "third")
        client.publish(ExperimentStatus(id="outage", hypothesis=hypothesis, phase="injecting", metrics=bands))
        page.wait_for_text("#experiments", hypothesis)
        page.screenshot(tmp_path / "dashboard.png")

        assert page.texts("#experiments td:last-child") == ["outside", "inside", "unmeasured"]
        assert page.texts("#faults td")[1:5] == [
            "model.503,times=always",
            "tenant canary",
            "active",
            "0 of 1000",
        ]
        assert page.texts("#faults tr:last-child td")[3:6] == ["active", "0", ""]
        assert page.texts("#runs td:first-child") == ["third", HOSTILE.strip(), "first"]
        assert page.run("return document.images.length") == 0

        page.click("#stop")
        page.wait_for_text("#state", "Stopped")
        assert client.status().stopped and client.status().faults == ()
        assert page.errors() == []


def test_stopping_one_server_leaves_another_of_the_same_files_running(served, client):
    twin = Served(ActiveFaults(StopMark("test"), admit))
    with control_port(twin, Access()) as url:
        ControlClient(url).add(FaultOrder(spec="model.503"))
        client.stop()
        time.sleep(3 * MARK_POLL_SECONDS)

        assert [fault.state for fault in ControlClient(url).status().faults] == ["active"]
    assert ActiveFaults(StopMark("test"), admit).stopped


def test_an_experiment_that_stops_reporting_is_lost_and_leaves_the_metrics(client):
    bands = [Band(name="completion_rate", value=1)]
    client.publish(ExperimentStatus(id="done", phase="passed", metrics=bands))
    client.publish(ExperimentStatus(id="killed", phase="verify", metrics=bands, lease=0.01))

    until(lambda: [each.phase for each in client.status().experiments] == ["passed", "lost"])
    assert "killed" not in fetch(client, "GET", "/metrics")[1]


@pytest.mark.slow
def test_the_dashboard_keeps_what_its_reader_opened_selected_or_must_know(served, client, monkeypatch):
    trail = (TrailStep("fault", "the call is sent twice"), TrailStep("effect", HOSTILE))
    harm = RunSummary(
        "paid", RunState.COMPLETED, 30, 31, verdict="new", fails=True, reason="Twice", trail=trail
    )
    served.log.finish(harm)
    limit = Band(name="rate", value=0.5, low=0.7, condition="rate < 0.7", aborts=True, inside=False)
    client.publish(ExperimentStatus(id="a", phase="aborted", metrics=[limit], reason="`rate < 0.7` tripped"))

    with browser() as page:
        page.open(client.url)
        page.wait_for_text("#runs tr.fails", "paid")
        assert page.texts("#experiments td")[::5] == ["abort if rate < 0.7", "tripped"]
        assert page.texts("#experiments .reason") == ["`rate < 0.7` tripped"]
        page.click("tr.fails summary")
        page.run("getSelection().selectAllChildren(document.querySelector('tr.fails dd'))")
        served.log.update(RunSummary("later", RunState.OPEN, time.time() - 100, time.time() - 100))
        page.wait_for_text("#runs", "later")
        assert page.run("return getSelection().toString()") == "the call is sent twice"
        assert page.texts("tr.fails dd") == ["the call is sent twice", HOSTILE.strip()]
        assert float(page.texts("#runs tr:first-child td")[7].removesuffix(" s")) >= 100

        with monkeypatch.context() as patch:
            patch.setattr(served.active_faults, "stop", Mock(side_effect=ConnectionResetError))
            page.click("#stop")
            page.wait_for_text("#trouble", "Stop failed")
        client.add(FaultOrder(spec="model.503"))
        page.wait_for_text("#state", "1 active fault")
        assert "Stop failed" in page.texts("#trouble")[0]
        client.stop()
        page.wait_for_text("#state", "Stopped")
        assert page.texts("#trouble") == []

        page.click("#failing")
        until(lambda: page.texts("#runs tr:not(.why) td:first-child") == ["paid"])
