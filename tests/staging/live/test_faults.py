"""Faults on live traffic, through the real proxy to a scripted upstream."""

import gzip
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import BadStatusLine, HTTPException, IncompleteRead

import pytest

from replay.faults.registry import catalogue
from replay.runner.proxy.authority import Authority
from replay.staging.control.messages import FaultOrder
from replay.staging.control.transport import ControlError
from tests.staging.live.proxies import CHAT, question, refund, running_proxy, until
from tests.support import commands
from tests.support.upstream import ANSWER, REFUND, Reply, say

ORDER = "/orders/A-1001"


@pytest.fixture(scope="module")
def proxy():
    """A forward proxy with no rules. Each test scopes its faults to its own run."""
    with running_proxy() as running:
        yield running
        assert running.control.status().notices == ()


@pytest.fixture
def run(request):
    return request.node.name


def held_stream(upstream):
    """A stream whose second event waits for the event that is returned."""
    release = threading.Event()

    def events():
        yield "data: one"
        release.wait(20)
        yield "data: two"

    upstream.routes["POST /stream"] = lambda request: Reply.of_events(events())
    return release


@pytest.mark.parametrize("spec", ["stream.truncate@model", "http.latency@*/stream,seconds=10ms"])
def test_a_stream_that_no_fault_rewrites_arrives_as_it_is_sent(proxy, upstream, run, spec):
    proxy.add(spec, run)
    release = held_stream(upstream)

    with proxy.open(upstream.url + "/stream", {"a": 1}, run, timeout=10) as response:
        assert response.readline() == b"data: one\n"
        release.set()
        assert response.read() == b"\ndata: two\n\n"


def test_an_error_never_reaches_the_upstream_and_each_retry_is_clean(proxy, upstream, run):
    proxy.add("model.503", run)

    answer, statuses = refund(proxy, upstream.url, run)

    assert (answer, statuses) == (ANSWER, [503, 200, 200, 503, 200, 201, 503, 200])
    assert len(upstream.requests) == 5
    summary = proxy.summary(run)
    assert (summary.state, summary.retries, summary.faults) == ("completed", 3, ("model.503",) * 3)
    assert (summary.answer, summary.tool_calls, summary.models) == (ANSWER, 2, ("gpt-4o-mini",))
    assert summary.cost > 0


@pytest.mark.parametrize(("committed", "paid"), [("true", 2), ("false", 1)])
def test_a_failed_write_is_done_only_if_the_fault_says_so(proxy, upstream, run, committed, paid):
    proxy.add(f"http.status@*/refunds,code=500,committed={committed}", run)

    refund(proxy, upstream.url, run)

    assert upstream.refunds == [REFUND] * paid


def test_a_repeated_delta_makes_a_real_agent_pay_4949(proxy, upstream):
    proxy.add("stream.duplicate@model:2,part=arguments", "by-login")
    address = proxy.url.replace("//", "//by-login:x@")
    env = {"https_proxy": address, "SSL_CERT_FILE": Authority.load().ca_file}

    done = commands.run(sys.executable, "-m", "replay.demo.agent", "--url", upstream.url, env=env)

    assert done.status == 0, done.output
    assert [each["amount"] for each in upstream.refunds] == [4949]


def test_a_plain_http_tool_is_known_by_the_name_that_the_model_called(proxy, upstream, run):
    proxy.add("json.set@tool:get_order,path=$.total,value=7", run)

    refund(proxy, upstream.url, run)

    assert [each["amount"] for each in upstream.refunds] == [7]


def test_a_compressed_response_is_rewritten(proxy, upstream, run):
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    upstream.routes["GET /packed"] = lambda request: Reply(gzip.compress(b'{"a": 1, "b": 2}'), 200, headers)
    proxy.add("json.drop@*/packed,path=$.a", run)

    answer = proxy.send(upstream.url + "/packed", None, run, accept_encoding="gzip")

    assert json.loads(gzip.decompress(answer.body)) == {"b": 2}


