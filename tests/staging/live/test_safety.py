"""The kill switch, reloads, the token, allowed hosts and policy."""

import json
import shutil
import socket
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import pytest

from replay.errors import ReplayError
from replay.staging.control.messages import FaultOrder
from replay.staging.control.transport import ControlError
from replay.staging.hosts import Hosts, named_by
from replay.staging.live.rules import load_live_rules
from replay.trace.selector import Selector
from tests.staging.live.proxies import CHAT, question, refund, running_proxy, started, until
from tests.support.agents import ROOT
from tests.support.upstream import Upstream

ORDER = "/orders/A-1001"
TOKEN = "a-token-of-some-length"
POLICY = """
apiVersion: agent-governance/v1
kind: Policy
metadata: {name: shop, version: "1.0"}
spec:
  defaults: {action: deny, max_tool_calls: 3}
  rules:
    - {name: allow-lookups, tool_name: get_order, action: allow, priority: 90}
"""


@pytest.mark.slow
def test_stop_frees_a_stalled_request_and_holds_across_reloads_and_restarts(tmp_path, upstream, cli):
    rules, env = tmp_path / "rules.yaml", {"REPLAY_HOME": str(tmp_path / "home")}
    rules.write_text("rules: ['http.stall@tool,committed=false,times=always']")
    options = ("--rules", rules, "--reverse", upstream.url)

    with running_proxy(*options, env=env) as proxy, ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(proxy.send, ORDER, timeout=60)
        until(lambda: proxy.control.status().faults[0].firings)
        assert not upstream.requests
        assert f"Stopped all faults of the proxy at {proxy.url}" in cli("stop", env=env).stdout
        assert stalled.result().status == 200

        rules.write_text("rules: ['http.status@tool,code=503,times=always']")
        proxy.said("Reloaded")
        assert proxy.send(ORDER).status == 200
        with pytest.raises(ControlError, match="replay control resume"):
            proxy.control.add(FaultOrder(spec="model.503"))

    with running_proxy(*options, env=env) as proxy:
        assert proxy.send(ORDER).status == 200
        assert cli("control", "resume", env=env).status == 0
        assert proxy.send(ORDER).status == 503

        rules.write_text("rules:\n  - fault: http.status\n    code: many\n")
        proxy.said(r"The old rules stay in force: .*line 3")
        assert proxy.send(ORDER).status == 503
        assert "line 3" in proxy.control.status().notices[0]

        rules.write_text("rules: ['http.status@tool,code=503,times=always', model.429]")
        proxy.said("Reloaded")
        assert [fault.firings for fault in proxy.control.status().faults] == [2, 0]
        assert proxy.control.status().notices == ()

        assert proxy.send(f"/v1/run/a%20b{CHAT[3:]}", question()).status == 429
        assert proxy.send(f"/run/a%20b{CHAT}", question()).status == 200
        assert upstream.requests[-1].headers["host"] == f"127.0.0.1:{upstream.port}"


def test_token_hosts_and_policy(tmp_path, upstream):
    (tmp_path / "policy.yaml").write_text(POLICY)
    (tmp_path / "rules.yaml").write_text(f"hosts: 127.0.0.1:{upstream.port}\nrules: [model.429]")
    audit, login = tmp_path / "audit.jsonl", {"login": f"anyone:{TOKEN}"}
    options = ("--rules", tmp_path / "rules.yaml", "--policy", tmp_path / "policy.yaml", "--audit", audit)

    with running_proxy(*options, env={"REPLAY_TOKEN": TOKEN}) as proxy, Upstream(tls=False) as other:
        assert proxy.send(other.url + ORDER, login="anyone:wrong").status == 407
        with pytest.raises(OSError, match="407"):
            proxy.send(upstream.url + ORDER)
        assert not upstream.requests and not other.requests

        assert proxy.send(upstream.url + CHAT, question(), **login).status == 429
        assert proxy.send(other.url + CHAT, question(), "unlisted", replay_token=TOKEN).status == 200

        proxy.control.stop()
        assert refund(proxy, other.url, "refund", **login)[1][:4] == [200, 200, 200, 403]

        proxy.send(other.url + CHAT, question(), "greedy", **login)
        assert proxy.send(other.url + "/refunds", {"order_id": "A-1001"}, "greedy", **login).status == 403
        assert [proxy.send(other.url + ORDER, None, "greedy", **login).status for _ in range(3)] == [
            200,
            200,
            403,
        ]

    assert other.refunds == []
    assert not any(
        "token" in name.lower() or "proxy" in name.lower() for r in other.requests for name in r.headers
    )
    lines = [json.loads(line) for line in audit.read_text().splitlines()]
    assert [(line["run"], line["seq"], line["tool"], line["allowed"]) for line in lines] == [
        ("refund", 1, "get_order", True),
        ("refund", 2, "issue_refund", False),
        ("greedy", 1, "POST /refunds", False),
        ("greedy", 2, "get_order", True),
        ("greedy", 3, "get_order", True),
        ("greedy", 4, "get_order", False),
    ]
    assert "max_tool_calls 3" in lines[-1]["reason"]


