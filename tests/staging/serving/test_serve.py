import json
import re
import shlex
import socket
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from urllib.request import urlopen

import pytest

from replay.demo.server import Reply, Server
from replay.staging.control.messages import FaultOrder
from replay.store.cassettes import load, save
from replay.traffic.http import Chunk
from tests.staging.servers import eventually, serve
from tests.support import commands
from tests.support.agents import LIGHT, ROOT
from tests.support.builders import recording, tool
from tests.support.upstream import ANSWER

JOB = str(uuid.UUID(int=7, version=4))
TOKEN = "a-token-of-some-length"


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "jobs.cassette"
    polls = (
        tool(f"GET http://127.0.0.1:0/jobs/{JOB}", result={"job": JOB, "step": step}) for step in range(3)
    )
    save(recording(*polls), path)
    return path


@pytest.fixture(scope="module")
def refund(recorded):
    return load(recorded().cassette).exchanges


@pytest.fixture(scope="module")
def server(recorded, jobs):
    with serve(recorded().cassette, jobs) as served:
        yield served


def test_the_printed_variables_take_an_agent_through_https(server, recorded):
    exports = (shlex.split(line)[1:] for line in server.banner.splitlines() if "export" in line)
    env = dict(word.split("=", 1) for words in exports for word in words)
    env["HTTPS_PROXY"] = env["https_proxy"] = server.url.replace("//", "//by-proxy:x@")

    done = commands.run(*recorded().command, env=env)

    assert done.stdout.strip() == ANSWER
    _, ending = server.send(
        "POST", f"{server.url}/run/by-proxy/replay/end", json.dumps({"stdout": done.stdout})
    )
    assert json.loads(ending)["verdict"] == "same"


def test_a_scoped_fault_harms_one_run_and_leaves_the_other_alone(server):
    spec = "http.status@*/refunds,code=500,committed=true"
    fault = server.control.add(FaultOrder(spec=spec, scope={"run": "hit"}))
    for name in ("hit", "spared"):
        assert commands.run(*LIGHT.command(f"{server.url}/run/{name}")).status == 0

    assert server.control.remove(fault.id).firings == 1
    assert {run.name: run.verdict for run in server.control.runs()}["hit"] == "harm"
    assert [server.end(name)["verdict"] for name in ("hit", "spared")] == ["harm", "same"]


def test_the_list_of_runs_shows_each_verdict(cli, recorded, refund):
    with serve(recorded().cassette, "--fault", "call.duplicate@model:2") as server:
        commands.run(*LIGHT.command(f"{server.url}/run/twice"))
        server.play("begun", refund[0])

        listed = cli("control", "runs", "--control", server.control.url).stdout

    assert re.findall(r"(?m)^(.+?)  +(\w+) ", listed) == [("completed (harm)", "twice"), ("open", "begun")]


def test_a_fault_from_the_command_line_is_listed_without_limits(cli, recorded, refund):
    with serve(recorded().cassette, "--fault", "model.503") as server:
        server.play("a", refund[0])
        server.control.add(FaultOrder(spec="tool.timeout", expires="7d", budget=5))

        given, added = cli("control", "list", "--control", server.control.url).stdout.splitlines()

    assert given == "1  active  model.503  (every run; fired 1)"
    assert re.search(r"fired 0 of 5, \d+ s left", added)


@pytest.mark.parametrize("last", ["", "Connection: close\r\n"])
def test_requests_that_come_at_once_are_answered_in_order_before_the_connection_ends(server, last):
    clients = [socket.create_connection(("127.0.0.1", server.connect().port), 30) for _ in range(8)]
    for client in clients:
        head = f"GET /jobs/{JOB} HTTP/1.1\r\nHost: h\r\nReplay-Run: {uuid.uuid4()}\r\n"
        client.sendall(f"{head}\r\n{head}\r\n{head}{last}\r\n".encode())
        client.shutdown(socket.SHUT_WR)

    for client in clients:
        with client, client.makefile("rb") as answers:
            assert re.findall(rb'"step": ?(\d)', answers.read()) == [b"0", b"1", b"2"]