@pytest.mark.parametrize(
    ("spec", "error", "reached"),
    [
        ("http.refused", ConnectionError, 0),
        ("http.garbage", BadStatusLine, 0),
        ("http.reset,how=body", IncompleteRead, 1),
        ("http.reset,committed=false", ConnectionError, 0),
    ],
)
def test_a_broken_connection_is_really_broken(proxy, upstream, run, spec, error, reached):
    proxy.add(spec, run)

    with pytest.raises(error):
        proxy.send(upstream.url + ORDER, None, run)

    assert len(upstream.requests) == reached
    assert proxy.send(upstream.url + ORDER, None, run).status == 200


def test_a_stream_stalls_after_its_first_events(proxy, plain_upstream, run):
    fault = proxy.add("stream.stall@model,at=2,seconds=1h", run)

    with proxy.open(plain_upstream.url + CHAT, question(stream=True), run) as response:
        first = response.read1()
        assert first.startswith(b"data: {") and b"[DONE]" not in first
        proxy.control.remove(fault.id)
        assert response.read().endswith(b"data: [DONE]\n\n")


def test_a_request_that_a_dead_controller_left_stalled_is_answered(proxy, upstream, run):
    proxy.add("tool.timeout,times=always", run, lease=1)

    assert proxy.send(upstream.url + ORDER, None, run).json()["total"] == 49
    fault = proxy.control.status().faults[-1]
    assert (fault.state, fault.firings, len(upstream.requests)) == ("expired", 1, 1)
    assert proxy.control.renew(fault.id).state == "expired"


def test_a_client_that_gives_up_on_a_stall_frees_its_run(proxy, plain_upstream, run):
    proxy.add("http.stall@model:1", run)

    with pytest.raises(TimeoutError):
        proxy.send(plain_upstream.url + CHAT, question(), run, timeout=0.5)
    refund(proxy, plain_upstream.url, run)

    assert proxy.summary(run).state == "completed"


def test_a_fault_that_does_not_apply_spends_nothing(proxy, upstream, run):
    proxy.add("json.drop@tool,path=$.missing", run)
    proxy.add("json.drop@tool,path=$.total", run)

    first, second = (proxy.send(upstream.url + ORDER, None, run).json() for _ in range(2))

    assert ("total" in first, "total" in second) == (False, True)
    assert [fault.firings for fault in proxy.control.status().faults[-2:]] == [0, 1]


def test_a_fallback_model_escapes_the_outage(proxy, upstream, run):
    proxy.add("model.503,times=always", run)

    asked = ["gpt-4o", "gpt-4o", "gpt-4o-mini"]

    assert [proxy.send(upstream.url + CHAT, question(model), run).status for model in asked] == [
        503,
        503,
        200,
    ]
    # A client has its answer a moment before the proxy notes it.
    (summary,) = until(
        lambda: [each for each in proxy.control.runs() if (each.name, each.requests) == (run, 3)]
    )
    assert summary.models == ("gpt-4o", "gpt-4o-mini")


def test_a_summary_holds_no_secret_that_the_model_repeats(proxy, plain_upstream, run):
    plain_upstream.script = lambda task, results: say("Your key is hunter2hunter2hunter2.")

    proxy.send(plain_upstream.url + CHAT, question(), run, x_api_key="hunter2hunter2hunter2")

    assert proxy.summary(run).answer == "Your key is REDACTED-1."


def test_a_degraded_model_is_really_asked(proxy, upstream, run):
    proxy.add("model.degraded,model=tiny", run)

    proxy.send(upstream.url + CHAT, question(), run)

    assert upstream.requests[0].json()["model"] == "tiny"


