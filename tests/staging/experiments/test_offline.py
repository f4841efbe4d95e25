import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from replay.demo.server import Reply, Server
from replay.playback.session import Session
from replay.runner import replaying
from replay.settings.schema import Settings
from replay.staging.experiments.conduct import conduct_offline
from replay.staging.experiments.plan import load_plan
from replay.staging.experiments.suggest import suggested_experiments
from replay.store.cassettes import load
from replay.trace.build import build_trace
from replay.traffic.cassette import Outcome
from tests.support.agents import LIGHT, ROOT, Agent
from tests.support.builders import recording, tool

EXAMPLES = ROOT / "examples/experiments"
RESILIENT = Agent(EXAMPLES / "resilient_agent.py")
OUTAGE = """\
experiment:
  id: outage
  hypothesis: "Runs finish on the fallback model."
  steady_state: [completion_rate >= 0.95, p95_duration_ms <= baseline * 1.2, eval_score >= baseline * 0.95]
  fault: {type: model.503, target: primary_model, duration: 3m, scope: canary_tenant}
  abort_if: [completion_rate < 0.70, spend_rate > baseline * 3]
  verify: [fallback_model_invoked = true, alert.fired within 60s, zero_runs_in_non_terminal_state]
"""


@pytest.fixture
def experiment(cli, recorded, tmp_path):
    def run(text, command):
        (tmp_path / "e.yaml").write_text(text)
        arguments = ("--cassette", recorded().cassette, "--json", "--", *command)
        return cli("experiment", "run", "e.yaml", *arguments, cwd=tmp_path)

    return run


def failed(report):
    return [check["expression"] for check in report["checks"] if not check["passed"]]


@pytest.mark.slow
def test_an_alert_with_no_source_fails_as_a_gap_and_drift_shows_in_the_history(
    experiment, recorded, cli, tmp_path
):
    done = experiment(OUTAGE, recorded().command_of(RESILIENT))

    report = done.json()
    assert (done.status, report["id"], report["passed"], report["aborted"]) == (1, "outage", False, False)
    assert (failed(report), report["runs"]) == (["alert.fired within 60s"], 10)
    assert report["gaps"][0].startswith("alert.fired: no source")
    assert "Close the gap in observability at alert.fired" in (tmp_path / report["runbook"]).read_text()

    with Server({"POST /hook": lambda _: Reply(b"")}) as hook:
        naive = experiment(f"{OUTAGE}  notify: {hook.url}/hook\n", recorded().command).json()

    assert (naive["aborted"], naive["runs"]) == (True, 1)
    assert [request.json()["event"] for request in hook.requests] == ["start", "abort", "end"]
    first, second = cli("experiment", "history", "--json", cwd=tmp_path).json()
    assert first["drift"] == []
    assert {"result", "file", "models", "completion_rate"} <= {
        each.partition(":")[0] for each in second["drift"]
    }


@pytest.mark.parametrize(("agent", "passes"), [(LIGHT, False), (RESILIENT, True)], ids=["naive", "careful"])
def test_the_starter_experiments_tell_a_careful_agent_from_a_naive_one(
    cli, recorded, tmp_path, agent, passes
):
    for file in EXAMPLES.glob("*.yaml"):
        (tmp_path / file.name).write_text(file.read_text() + "  runs: 2\n")
    arguments = ("--cassette", recorded().cassette, "--json", "--", *recorded().command_of(agent))

    done = cli("experiment", "suite", ".", *arguments, cwd=tmp_path)

    reports = done.json()["experiments"]
    assert {each["id"]: each["passed"] for each in reports} == dict.fromkeys(
        ("model-outage", "stalled-run", "tool-timeout"), passes
    )
    assert [each["gaps"] + each["problems"][each["aborted"] :] for each in reports] == [[], [], []]
    assert done.status == (0 if passes else 1)


