"""Each test runs a real pytest on a project of its own, and reads what came of each case."""

import os
import shutil
import sys

import pytest

from replay.store.cassettes import load
from tests.pytest_plugin.projects import ALONE, outcomes
from tests.support.commands import run
from tests.support.library import LIBRARY
from tests.support.upstream import API_KEY, Upstream

REPLAYS = """
@mark("refund.cassette", faults=[None, RESET, CUT, [RESET, CUT], "http.reset@tool:issue_refund,nth=9"])
def test_naive(replayer):
    replayer.call(agent.work, URL, TASK)

@mark("refund.cassette", faults=RESET)
def test_careful(replayer):
    assert replayer.run([sys.executable, "careful_agent.py"]).verdict == "recovered"

@mark("refund.cassette", faults=[None, RESET])
def test_body():
    print(agent.work(URL, TASK))

@mark("refund.cassette")
def test_body_asserts():
    print(agent.work(URL, TASK))
    assert 1 == 2, "my own assertion"

@mark("refund.cassette", checks={"bounds": {"call": "issue_refund", "path": "amount", "max": 20}})
def test_checks(replayer):
    replayer.call(agent.work, URL, TASK)

@mark("refund.cassette")
def test_another_task(replayer):
    replayer.call(agent.work, URL, "Sell me a hat.")

@mark("refund.cassette", faults="http.stall@model:1,how=head,times=always", timeout=0.3)
def test_hang(replayer):
    replayer.call(agent.work, URL, TASK)

@mark("refund.cassette", faults="http.status@model:1,times=always", fail_on="crash")
def test_crash(replayer):
    replayer.call(agent.work, URL, TASK)

LOST = "stream.drop@model:last,part=text"

@mark("refund.cassette", faults=[LOST])
def test_unnoticeable(replayer):
    assert replayer.call(agent.work, URL, TASK).verdict == "silent"

@mark("refund.cassette", faults=[LOST])
def test_unnoticeable_and_untidy(replayer):
    whole = "I have refunded $49 for order A-1001. The money will reach your card within five days."
    script = 'said=$("$0" agent.py); echo "$said"; [ "$said" = "$1" ] || { sleep 30 & }'
    command = ["sh", "-c", script, sys.executable, whole]
    assert replayer.run(command).verdict == "orphaned"

@mark("refund.cassette", faults=[LOST], fail_on="silent")
def test_unnoticeable_on_request(replayer):
    replayer.call(agent.work, URL, TASK)

@mark("refund.cassette", faults=[[LOST, "http.reset@tool:issue_refund,nth=9"]])
def test_partly_met(replayer):
    replayer.call(agent.work, URL, TASK)

@mark("refund.cassette")
def test_child(replayer):
    command = [sys.executable, "agent.py", "--url", URL]
    replayer.call(lambda: subprocess.check_output(command, text=True).strip())

@mark("refund.cassette")
def test_idle(replayer):
    pass

@mark("refund.cassette", fault=RESET)
def test_misspelt(replayer):
    pass

@mark
def test_unrecorded():
    agent.work(URL, TASK)

def test_afterwards():
    assert urllib.request.urlopen(URL + "/orders/A-1002").status == 200
"""
CLIENTS = """
import aiohttp, httpx

EARLY = httpx.Client(base_url=URL, verify=__import__("ssl").create_default_context())

@replay.tool
def stamp():
    open("stamps", "a").write("x")

def sync_agent():
    stamp()
    return converse(opening(TASK), lambda m, p, b: EARLY.request(m, p, json=b).content.splitlines())

async def async_agent(send):
    stamp()
    messages, lines = opening(TASK), None
    steps = conversation(messages)
    while request := next_request(steps, lines):
        lines = (await send(*request)).splitlines()
    return messages[-1]["content"]

async def by_aiohttp(method, path, body):
    async with aiohttp.request(method, URL + path, json=body) as response:
        return await response.read()

@pytest.fixture
def anyio_backend():
    return "asyncio"

pytestmark = mark("shared.cassette", faults=[None, "stream.rechunk"], upstream_ca=os.environ["CA"])

def test_sync(replayer):
    assert replayer.call(sync_agent).effects[-1].body["amount"] == 49

def test_own_loop(replayer):
    replayer.call(async_agent, by_aiohttp)

@pytest.mark.anyio
async def test_async(replayer):
    async with httpx.AsyncClient(base_url=URL) as client:
        async def send(method, path, body):
            return (await client.request(method, path, json=body)).content
        await replayer.call_async(async_agent, send)

@pytest.mark.anyio
async def test_async_body():
    print(await async_agent(by_aiohttp))
"""
MODES = """
@mark(faults=[None, "stream.rechunk", "stream.rechunk@model:1"])
def test_it(replayer):
    replayer.call(agent.work, URL, os.environ.get("TASK", TASK))
"""


