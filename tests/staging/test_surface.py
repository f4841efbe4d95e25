"""The documented names that users' scripts and dashboards depend on."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from replay.cli.main import cli
from replay.demo.server import Reply, Server
from replay.runner.proxy.recording.script import RecordScript
from replay.runner.proxy.server.connection import Peer
from replay.staging.control import registry
from replay.staging.control.access import Access
from replay.staging.control.api import Api
from replay.staging.drive import Tally
from replay.staging.experiments.conduct import Conducted
from replay.staging.experiments.judging import report
from replay.staging.experiments.metrics import METRICS, Window
from replay.staging.experiments.plan import load_plan
from replay.staging.experiments.webhook import Webhook
from replay.staging.live.script import InjectScript
from replay.staging.serving.responder import ServePlan
from replay.staging.serving.script import PlaybackScript
from replay.staging.serving.service import Service
from replay.store.cassettes import save
from replay.traffic.http import Headers, Request
from tests.support.builders import recording, tool

PLAN = load_plan(Path(__file__).with_name("samples") / "v1.experiment.yaml")
ORDER = "spec scope scope.tenant scope.task scope.run scope.headers scope.percent hosts expires lease budget"
RUN = (
    "name state started ended task tenant models requests input_tokens output_tokens cost tool_calls "
    "tool_errors retries answer faults traceparent verdict fails reason trail trail.role trail.text"
)
ALERT = "name status received labels annotations"
EXPERIMENT = (
    "id hypothesis phase reason lease metrics metrics.name metrics.value metrics.low metrics.high "
    "metrics.baseline metrics.condition metrics.aborts metrics.inside"
)


def under(key, names):
    return " ".join([key, *(f"{key}.{name}" for name in names.split())])


FAULT = f"id source state firings seconds_left {under('order', ORDER)}"
STATUS = f"kind url now stopped notices {under('faults', FAULT)} {under('experiments', EXPERIMENT)}"


def keys(value, prefix=""):
    if isinstance(value, list | tuple):
        return {key for each in value for key in keys(each, prefix)}
    pairs = value.items() if isinstance(value, dict) else ()
    return {key for name, member in pairs for key in (prefix + name, *keys(member, f"{prefix}{name}."))}


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_HOME", str(tmp_path))
    save(recording(tool("GET /orders/1")), path := tmp_path / "a.cassette")
    service = Service(ServePlan(Access(), [str(path)], ["tool.slow,seconds=0.01"]), print)
    # No event loop runs here, and none is needed for a run that has ended.
    service.run_log = lambda: service.responder.log
    service.responder.respond(Request("GET", "/run/a/orders/1"), Peer(0))
    return service


@pytest.fixture
def control(service):
    api = Api(service)

    def call(route, body=None):
        response = api.respond(Request(*route.split(), Headers(), json.dumps(body).encode()))
        assert response.status == 200, response.body
        return response.body.decode()

    service.responder.close()
    call("POST /api/experiments", {"id": "a", "metrics": [{"name": "completion_rate", "value": 1}]})
    call("POST /api/alerts", {"alerts": [{}]})
    return call


@pytest.mark.parametrize(
    ("route", "body", "names"),
    [
        ("GET /api/status", None, STATUS),
        ("GET /api/faults", None, FAULT),
        ("POST /api/faults", {"spec": "tool.slow"}, FAULT),
        ("POST /api/faults/1/renew", None, FAULT),
        ("DELETE /api/faults/1", None, FAULT),
        ("POST /api/stop", None, STATUS),
        ("POST /api/resume", None, STATUS),
        ("GET /api/runs?since=0&last=1", None, RUN),
        ("POST /api/experiments", {"id": "b"}, STATUS),
        ("POST /api/alerts", {"alerts": [{}]}, ALERT),
        ("GET /api/alerts?since=0", None, ALERT),
    ],
    ids=range(11),
)
def test_the_routes_of_the_control_port_and_their_keys(control, route, body, names):
    assert keys(json.loads(control(route, body))) == set(names.split())


def test_the_keys_that_ending_a_run_adds_to_its_result(service):
    ended = json.loads(service.responder.respond(Request("POST", "/run/a/replay/end"), Peer(0)).body)

    assert {"verdict", "changes", "effects", "outcome", "cassette", "requests"} <= set(ended)


def test_the_metrics_and_their_labels(control):
    samples = re.findall(r"(?m)^replay_(\w+)(\S*) ", control("GET /metrics"))

    by_task = (
        "requests_total input_tokens_total output_tokens_total tool_calls_total tool_errors_total "
        "retries_total unpriced_runs_total cost_dollars_total run_duration_seconds_sum "
        "run_duration_seconds_count"
    )
    assert {name: re.findall(r'(\w+)="', labels) for name, labels in samples} == {
        **{name: [] for name in ("stopped", "faults_active", "faults_fired_total", "runs_open")},
        **{name: ["task"] for name in by_task.split()},
        "runs_total": ["state", "task"],
        "run_duration_seconds_bucket": ["le", "task"],
        "experiment_metric": ["experiment", "metric"],
    }


def test_the_keys_of_an_experiments_result_and_of_its_webhook():
    nothing = Window((), 1, ())
    made = report(PLAN, "offline", nothing, nothing)
    with Server({"POST /hook": lambda _: Reply(b"")}) as hook:
        Webhook(PLAN.experiment.model_copy(update={"notify": f"{hook.url}/hook"})).send("start", "")

    checks = under("checks", "expression passed value part baseline")
    names = f"id passed aborted {checks} gaps problems mode runs models notes drift runbook"
    assert keys(Conducted(made, (), Path()).to_json()) == set(names.split())
    assert list(hook.requests[0].json()) == ["event", "id", "owner", "text", "report"]


def test_what_an_experiment_can_measure():
    names = (
        "completion_rate p50_duration_ms p95_duration_ms p99_duration_ms eval_score spend_rate cost_per_run "
        "tool_error_rate retry_rate max_retries harm_rate orphaned_runs fallback_model_invoked "
        "zero_runs_in_non_terminal_state alert.fired"
    )
    assert set(METRICS) == set(names.split())


def test_the_keys_of_the_driver():
    names = {"runs", "requests", "failures", "outcomes", "duration", "p50_duration", "p95_duration"}

    assert keys(Tally().to_json()) == names | {"verdicts", "results", "notes"}


@pytest.mark.parametrize(
    "words", ["--audit a", "--inbound-port 1", "--sample 5", "--max-disk 1GB", "--personal"]
)
def test_a_flag_that_would_do_nothing_is_refused(words):
    done = CliRunner().invoke(cli, ["proxy", "--port", "0", *words.split()])

    assert done.exit_code == 2
    assert f"{words.split()[0]} does nothing without --" in done.output


@pytest.mark.parametrize(
    ("script", "names"),
    [
        (RecordScript, "cassette"),
        (PlaybackScript, "cassette fault"),
        (InjectScript, "rules allow_host control_port policy audit"),
    ],
)
def test_the_options_of_the_addons(script, names):
    class Loader(list):
        def add_option(self, name, *_):
            self.append(name)

    script().load(added := Loader())

    assert added == [f"replay_{name}" for name in names.split()]


def test_the_server_of_a_newer_replay_is_still_found(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_HOME", str(tmp_path))
    with registry.registered(entry := registry.Entry("proxy", "test", "http://a", "http://b")):
        (path,) = (tmp_path / "servers").iterdir()
        path.write_text(json.dumps({**json.loads(path.read_text()), "added": 1}))

        assert registry.running() == [entry]
