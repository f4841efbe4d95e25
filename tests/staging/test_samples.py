"""Files as the first release wrote or read them. A sample is never edited: each version has its own."""

import json
from pathlib import Path

import pytest

from replay.errors import ReplayError
from replay.staging.experiments import records
from replay.staging.experiments.conditions import Condition, parse_condition
from replay.staging.experiments.plan import load_plan
from replay.staging.live.rules import load_live_rules
from replay.staging.scopes import Scope

SAMPLES = Path(__file__).with_name("samples")


def test_the_rules_open_whole():
    rules = load_live_rules(str(SAMPLES / "v1.rules.yaml"))

    canary = Scope(
        tenant=["canary"], task=["refund", "search"], run=["nightly"], headers={"x-region": "eu"}, percent=50
    )
    assert rules.hosts.patterns == (("api.openai.com", "*"), ("*.shop.example", "8443"))
    assert [(o.spec, o.scope, o.hosts, o.expires, o.budget) for o, _ in rules.faults] == [
        ("model.503,times=always", canary, (), 180, 200),
        ("tool.slow@tool:get_order,seconds=8", Scope(percent=5), ("eu.shop.example",), 3600, 20),
    ]


def test_the_experiment_opens_whole():
    plan = load_plan(SAMPLES / "v1.experiment.yaml")
    plan.check_for_live_traffic()
    it = plan.experiment

    assert (it.id, it.hypothesis, it.owner) == ("outage", "Runs finish on the fallback model.", "payments")
    assert [(str(each.spec(it.primary_model)), each.scope, each.budget) for each in it.fault] == [
        ("model.503@model:gpt-4o,duration=180", "canary", 200),
        ("tool.slow,seconds=8,duration=60", "canary", 1000),
    ]
    assert [list(map(parse_condition, part)) for part in (it.steady_state, it.abort_if, it.verify)] == [
        [
            Condition("completion_rate", "refund", ">=", pytest.approx(0.95)),
            Condition("p95_duration_ms", "", "<=", 2000, 1.2),
        ],
        [Condition("spend_rate", "", ">", 0, 3)],
        [Condition("fallback_model_invoked"), Condition("alert.fired", "Outage", within=60)],
    ]
    assert (it.scopes, it.fallback_model) == ({"canary": Scope(tenant=["canary"])}, "gpt-4o-mini")
    assert (it.alerts, it.notify) == (True, "https://hooks.example/replay")
    assert (it.baseline, it.settle, it.runs, it.follow_ups) == (120, 30, 5, ("Tell the support team.",))


def test_the_history_opens_whole_past_added_keys_and_a_cut_line(tmp_path):
    text = (SAMPLES / "v1.history.jsonl").read_text()
    (tmp_path / "history.jsonl").write_text(text.replace('"id"', '"added":1,"id"') + text[:50])

    assert [row.model_dump() for row in records.history(tmp_path)] == list(map(json.loads, text.splitlines()))


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("rules.yaml", lambda path: load_live_rules(str(path))),
        ("experiment.yaml", load_plan),
        ("history.jsonl", lambda path: records.prepare(path.parent)),
    ],
    ids=["rules", "experiment", "history"],
)
def test_a_newer_version_asks_for_a_newer_replay(tmp_path, name, read):
    text = (SAMPLES / f"v1.{name}").read_text()
    (tmp_path / name).write_text(
        text.replace("version: 1", "added: 1\nversion: 2").replace('"version":1', '"version":2')
    )

    with pytest.raises(ReplayError, match=r"has version 2 .* reads version 1\. Upgrade Replay"):
        read(tmp_path / name)