def test_concurrent_runs_keep_their_own_cursor_and_ids(server):
    def poll(number):
        job = str(uuid.uuid4())
        answers = [
            json.loads(server.send("GET", f"/jobs/{job}", Replay_Run=f"p{number}")[1]) for _ in range(3)
        ]
        return answers == [{"job": job, "step": step} for step in range(3)], server.end(f"p{number}")[
            "verdict"
        ]

    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(poll, range(30))) == {(True, "same")}


def test_a_run_that_stops_half_way_is_not_called_silent_without_its_output(server, refund):
    for name in ("unseen", "quiet", "open"):
        server.play(name, refund[0])

    assert server.end("unseen")["verdict"] == "unfinished"
    assert server.end("quiet", stdout="All done.")["verdict"] == "silent"
    assert server.end("open", stdout="Sorry, I gave up.")["verdict"] == "safe_stop"


def test_a_miss_names_the_nearest_recording_and_is_not_forwarded(server, refund, plain_upstream):
    body = refund[0].request.body.replace(b"A-1001", b"A-2002")

    status, answer = server.send("POST", f"{plain_upstream.url}/v1/chat/completions", body, Replay_Run="lost")

    message = json.loads(answer)["error"]["message"]
    assert status == 400
    assert re.search(
        r"exchange 1 \(model call 1\) of \S+refund.cassette, which differs at messages.*A-2002", message
    )
    assert plain_upstream.requests == []
    assert server.end("lost")["verdict"] == "needs_model"


def test_a_miss_names_the_changed_message_before_any_number_of_other_differences(server, refund):
    body = json.loads(refund[0].request.body.replace(b"A-1001", b"A-2002"))
    tools = [{"type": "function", "function": {"name": f"tool_{number}"}} for number in range(40)]
    changed = json.dumps({**body, "model": "other", "stream": False, "tools": tools})

    _, answer = server.send("POST", "/run/unlike/v1/chat/completions", changed)

    assert re.search(r"differs at messages[^;]*A-2002[^;]*; model", json.loads(answer)["error"]["message"])


def test_only_a_named_run_is_cut_off_as_a_flood(server, refund):
    assert {server.play("", refund[1]) for _ in range(150)} == {(200, refund[1].response.body)}
    assert [server.play("flood", refund[1])[0] for _ in range(70)][-1] == 400
    assert server.end("flood")["verdict"] == "storm"
    assert [run.requests for run in server.control.runs() if not run.name] == [150]


def test_a_fault_reaches_unnamed_clients_after_many_clean_answers(server, refund):
    assert {server.play("", refund[0])[0] for _ in range(5)} == {200}
    fault = server.control.add(FaultOrder(spec="model.503,times=always", budget=2))

    assert [server.play("", refund[0])[0] for _ in range(3)] == [503, 503, 200]
    assert server.control.remove(fault.id).state == "spent"


def test_pipelined_chunked_and_split_requests_are_all_answered_in_order(server):
    line = f"GET /run/piped/jobs/{JOB} HTTP/1.1\r\nHost: a\r\n"
    sent = (
        f"{line}\r\n{line}Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n{line}Connection: close\r\n\r\n".encode()
    )
    with closing(server.connect()) as connection:
        connection.connect()
        connection.sock.sendall(sent[:-9])
        connection.sock.sendall(sent[-9:])
        assert re.findall(rb'"step": ?(\d)', connection.sock.makefile("rb").read()) == [b"0", b"1", b"2"]


def test_the_kill_switch_ends_every_fault_and_lets_go_of_a_stalled_client(cli, recorded, refund, tmp_path):
    mutant = tmp_path / "mutant.cassette"
    assert cli("mutate", recorded().cassette, "--fault", "model.503,times=always", "-o", mutant).status == 0
    with serve(mutant, "--fault", "tool.timeout") as server, closing(server.connect()) as stalled:
        assert server.play("a", refund[0])[0] == 503
        stalled.request("GET", f"/run/b{refund[1].request.path}")
        eventually(lambda: server.control.status().faults[0].firings)

        server.control.stop()

        with pytest.raises(ConnectionError):
            stalled.getresponse()
        assert [server.play("c", each)[0] for each in refund[:2]] == [200, 200]


