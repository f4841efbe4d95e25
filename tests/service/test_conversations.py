"""Three users at once on services that know nothing of Replay. Only the model and the shop are scripted."""

import itertools
import json
import re
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from replay import load
from replay.demo.script import say
from replay.demo.server import Reply, Server
from tests.service import services
from tests.service.services import TOKEN, free_port, recording, until
from tests.staging.live.proxies import running_proxy
from tests.support.agents import ROOT
from tests.support.upstream import Upstream

pytestmark = pytest.mark.slow
TASKS = ("Please refund order A-1001.", "I want my money back for A-1002.", "Is my order paid for?")


def fastapi_in(folder, upstream_url):
    """Its port, command and environment. It runs on SQLite here, which needs no server."""
    source = (ROOT / "tests/agents/service_fastapi.py").read_text()
    (folder / "app.py").write_text(source.replace("psycopg", "sqlite3").replace("%s", "?"))
    with closing(sqlite3.connect(folder / "shop.db")) as connection:
        connection.executescript(
            "create table conversations (id, title); create table refunds (order_id, amount)"
        )
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "app:app", "--port", str(port)]
    return port, command, {"DATABASE_URL": "shop.db", "UPSTREAM_URL": upstream_url, "SERVICE_TOKEN": TOKEN}


def at_once(talk):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(talk, TASKS))


def chat(client, task):
    conversation = "/conversations/" + client.post("/conversations").json()["id"]
    assert '"done"' in client.post(f"{conversation}/messages", json={"text": task}).text
    until(lambda: client.get(conversation).json()["title"], bool)


@pytest.fixture
def upstream():
    together = threading.Barrier(3, timeout=30)

    def script(task, results):
        if task in TASKS and not results:
            together.wait()
        return say("A title") if "title" in task else services.script(task, results)

    with Upstream(tls=False, script=script) as server:
        yield server


def by_task(files):
    """How many exchanges each user's cassette has, once it is known to hold no other user's."""
    counts = {}
    for cassette in map(load, files):
        text = repr(
            [(each.request, bytes(each.request.body)) for each in (*cassette.inbound, *cassette.exchanges)]
        )
        (task,) = (each for each in TASKS if each in text)
        assert set(re.findall(r"A-100\d", text)) == set(re.findall(r"A-100\d", task))
        assert [each.request.method for each in cassette.inbound[:3]] == ["POST", "POST", "GET"]
        counts[task] = len(cassette.exchanges)
    return [counts[task] for task in TASKS]


def test_context_gives_whole_conversations_and_a_campaign_takes_one_of_each_shape(tmp_path, upstream, cli):
    (folder := tmp_path / "project").mkdir()
    port, command, env = fastapi_in(folder, upstream.url)
    with recording(folder, port, command, env, name="runs/") as client:
        client.headers["authorization"] = f"Bearer {TOKEN}"
        at_once(lambda task: chat(client, task))

    # With the request for a title, which carries nothing of its conversation.
    assert by_task(folder.glob("runs/*.cassette")) == [5, 5, 2]
    assert not any(each.headers["replay-context"] for each in upstream.requests)
    done = cli(
        "test",
        "runs",
        "--fault",
        "model.503",
        "--budget",
        1,
        "--plain",
        "--json",
        "--",
        *command,
        cwd=folder,
        env=env,
    )
    assert "3 recordings of 2 shapes" in done.stderr
    assert (done.status, done.json()["mutants"]) == (0, 2), done.output


def test_content_tells_them_apart_behind_the_proxy(tmp_path, upstream):
    port, command, env = fastapi_in(tmp_path, upstream.url)
    with running_proxy("--record", tmp_path / "runs", "--inbound", f"http://127.0.0.1:{port}") as proxy:
        env |= {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        with services.listening(command, tmp_path, env, "Uvicorn running on ") as client:
            client.base_url = proxy.said(r"Requests to the agent go to (\S+)")[1]
            client.headers["authorization"] = f"Bearer {TOKEN}"
            at_once(lambda task: chat(client, task))

    files = set(tmp_path.glob("runs/*.cassette"))
    users = {each for each in files if load(each).inbound}
    assert by_task(users) == [4, 4, 1]
    proxy.said("kept apart as `unattributed`")
    assert [b"title" in each.request.body for file in files - users for each in load(file).exchanges] == [
        True
    ] * 3


@pytest.mark.parametrize("kind", ["threads", "flask", "aiohttp", "node", "worker"])
def test_context_follows_each_kind_of_server(tmp_path, kind):
    together, numbers, port = threading.Barrier(3, timeout=30), itertools.count(1), free_port()

    def ticket(_):
        together.wait()
        return Reply.of_json({"n": next(numbers)})

    with Server({"GET /next": ticket, "POST /notes": lambda _: Reply.of_json({})}) as tools:
        python = [sys.executable, str(ROOT / "tests/agents/service_contexts.py"), kind]
        program = ["node", str(ROOT / "tests/agents/node/service_contexts.js")] if kind == "node" else python
        with recording(tmp_path, port, [*program, str(port), tools.url], {}, name="runs/") as client:
            each_user = (lambda talk: list(map(talk, TASKS))) if kind == "worker" else at_once
            each_user(lambda task: client.post("/chat", json={"text": task}).raise_for_status())

    cassettes = [load(each) for each in tmp_path.glob("runs/*.cassette")]
    assert len(cassettes) == 3
    for cassette in cassettes:
        (visit,), (*first, note) = cassette.inbound, cassette.exchanges
        assert note.request.json() == visit.request.json() | json.loads(visit.response.body)
        assert len(first) == (kind != "worker")
        assert all(json.loads(each.response.body) == json.loads(visit.response.body) for each in first)
