"""Recording a service, driving it with what was recorded, and its traces."""

import gzip
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replay.demo.server import Reply, Server
from replay.errors import ReplayError
from replay.staging.drive import Load, drive, load_scripts
from replay.staging.live.archive import Archive, file_name, read_size
from replay.staging.live.tracker import MAX_PART_CALLS
from replay.staging.scopes import is_among
from replay.store.cassettes import load
from tests.staging.live.proxies import CHAT, question, refund, running_proxy, until
from tests.support import builders, commands
from tests.support.upstream import ANSWER, API_KEY, Upstream

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SECRET = {"authorization": f"Bearer {API_KEY}"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """The folder and the spans that are left once a service has handled some requests."""
    folder = tmp_path_factory.mktemp("service")
    with Upstream(tls=False) as upstream, Server({"POST /v1/traces": lambda _: Reply(b"")}) as receiver:

        def handle(request):
            passed_on = {name: request.headers[name] for name in ["traceparent"] if name in request.headers}
            answer, _ = refund(proxy, upstream.url, request.headers["Replay-Run"], **passed_on, **SECRET)
            return Reply.of_json({"answer": answer})

        def ask(number, **headers):
            body = json.dumps({"ticket": number}).encode()
            with urlopen(Request(f"{inbound}/tickets?n={number}", body, {**SECRET, **headers})) as response:
                return json.load(response)["answer"]

        with Server({"POST /tickets": handle}) as agent:
            options = ("--record", folder, "--inbound", agent.url, "--otlp", receiver.url)
            with running_proxy(*options) as proxy, ThreadPoolExecutor(5) as pool:
                inbound = proxy.said(r"Requests to the agent go to (\S+)")[1]
                assert list(pool.map(ask, range(5))) == [ANSWER] * 5
                proxy.add("model.503@model:2", "../traced")
                ask(
                    5,
                    traceparent=f"00-{TRACE}-{PARENT}-01",
                    **{"Replay-Run": "../traced", "Replay-Task": "refund"},
                )
                env = {"http_proxy": proxy.url.replace("//", "//real:x@")}
                commands.run(sys.executable, "-m", "replay.demo.agent", "--url", upstream.url, env=env)
            assert proxy.process.returncode == 0
    return folder, receiver.requests, upstream.url


def test_parallel_runs_get_one_cassette_each_with_no_secret(service):
    folder, *_ = service
    files = list(folder.glob("*.cassette"))

    assert sorted(len(load(file).exchanges) for file in files) == [5] * 6 + [6]
    for file in [*files, *folder.glob("inbound/*")]:
        requests = [exchange.request for exchange in load(file).exchanges]
        assert len({request.headers.get("replay-run") for request in requests}) == 1
        assert API_KEY not in repr(requests)


def test_a_recorded_run_replays_offline(service, cli):
    folder, _, url = service
    (cassette,) = folder.glob("*-real-*")

    done = cli("run", cassette, "--json", "--", sys.executable, "-m", "replay.demo.agent", "--url", url)

    assert (done.status, done.json()["verdict"]) == (0, "same"), done.output


def test_a_run_is_one_trace_under_its_traceparent_with_its_fault_marked(service):
    bodies = [gzip.decompress(r.body) if r.headers["content-encoding"] else r.body for r in service[1]]
    batches = (each for body in bodies for each in ExportTraceServiceRequest.FromString(body).resource_spans)
    spans = [span for batch in batches for scope in batch.scope_spans for span in scope.spans]
    root, *calls = sorted(
        (s for s in spans if s.trace_id.hex() == TRACE), key=lambda s: s.start_time_unix_nano
    )

    assert len({span.trace_id for span in spans}) == 7
    assert (root.name, root.parent_span_id.hex()) == ("invoke_agent refund", PARENT)
    assert {span.parent_span_id for span in calls} == {root.span_id}
    chat = "chat gpt-4o-mini"
    assert [s.name for s in calls] == [
        chat,
        "execute_tool get_order",
        chat,
        chat,
        "execute_tool issue_refund",
        chat,
    ]
    assert [[event.name for event in span.events] for span in calls] == [[], [], ["replay.fault"], [], [], []]
    assert {each.key: each.value.int_value for each in calls[0].attributes}["gen_ai.usage.input_tokens"] > 0
    assert not any(text.encode() in body for body in bodies for text in (API_KEY, ANSWER))


def test_the_driver_sends_only_inbound_requests_each_as_a_new_run(service, cli):
    with Server({"POST /staging/tickets": lambda _: Reply.of_json({})}) as staging:
        done = cli("drive", service[0], "--to", f"{staging.url}/staging", "--rate", 500, "--json")

    assert (done.status, done.json()["outcomes"]) == (0, {"200": 6})
    assert sorted((r.target, r.json()["ticket"]) for r in staging.requests) == [
        (f"/staging/tickets?n={n}", n) for n in range(6)
    ]
    assert len({request.headers["replay-run"] for request in staging.requests}) == 6
    assert not any(r.headers["authorization"] or r.headers["traceparent"] for r in staging.requests)


def test_the_driver_keeps_to_its_concurrency_and_rate(service):
    together, under_way, seen = threading.Barrier(3, timeout=20), set(), []

    def handle(request):
        under_way.add(request.headers["replay-run"])
        seen.append(len(under_way))
        together.wait()
        under_way.remove(request.headers["replay-run"])
        return Reply.of_json({}, 500)

    with Server({"POST /tickets": handle}) as staging:
        tally = drive(load_scripts([service[0]]), Load(staging.url, rate=50, concurrency=3, count=12))

    assert (max(seen), tally.failures) == (3, 12)
    assert tally.duration >= 11 / 50


@pytest.mark.slow
def test_sampling_rotation_quiet_runs_and_a_failing_disk(tmp_path, plain_upstream):
    folder, url = tmp_path / "runs", plain_upstream.url
    names = [f"run-{number}" for number in range(20)]
    sampled = [name for name in names if is_among(50, f"sample:{name}")]
    assert 4 < len(sampled) < 16

    with running_proxy("--record", folder, "--sample", 50, "--idle", 1.5) as proxy:
        for name in names:
            proxy.send(url + CHAT, question(), name)
        until(lambda: [run.state for run in proxy.control.runs()] == ["orphaned"] * 20)
        assert [file.name.split("Z-")[1].rpartition("-")[0] for file in sorted(folder.iterdir())] == sampled

        connection, target, _ = proxy.connect(f"{url}/orders/A-1001")
        for _ in range(MAX_PART_CALLS + 5):
            connection.request("GET", target, headers={"Replay-Run": sampled[0]})
            connection.getresponse().read()
        connection.close()
        until(lambda: proxy.control.runs()[-1].state == "completed")
        assert proxy.control.runs()[-1].requests == MAX_PART_CALLS + 5
        parts = sorted(folder.iterdir())[-2:]
        assert [len(load(file).exchanges) for file in parts] == [MAX_PART_CALLS, 5]

        folder.rename(tmp_path / "elsewhere")
        folder.write_text("not a folder")
        assert refund(proxy, url, sampled[1])[0] == ANSWER
        proxy.said("A run was not recorded: cannot write")
        assert refund(proxy, url, sampled[1])[0] == ANSWER


def test_the_disk_cap_removes_the_oldest_recordings_and_nothing_else(tmp_path):
    (tmp_path / "kept.cassette").write_bytes(b"x" * 5000)
    files = dict.fromkeys((False, True), b"x" * 300)
    for number in range(40):
        Archive(tmp_path, 3000).write(file_name(f"run-{number:02}", 0, 1), files)

    ours = [file for file in tmp_path.rglob("*.cassette") if file.name != "kept.cassette"]
    assert 2000 < sum(file.stat().st_size for file in ours) <= 3000
    assert sum("run-39" in file.name for file in ours) == 2
    assert (tmp_path / "kept.cassette").exists()
    with pytest.raises(ReplayError, match="more than the whole"):
        Archive(tmp_path, 10).write(file_name("large", 0, 1), files)


def test_sizes_are_read_as_people_write_them():
    assert list(map(read_size, ["500MB", "2 GiB", "1.5k", "100"])) == [5 * 10**8, 2**31, 1500, 100]
    with pytest.raises(ReplayError, match="not a size"):
        read_size("1,5GB")


def test_a_kill_loses_no_exchange_that_had_ended_and_leaves_no_secret(tmp_path, plain_upstream):
    url, secret = plain_upstream.url, "plain-looking-words-4821"
    with running_proxy("--record", tmp_path) as proxy:
        proxy.send(f"{url}/search", {"query": secret}, "late")
        proxy.send(f"{url}/orders/A-1001", None, "late", authorization=f"Bearer {secret}")
        assert refund(proxy, url, None)[0] == ANSWER
        proxy.process.kill()

    late, unnamed = map(load, sorted(tmp_path.iterdir()))
    assert [(len(each.exchanges), each.cut) for each in (late, unnamed)] == [(2, True), (5, True)]
    assert late.exchanges[0].request.json() == {"query": "REDACTED-1"}


@pytest.mark.slow
def test_a_policy_holds_for_a_write_that_is_in_no_conversation(tmp_path, plain_upstream):
    policy, url = tmp_path / "policy.yaml", plain_upstream.url
    spec = {
        "defaults": {"action": "allow"},
        "rules": [{"name": "no", "tool_name": "issue_refund", "action": "deny"}],
    }
    policy.write_text(
        json.dumps(
            {
                "apiVersion": "agent-governance/v1",
                "kind": "Policy",
                "metadata": {"name": "shop"},
                "spec": spec,
            }
        )
    )
    asked = builders.call("get_order", order_id="A-1001")
    order = {"id": "A-1001", "customer_id": "c", "total": 49}
    messages = [*question()["messages"], builders.called(asked), builders.answered(asked, order)]
    with running_proxy("--record", tmp_path / "runs", "--policy", policy) as proxy:
        assert b"issue_refund" in proxy.send(url + CHAT, question(messages=messages)).body

        assert proxy.send(f"{url}/refunds", {"reference": "nothing of the call"}).status == 403
    assert len(list(tmp_path.glob("runs/*-unattributed-*"))) == 1