def test_the_waits_of_a_later_stage_count_in_a_runs_duration(experiment, recorded):
    stages = [
        {"type": "model.503", "duration": "1h"},
        {"type": "model.slow", "seconds": 20, "duration": "1h"},
    ]
    text = {
        "id": "a",
        "hypothesis": "b",
        "fault": stages,
        "runs": 1,
        "verify": "p95_duration_ms < baseline + 59s",
    }

    report = experiment(json.dumps({"experiment": text}), recorded().command_of(RESILIENT)).json()

    (check,) = report["checks"]
    assert (check["passed"], round((check["value"] - check["baseline"]) / 20_000)) == (False, 3)


def added_seconds(recorded, tmp_path, fault, command):
    """The longest of two runs under the fault, less the baseline, in seconds."""
    text = {"id": "a", "hypothesis": "b", "fault": fault, "runs": 2, "verify": "p95_duration_ms <= baseline"}
    (tmp_path / "e.yaml").write_text(json.dumps({"experiment": text}))
    agent = replaying.Agent(tuple(map(str, command)), cwd=str(tmp_path))
    plans = [load_plan(tmp_path / "e.yaml")]
    (done,) = conduct_offline(plans, load(recorded().cassette), Settings(), agent, tmp_path)
    (check,) = done.report.checks
    return (check.value - check.baseline) / 1000


def test_a_machine_that_holds_a_run_up_adds_nothing_to_its_duration(recorded, tmp_path, monkeypatch):
    respond, held_up = Session.respond, []

    def held_up_once(session, request, *rest):
        if b"gpt-4.1-nano" in request.body and not held_up:
            held_up.append(time.sleep(0.4))
        return respond(session, request, *rest)

    monkeypatch.setattr(Session, "respond", held_up_once)
    fault = {"type": "model.503", "target": "primary_model"}

    assert added_seconds(recorded, tmp_path, fault, recorded().command_of(RESILIENT)) == 0
    assert held_up


def test_a_short_wait_in_real_time_counts_in_a_runs_duration(recorded, tmp_path):
    unforkable = [shutil.which("sh"), "-c", '"$@"; true', "sh", *recorded().command_of(RESILIENT)]

    # The agent sleeps for 0.5 s before it tries again.
    assert added_seconds(recorded, tmp_path, {"type": "tool.rate_limited", "times": 1}, unforkable) >= 0.5


@pytest.mark.slow
def test_an_agent_that_cannot_be_forked_gets_a_few_plain_runs(experiment, recorded):
    command = [
        shutil.which("sh"),
        "-c",
        '"$@"; "$@" --help >/dev/null',
        "sh",
        *recorded().command_of(RESILIENT),
    ]

    report = experiment(OUTAGE.replace("alert.fired within 60s, ", ""), command).json()

    assert 1 <= report["runs"] <= 3
    assert "fresh process" in " ".join(report["notes"])
    assert report["checks"][0]["value"] == 1


def test_nothing_passes_if_the_recording_does_not_replay(experiment, recorded):
    done = experiment(OUTAGE, recorded().command_of(LIGHT.using("--task", "Something else.")))

    assert (done.status, len(failed(done.json()))) == (3, 8)


def test_an_agent_that_hangs_without_a_fault_is_not_given_the_length_of_the_experiment(tmp_path, monkeypatch):
    monkeypatch.setattr(replaying, "_START_UP_ALLOWANCE", 0.1)
    (tmp_path / "e.yaml").write_text(
        OUTAGE.replace("model.503, target: primary_model, duration: 3m", "tool.timeout, duration: 1d")
    )
    cassette = replace(recording(tool("GET /orders/1")), outcome=Outcome(0))
    hanging = replaying.Agent(("sleep", "600"))

    (done,) = conduct_offline([load_plan(tmp_path / "e.yaml")], cassette, Settings(), hanging, tmp_path)

    assert done.report.baseline_is_broken and "(hang: " in done.report.problems[0]


def test_the_starters_are_what_is_suggested_and_only_what_fits_is(recorded):
    def suggested(cassette):
        return suggested_experiments(build_trace(cassette, Settings()))

    assert suggested(load(recorded().cassette)) == {
        f.name: Path.read_text(f) for f in EXAMPLES.glob("*.yaml")
    }
    assert list(suggested(recording(tool("GET /orders/1")))) == ["tool-timeout.yaml"]
    assert suggested(recording()) == {}