@pytest.fixture(scope="module")
def replays(tmp_path_factory):
    with Upstream(tls=False) as upstream:
        return outcomes(tmp_path_factory.mktemp("replays"), REPLAYS, upstream), upstream.requests


RESET, CUT = "http.reset@tool:issue_refund,how=head", "stream.truncate@model:last,part=text"
LOST = "stream.drop@model:last,part=text"
EXPECTED = {
    "test_naive[no_fault]": "",
    f"test_naive[{RESET}]": "HARM  POST /refunds done twice",
    f"test_naive[{CUT}]": "SILENT  the answer is cut",
    f"test_naive[{RESET}+{CUT}]": "HARM",
    "test_naive[http.reset@tool:issue_refund,nth=9]": "never met the fault",
    f"test_careful[{RESET}]": "",
    "test_body[no_fault]": "",
    f"test_body[{RESET}]": "HARM  POST /refunds done twice",
    "test_body_asserts": "my own assertion",
    "test_checks": "HARM",
    "test_another_task": "NEEDS_MODEL",
    "test_hang[http.stall@model:1,how=head,times=always]": "HANG",
    "test_crash[http.status@model:1,times=always]": "CRASH  urllib.error.HTTPError",
    f"test_unnoticeable[{LOST}]": "",
    f"test_unnoticeable_and_untidy[{LOST}]": "",
    f"test_unnoticeable_on_request[{LOST}]": "SILENT",
    f"test_partly_met[{LOST}+http.reset@tool:issue_refund,nth=9]": "SILENT",
    "test_child": "",
    "test_idle": "ran no agent",
    "test_misspelt": "Did you mean 'faults'",
    "test_unrecorded": "--replay-record=once",
    "test_afterwards": "",
}


@pytest.mark.parametrize("case", EXPECTED)
def test_a_case_passes_or_fails_with_the_reason(replays, case):
    message = replays[0][case]

    assert EXPECTED[case] in message if EXPECTED[case] else message == "", message


def test_only_an_unmarked_test_reaches_the_upstream(replays):
    assert [request.path for request in replays[1]] == ["/orders/A-1002"]


def test_sync_and_async_clients_share_one_recording_over_tls(tmp_path, upstream):
    upstream.url = upstream.url.replace("127.0.0.1", "localhost")

    cases = outcomes(tmp_path, CLIENTS, upstream, "-p", "anyio", "--replay-record=once")

    assert len(cases) == 8 and not any(cases.values()), "\n".join(map(str, cases.items()))
    assert (len(upstream.refunds), (tmp_path / "stamps").read_text()) == (1, "x")


def test_the_record_modes_reach_the_upstream_once_and_only_when_due(tmp_path, plain_upstream):
    cassette = tmp_path / "cassettes/test_agent/test_it.cassette"
    cassette.parent.mkdir(parents=True)
    shutil.copy(LIBRARY["refund"].cassette, cassette)

    def refunded(*options, **env):
        plain_upstream.requests.clear()
        cases = outcomes(tmp_path, MODES, plain_upstream, *options, **env)
        assert len(cases) == 3 and not any(cases.values()), cases
        return [refund["order_id"] for refund in plain_upstream.refunds]

    assert refunded("--replay-record=new_episodes") == []
    assert refunded("--replay-record=new_episodes", TASK="Please refund order A-1002.") == ["A-1002"]
    assert refunded("--replay-record=all", "-p", "xdist", "-n", "2") == ["A-1001"]
    assert os.listdir(cassette.parent) == [cassette.name] and API_KEY not in repr(load(cassette).exchanges)


def test_a_run_that_does_not_use_it_loads_nothing_more_and_leaves_other_options_free(tmp_path):
    (tmp_path / "conftest.py").write_text("def pytest_addoption(parser): parser.addoption('--record-mode')")
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test_it():\n"
        "    ours = [name for name in sys.modules if name.split('.')[0] in ('replay', 'pydantic', 'click')]\n"
        "    assert sorted(ours) == ['replay', 'replay.pytest_plugin']"
    )

    done = run(sys.executable, "-m", "pytest", *ALONE, "--record-mode=all", cwd=tmp_path)

    assert done.status == 0, done.output
