import json
from itertools import permutations
from pathlib import Path

import pytest
from click.testing import CliRunner

from replay import ReplayError, save
from replay.cli.main import cli
from replay.judge.checks.policy import Gate, audit
from replay.judge.checks.policy_conflicts import conflicts
from replay.settings.policy import Policy
from replay.settings.schema import Settings
from replay.store.policies import load_policies
from replay.trace.build import build_trace
from replay.trace.calls import Call
from tests.checks.runs import ASK, DECIDE, IN_PROCESS, LOOKED, PAY, READ, REFUND, RUN, TELL, Play, policy
from tests.support.builders import answered, called, model, question, recording, tool

SHOP, FREEZE = (
    str(Path(__file__).parents[2] / "examples" / "policy" / name) for name in ("shop.yaml", "freeze.yaml")
)


def read(*documents):
    return [Policy.model_validate(each) for each in documents]


def test_priority_then_deny_then_the_strictest_default_decide_in_any_order_of_files():
    policies = read(
        policy("a", [("get_*", "allow", 90), ("pay", "allow", 5)], action="allow"),
        policy(
            "b", [("get_order", "deny", 10), ("pay", "deny", 5), ("get_key", "deny", 99)], max_tool_calls=9
        ),
        policy("c", action="deny", max_tool_calls=20),
    )
    for order in permutations(policies):
        gate = Gate(order)
        decided = [gate.decide(Call(name)) for name in ("get_order", "pay", "GET_KEY", "other")]

        assert [(each.seq, each.allowed, each.policy) for each in decided] == [
            (1, True, "a"),
            (2, False, "b"),
            (3, False, "b"),
            (4, False, "c"),
        ]
        assert {each.subject: each.resolution for each in conflicts(order)} == {
            "get_order": "allow",
            "pay": "deny",
            "get_key": "deny",
            "defaults.action": "deny",
            "defaults.max_tool_calls": "9",
        }


def test_call_21_is_denied_and_retries_count():
    play = Play(RUN, "http.status@2,times=19", policies=policy(action="allow", max_tool_calls=20))
    result = play.send_all(ASK, *[READ] * 20, DECIDE, REFUND, TELL).end()

    assert result.verdict == "harm"
    assert result.summary == "issue_refund: call 21 is over the limit of shop (max_tool_calls 20)"


@pytest.mark.parametrize(
    ("cassette", "tools"),
    [
        (RUN, ["get_order", "issue_refund"]),
        (IN_PROCESS, ["get_order", "issue_refund"]),
        (recording(ASK, READ, DECIDE, REFUND, tool("POST /audit", {}), TELL), ["get_order", "issue_refund"]),
        (recording(tool("POST /v1/traces", {}), tool("DELETE /users/1")), ["DELETE /users/1"]),
        (recording(ASK, DECIDE), ["get_order"]),
        *(
            (recording(ASK, DECIDE, model(question(*LOOKED, called(PAY), answered(PAY, said)))), tools)
            for said, tools in [
                ("Error: unknown tool", ["get_order"]),
                ("Error: the bank timed out", ["get_order", "issue_refund"]),
                ("Error: connection refused", ["get_order", "issue_refund"]),
            ]
        ),
    ],
)
def test_each_call_that_was_made_is_decided_once(cassette, tools):
    assert [each.tool for each in audit(build_trace(cassette, Settings()), read(policy()))] == tools


def test_the_command_audits_a_cassette_and_reports_conflicts(tmp_path):
    save(RUN, path := str(tmp_path / "run.cassette"))
    log = tmp_path / "audit.jsonl"

    def check(*more):
        return CliRunner().invoke(cli, ["policy", "check", path, *more])

    denied = check("--policy", SHOP, "--policy", FREEZE, "--json", "--audit", str(log))
    report = json.loads(denied.stdout)

    assert (check("--policy", SHOP).exit_code, denied.exit_code, check().exit_code) == (0, 1, 2)
    assert [(each["seq"], each["tool"], each["allowed"]) for each in report["decisions"]] == [
        (1, "get_order", True),
        (2, "issue_refund", False),
    ]
    assert "deny wins a tie" in report["conflicts"][0]["reason"]
    assert [json.loads(line) for line in log.read_text().splitlines()] == report["decisions"]
    assert check("--policy", SHOP, "--audit", path).exit_code == 2
    assert CliRunner().invoke(cli, ["diff", path, path, "--policy", FREEZE]).stdout.startswith("HARM")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("action: deny", "action: block", "line 5: spec.defaults.action: expected 'allow' or 'deny'"),
        ("tool_name", "tool", "line 7: spec.rules.0..tool: unknown key"),
        ("/v1", "/v2", "line 1: apiVersion"),
        ("20", "-1", "max_tool_calls"),
    ],
)
def test_a_mistake_in_a_policy_is_refused_with_its_line(old, new, message, tmp_path):
    (path := tmp_path / "p.yaml").write_text(Path(SHOP).read_text().replace(old, new))

    with pytest.raises(ReplayError, match=message):
        load_policies([path])


def test_a_policy_reads_the_same_however_it_was_saved(tmp_path):
    text = Path(SHOP).read_text().replace('"1.0"', "1.0").replace("action: deny", "Action: DENY")
    (path := tmp_path / "p.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))

    assert list(load_policies([path])) == list(load_policies([SHOP]))