def test_a_paced_run_needs_the_token_and_ends_in_metrics_and_a_trace(tmp_path):
    exchange = tool("GET /slow")
    slow = replace(exchange.response, at=0.1, chunks=(Chunk(b"{", 0.1), Chunk(b"}", 0.3)))
    save(recording(replace(exchange, response=slow)), tmp_path / "slow.cassette")
    options = ("--paced", "--idle", "0.2", "--otlp")
    with Server({"POST /v1/traces": lambda _: Reply(b"")}) as receiver:
        with serve(tmp_path / "slow.cassette", *options, receiver.url, token=TOKEN) as server:
            assert server.send("GET", "/slow")[0] == 401
            assert server.send("CONNECT", server.url.removeprefix("http://"))[0] == 407
            began = time.monotonic()
            assert server.send("GET", "/run/paced-run/slow", Replay_Token=TOKEN) == (200, b"{}")
            assert time.monotonic() - began >= 0.29

            (run,) = eventually(lambda: [run for run in server.control.runs() if run.state == "completed"])
            assert (run.verdict, run.duration >= 0.29) == ("same", True)
        assert b"paced-run" in receiver.requests[0].body


def test_metrics_count_finished_runs(server, refund):
    for exchange in refund:
        request = exchange.request
        server.send(request.method, request.path, request.body, Replay_Run="counted", Replay_Task="refund")
    server.end("counted")

    with urlopen(f"{server.control.url}/metrics") as page:
        assert b'replay_runs_total{state="completed",task="refund"} 1.0\n' in page.read()


def test_an_answered_run_is_in_no_metric_until_it_ends(recorded, refund):
    def open_and_completed():
        with urlopen(f"{server.control.url}/metrics") as page:
            return re.findall(r'(?m)^replay_runs_(?:open|total.*"completed".*}) (\d+)', page.read().decode())

    with serve(recorded().cassette) as server:
        for exchange in refund:
            server.play("answered", exchange)
        assert [run.state for run in server.control.runs()] == ["completed"]
        assert open_and_completed() == ["0", "0"]

        server.end("answered")
        assert open_and_completed() == ["0", "1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--fault", "workflow.kill"), "acts on the agent's process"),
        (("--fault", "model.503"), "nothing in the cassette is 'model'"),
    ],
)
def test_what_cannot_be_served_is_refused_at_the_start(cli, jobs, options, message):
    done = cli("serve", jobs, "--port", "0", *options, timeout=30)

    assert (done.status, message in done.stderr) == (2, True)


def test_stock_mitmdump_replays_and_never_goes_upstream(jobs, plain_upstream, tmp_path):
    breaker = tmp_path / "breaker.py"
    breaker.write_text(
        "def request(flow):\n    if 'orders' in flow.request.path: flow.response = None; 1 / 0\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [Path(sys.executable).with_name("mitmdump"), "--listen-host", "127.0.0.1", "-p", str(port)]
    command += ["-s", ROOT / "addons/playback.py", "-s", breaker, f"--set=confdir={tmp_path}"]
    command += [f"--set=replay_cassette={jobs}", "--set=replay_fault=http.status@1,code=503", "-q"]

    def get(url):
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            try:
                connection.request("GET", url, headers={"Replay-Run": "a"})
            except ConnectionRefusedError:
                assert process.poll() is None
                return None
            return connection.getresponse().status

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            poll = f"{plain_upstream.url}/jobs/{JOB}"
            assert (eventually(lambda: get(poll)), get(poll)) == (503, 200)
            assert get(f"{plain_upstream.url}/unknown") == 400
            assert get(f"{plain_upstream.url}/orders/A-1001") == 502
        finally:
            process.terminate()
    assert plain_upstream.requests == []