def test_the_addon_works_in_stock_mitmdump(tmp_path, plain_upstream):
    (tmp_path / "rules.yaml").write_text("rules: ['stream.truncate@model,part=arguments']")
    mitmdump = shutil.which("mitmdump", path=sysconfig.get_path("scripts"))
    command = [mitmdump, "--listen-host", "127.0.0.1", "-p", 0, "-s", ROOT / "addons/inject.py"]
    command += ["--set", f"confdir={tmp_path}", "--set", f"replay_rules={tmp_path / 'rules.yaml'}"]

    with started(command) as proxy:
        cut, whole = (proxy.send(plain_upstream.url + CHAT, question(stream=True)).body for _ in range(2))

    assert whole.endswith(b"[DONE]\n\n") and len(cut) < len(whole)
    assert cut.startswith(whole[:200])


def test_a_port_in_use_is_one_clear_message(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("proxy", "--port", taken.getsockname()[1])

    assert done.status == 2
    assert done.output.startswith("Error: cannot listen on 127.0.0.1:") and done.output.count("\n") == 1


@pytest.mark.parametrize(
    ("listed", "host", "port", "allowed"),
    [
        ([], "api.example", 443, False),
        ([], "localhost", 1, True),
        (["https://API.example/"], "api.example.", 443, True),
        (["api.example"], "api.example.evil.example", 443, False),
        (["*.shop.example:8443"], "eu.shop.example", 443, False),
        (["*.shop.example:8443"], "eu.shop.example", 8443, True),
        (["localhost:9"], "::1", 9, True),
        (["localhost:9"], "127.0.0.1", 10, False),
    ],
)
def test_faults_touch_only_listed_hosts(listed, host, port, allowed):
    assert Hosts.of(listed).allows(host, port) is allowed


@pytest.mark.parametrize(
    ("target", "named"),
    [
        ("POST https://api.example/v1/*", True),
        ("api.example/*", True),
        ("*api.example*", True),
        ("*/refunds", False),
        ("*/api.example/*", False),
        ("model:api.example", False),
        ("https://*/v1", False),
    ],
)
def test_a_glob_names_a_host_only_by_spelling_it_out(target, named):
    assert named_by(Selector.of(target)).names("api.example", 443) is named


def test_limits_come_from_the_rule_then_the_file_then_the_defaults(tmp_path):
    (tmp_path / "r.yaml").write_text(
        "scopes: {canary: {tenant: 42}}\nscope: canary\nexpires: 3m\nrules:\n  - model.503\n"
        "  - {fault: tool.slow, seconds: 1, scope: {percent: 5}, Expires: 1h, budget: 2}\n"
        "  - {fault: workflow.kill, optional: true}\n"
    )

    orders = [order for order, _ in load_live_rules(str(tmp_path / "r.yaml")).faults]

    assert [(o.spec, str(o.scope), o.expires, o.budget) for o in orders] == [
        ("model.503", "tenant 42", 180, 1000),
        ("tool.slow,seconds=1", "5% of runs", 3600, 2),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("rules:\n  - model.503\n  - workflow.pause", "line 3.*cannot work on live traffic"),
        ("rules: []\nscope: canary", "line 2.*there is no scope 'canary'"),
        ("rules: []\nhosts: [a.example/v1]", "line 2.*is not a host"),
        ("rules: []\nscope: {tennant: a}", "line 2.*Did you mean 'tenant'"),
        ("rules: []\nscope: {tenant: }", "line 2"),
        ("rules: []\nscope: {tenant: []}", "line 2"),
        ("rules: []\nscope:\n  # tenant: canary", "line 2"),
        ("rules: []\nexpires: 0", "line 2"),
        ("rules:\n  - fault: model.503\n    expire: 3m", "line 3.*expire"),
    ],
)
def test_a_bad_rules_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)

    with pytest.raises(ReplayError, match=message):
        load_live_rules(str(tmp_path / "r.yaml"))