def test_standing_edits_go_on_acting_on_the_model(proxy, upstream, run):
    proxy.add("cost.loop@model:1", "loops")
    proxy.add("context.overflow@tool:get_order,window=500", "overflows")

    assert refund(proxy, upstream.url, "loops") == (None, [200] * 16)
    assert refund(proxy, upstream.url, "overflows") == (None, [200, 200, 400])


def test_a_budget_holds_under_parallel_runs_and_no_run_gets_another_answer(proxy, plain_upstream):
    plain_upstream.routes["POST /echo"] = lambda request: Reply.of_json(request.json())
    proxy.control.add(FaultOrder(spec="http.status@*/echo,code=503", scope={"tenant": "crowd"}, budget=7))

    def send(number):
        return proxy.send(plain_upstream.url + "/echo", {"n": number}, f"crowd-{number}", x_tenant_id="crowd")

    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(send, range(60)))

    assert sum(answer.status == 503 for answer in answers) == 7
    assert all(answer.status == 503 or answer.json() == {"n": n} for n, answer in enumerate(answers))


def test_a_scope_spares_other_tenants_and_takes_its_share_of_unnamed_traffic(proxy, plain_upstream):
    scope = {"tenant": "canary", "percent": "30%"}
    proxy.control.add(FaultOrder(spec="http.status,code=503,times=always", scope=scope))

    def failures(tenant, count):
        url = plain_upstream.url + ORDER
        return sum(proxy.send(url, replay_tenant=tenant).status == 503 for _ in range(count))

    assert failures("other", 20) == 0
    assert 15 < failures("canary", 100) < 45


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("workflow.kill", "acts on the agent's processes"),
        ("stream.truncate@model:last", "not known until the run is over"),
        ("http.status@modle", "Did you mean 'model'"),
        ("http.status@branch:a", "is no target"),
        ("context.injection,file=probes.txt", "only a rules file"),
    ],
)
def test_a_fault_that_makes_no_sense_live_is_refused(proxy, run, spec, reason):
    with pytest.raises(ControlError, match=reason):
        proxy.add(spec, run)


def test_no_fault_that_replaces_a_response_lets_the_request_through(proxy, plain_upstream):
    call = {
        "jsonrpc": "2.0",
        "id": 4,
        "method": "tools/call",
        "params": {"name": "pay", "arguments": {"a": 1}},
    }
    result = {"jsonrpc": "2.0", "id": 4, "result": {"content": [{"type": "text", "text": "paid"}]}}
    plain_upstream.routes["POST /mcp"] = lambda request: Reply.of_json(result)
    grant = {"grant_type": "client_credentials"}
    requests = {
        CHAT: question(),
        "/search": {"query": "x"},
        "/refunds": REFUND,
        "/mcp": call,
        "/oauth/token": grant,
    }
    silent = []
    for name in (name for name, kind in catalogue().items() if kind.replaces):
        fault = proxy.add(f"{name}@all,p=1", name)
        before = len(plain_upstream.requests)
        for path, body in requests.items():
            try:
                proxy.send(plain_upstream.url + path, body, name)
            except (OSError, HTTPException):
                continue
        fired = proxy.control.remove(fault.id).firings
        silent += [name] * (not fired)
        assert len(plain_upstream.requests) - before == len(requests) - fired, name
    assert silent == []


def test_the_command_line_adds_lists_and_removes(proxy, plain_upstream, cli, run):
    where = ("--control", proxy.control.url)
    added = cli(
        "control", "add", "tool.auth_expired", "--run", run, "--expires", "3m", "--json", *where
    ).json()
    assert added["order"]["expires"] == 180

    assert proxy.send(plain_upstream.url + ORDER, None, run).status == 401
    until(lambda: any(each.name == run and each.faults for each in proxy.control.runs()))

    assert f"tool.auth_expired  (run {run}; fired 1 of 1000" in cli("control", "list", *where).stdout
    assert cli("control", "remove", added["id"], *where).stdout == "Removed tool.auth_expired.\n"
    assert added["id"] not in [fault.id for fault in proxy.control.status().faults]
