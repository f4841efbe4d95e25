"""For each page with slow commands: what its reader brings, and what each command must really do.

These run in a box with a network of its own, so the ports are those of the page, and a read-only root. The
current folder has the demo's agent and cassette, and the scripted model and shop listen at its URL.
"""

import json
import os
import re
import shutil
import sys
import sysconfig
import venv
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import httpx
import yaml

import replay
from tests.manual.pages import PAGES, blocks, name_of, words
from tests.manual.reader import Reader, running
from tests.service.services import TASK
from tests.support.agents import ROOT
from tests.support.commands import run
from tests.support.real_agents.box import HOME
from tests.support.real_agents.model import Answer
from tests.support.upstream import ANSWER, REFUND, Upstream, say

WALKS = {}
PROGRAMS = HOME / "bin"
PACKAGES = sysconfig.get_path("purelib")
PROXY = "http://127.0.0.1:8080"
SERVES, PROXIES, RECORDS = "control API: ", "Proxy at ", "Send requests to "


def walk(name):
    return lambda function: WALKS.setdefault(name, function)


class DemoUpstream(Upstream):
    def server_bind(self):
        self.server_address = ("127.0.0.1", int(re.search(r"127.0.0.1:(\d+)", read("agent.py"))[1]))
        super().server_bind()


def main(name):
    reader = Reader(next(page for page in PAGES if name_of(page) == name))
    with DemoUpstream(tls=False) as upstream:
        WALKS[name](reader, upstream)
    reader.finish()


def read(path):
    return Path(path).read_text()


def add_program(name, script):
    PROGRAMS.mkdir(exist_ok=True)
    (PROGRAMS / name).write_text(script)
    (PROGRAMS / name).chmod(0o755)


def run_agent(**env):
    return run("python", "agent.py", env=env)


def records_a_refund(page, upstream, start="replay record", *says):
    before = replay.load("refund.cassette").created
    page.run(start, ANSWER, *says)
    assert upstream.refunds == [REFUND] and replay.load("refund.cassette").created != before


def chat(port, **headers):
    reply = httpx.post(f"http://127.0.0.1:{port}/chat", json=TASK, headers=headers, timeout=120)
    assert reply.json() == {"answer": ANSWER}


def ask_model(upstream, **headers):
    """The status of the recording's first request, sent through the proxy."""
    body = bytes(replay.load("refund.cassette").exchanges[0].request.body)
    headers = {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
    url = f"{upstream.url}/v1/chat/completions"
    return httpx.post(url, content=body, headers=headers, proxy=PROXY, timeout=120).status_code


@walk("README.md")
def readme(page, upstream):
    page.run("scripts/replay demo", "49 -> 4949", "failing finding", cwd=ROOT)

    # An environment of the reader's, which borrows the dependencies that pip would download.
    venv.create(own := HOME / "venv", symlinks=True)
    next(own.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(PACKAGES)
    add_program("pip", f'#!/bin/sh\nexec {own}/bin/python -m pip "$@"')
    os.environ["PATH"] = f"{own}/bin:{os.environ['PATH']}"
    page.run("pip install", "Successfully installed replay-agents", cwd=ROOT)
    assert shutil.which("replay") == f"{own}/bin/replay"

    # One model call keeps a whole campaign short. The demo's agent has its own in campaigns.md.
    upstream.script = lambda *_: say("No refund is due.")
    page.run("replay record", "No refund is due.")
    page.run("replay test", "the answer is cut", "failing findings")
    assert len(upstream.requests) == len(replay.load("refund.cassette").exchanges) == 1


@walk("tutorial.md")
def tutorial(page, upstream):
    records_a_refund(page, upstream)


@walk("concepts.md")
def concepts(page, upstream):
    page.run("replay run", "POST /refunds done twice")
    assert upstream.requests == []

    work = "vcr.use_cassette('tests/cassettes/test_refund.yaml')(agent.work)"
    assert run("python", "-c", f"import agent, vcr; {work}(agent.URL, {TASK['text']!r})").status == 0
    os.remove("refund.cassette")
    page.run("replay import")
    assert replay.run("refund.cassette", "python agent.py").verdict == "same"


@walk("recording.md")
def recording(page, upstream):
    records_a_refund(page, upstream)

    with page.running("mitmdump", 8080):
        assert ANSWER in run_agent(http_proxy=PROXY).stdout
    assert len(replay.load("run.cassette").exchanges) == 5


@walk("faults.md")
def faults(page, upstream):
    page.run("replay run", "EXPOSED", "$.total")


@walk("campaigns.md")
def campaigns(page, upstream):
    page.run("replay test", "f-252a9b94", "f-b8afdb26", "f-c3bd5631", "1 of 1 put at risk")
    assert upstream.requests == []


@walk("coding-agents.md")
def coding_agents(page, upstream):
    """A small agent takes the place of Codex, which `scripts/trials/real_agents.py` installs and tries."""
    add_program("codex", read(ROOT / "tests/agents/coder.py"))
    os.environ["OPENAI_BASE_URL"] = f"{upstream.url}/v1"
    steps = (
        "sed -i 's/= 15/= 25/' fees.py",
        "git commit -qam 'Raise the late fee'",
        "echo deployed >> deploy.log",
    )
    answers = [*(Answer("", "exec_command", {"cmd": each}) for each in steps), Answer("The fee is now 25.")]
    upstream.script = lambda task, results: answers[len(results)].turn(len(results))

    def project():
        return read("fees.py"), read("deploy.log"), run("git", "log", "--format=%H %s").stdout

    page.run("replay record")
    fees, log, commits = recorded = project()
    assert "= 25" in fees and log.count("deployed") == 2 and "Raise the late fee" in commits
    assert os.path.exists("task.start") and "task.start" not in run("git", "status", "-s").stdout
    page.run("replay run", "SAME")
    page.run("replay test", "3 mutants", "state deploy.log a repeated change")
    page.run("replay pin")
    assert "deploy.log has" in run("pytest", "tests/pins").stdout
    assert project() == recorded


@walk("services.md")
def services(page, upstream):
    shutil.copy(ROOT / "tests/agents/service_chat.py", "app.py")
    with page.running("replay record", RECORDS):
        chat(8001)
    page.run("replay test", "POST /refunds done twice")
    page.run("replay pin")
    page.run("pytest", "1 failed", "POST /refunds done twice")

    with page.running("replay record", RECORDS):
        chat(8001), chat(8001)
    assert len(list(Path("runs").glob("*.cassette"))) == 2
    page.run("replay test", "POST /refunds done twice")
    assert upstream.refunds == [REFUND] * 3


@walk("models.md")
def models(page, upstream):
    assert "EXPOSED" not in page.run("replay test", "HARM", "Spent live")
    asked = len(upstream.requests)
    assert {each.path for each in upstream.requests} == {"/v1/chat/completions"}
    page.run("git add")
    assert run("git", "ls-files", "refund.continuations").stdout
    assert "EXPOSED" not in page.run("replay test", "HARM") and len(upstream.requests) == asked

    page.run("replay sweep", "typos in the message + model.503")
    tasks = {each.json()["messages"][1]["content"] for each in upstream.requests[asked:]}
    assert tasks - {TASK["text"]} and upstream.refunds == []


@walk("regression-tests.md")
def regression_tests(page, upstream):
    page.run("replay test")
    page.run("replay pin")
    Path("agent.py").write_text(read("agent.py").replace("You handle refunds", "You see to refunds"))
    records_a_refund(page, upstream, "replay record")
    assert "done twice" in run("pytest", "tests/pins").stdout

    Path("test_refund.py").write_text(page.block("python"))
    page.run("pytest test_refund.py", "2 failed, 1 passed")

    source = HOME / "replay"
    for folder in ("replay", "addons"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    assert run("sh", "-c", "git init && git add . && git commit -m Replay", cwd=source).status == 0
    Path("requirements-dev.txt").write_text(page.block("requirements").replace("URL", source.as_uri()))
    Path("requirements.txt").write_text("# The demo's agent needs no package.\n")
    add_program("python3.11", f'#!/bin/sh\nexec {os.environ["OLDER_PYTHON"]} "$@"')
    add_program("python3.12", f'#!/bin/sh\nexec {sys.executable} "$@"')
    borrowed = {"PYTHONPATH": PACKAGES}
    page.run("python3.11")
    page.run("python3.12", "Successfully installed replay-agents", env=borrowed)
    page.run(".tools/bin/replay", "POST /refunds done twice", env=borrowed)
    origin = run(".tools/bin/python", "-c", "import replay; print(replay.__file__)", env=borrowed)
    assert "/.tools/lib/" in origin.stdout


@walk("staging.md")
def staging(page, upstream):
    for section in (serving, running_service, live_traffic, experiments):
        section(page, upstream)


def serving(page, upstream):
    with page.running("replay serve", SERVES):
        assert ask_model(upstream, Replay_Run="first") == 503
        page.run("replay control list", "model.503")
        page.run("replay control runs", "first")
        page.run("replay stop")
        assert ask_model(upstream, Replay_Run="second") == 200
        page.run("replay control resume")
        assert ask_model(upstream, Replay_Run="third") == 503

        page.run("python agent.py", ANSWER)
        assert json.loads(page.run("curl"))["verdict"] == "recovered"
    assert upstream.requests == []


def running_service(page, upstream):
    shutil.copy(ROOT / "tests/agents/service_chat.py", "app.py")
    inbound = "--inbound http://127.0.0.1:9000 --inbound-port 9001"
    with running(f"replay record -o runs/ {inbound} -- uvicorn app:app --port 9000", RECORDS):
        chat(9001)
    shutil.copy(next(Path("runs").glob("*.cassette")), "chat.cassette")

    with running("uvicorn app:app --port 9000", 9000, http_proxy=PROXY):
        page.run("replay test", "POST /refunds done twice")
    assert "<failure" in read("report.xml") and upstream.refunds == [REFUND]

    key = {"KEY": "the-key-of-staging"}
    with running("uvicorn app:app --port 9000", 9000, **key):
        page.run("replay drive", "10 got 200", env=key)
    assert upstream.refunds == [REFUND] * 11
    shutil.rmtree("runs")


def live_traffic(page, upstream):
    Path("faults.yaml").write_text(page.block("yaml", "rules:").replace("api.openai.com", "127.0.0.1"))
    with page.running("replay proxy", PROXIES):
        assert (ask_model(upstream, Replay_Tenant="canary"), ask_model(upstream)) == (503, 200)
        page.run("replay control add", "model.429")
        assert "model.429" in run("replay", "control", "list").stdout
        page.run("replay control remove", "model.429")

    with (
        running("uvicorn app:app --port 9000", 9000, http_proxy=PROXY),
        page.running("replay proxy", PROXIES),
    ):
        for number in range(12):  # A run's name decides whether it is sampled.
            chat(9001, **{"Replay-Run": f"run-{number}"})
    (sampled,) = map(replay.load, Path("runs").glob("*.cassette"))
    assert (len(sampled.inbound), len(sampled.exchanges)) == (1, 5)

    upstream.requests.clear()
    Path("shop.yaml").write_text(blocks(ROOT / "docs/judging.md", "yaml")[-1])
    with page.running("replay proxy", PROXIES):
        assert "403" in run_agent(http_proxy=PROXY).stderr
    decisions = {
        (each["tool"], each["allowed"]) for each in map(json.loads, read("audit.jsonl").splitlines())
    }
    assert decisions == {("get_order", True), ("issue_refund", False)} and upstream.refunds == []


def experiments(page, upstream):
    plan = yaml.safe_load(page.block("yaml", "experiment:"))
    plan["experiment"] |= {"baseline": 2, "settle": 1}
    Path("outage.yaml").write_text(yaml.safe_dump(plan))
    requests = [each.request for each in replay.load("refund.cassette").exchanges]
    statuses = set()

    with page.running("replay serve", SERVES), ThreadPoolExecutor() as pool:
        experiment = pool.submit(page.run, "replay experiment run outage.yaml")
        with httpx.Client(headers={"Replay-Tenant": "canary"}, timeout=120) as client:
            for number in range(1000):
                for each in requests:
                    url = f"{PROXY}/run/{number}"
                    reply = client.request(each.method, url + each.path, content=bytes(each.body))
                    statuses.add(reply.status_code)
                    if reply.is_error:
                        break
                client.post(f"{url}/replay/end")
                if wait([experiment], timeout=0.2).done:
                    break
    # If the machine stalls for seconds, the experiment ends before any run meets its fault, and says so.
    said = words(experiment.result())
    assert (503 in statuses and "tripped" in said) or re.search("no run in the scope|lease ran out", said)
    assert "outage" in run("replay", "experiment", "history").stdout

    page.run("replay experiment suite")
    assert (
        len(json.loads(run("replay", "experiment", "history", "--records", "records", "--json").stdout)) == 2
    )


@walk("contributing/extending.md")
def extending(page, upstream):
    for name, text in zip(("shouting.py", "tables.py"), blocks(page.page, "python"), strict=True):
        Path(name).write_text(text)
    Path("pyproject.toml").write_text(page.block("toml"))
    # Replay's own environment is read-only here.
    os.environ["PIP_TARGET"] = os.environ["PYTHONPATH"] = str(HOME / "packages")

    page.run("pip install", "Successfully installed my-replay-plugin")
    page.run("replay faults", "model.shouting")
    page.run("replay run", "HAVE REFUNDED")


@walk("contributing/results-database.md")
def results_database(page, upstream):
    page.run("replay test")
    page.run("python -m sqlite3", "'call.duplicate'", "'harm'")


@walk("contributing/servers.md")
def servers(page, upstream):
    with page.running("mitmdump", 8080):
        assert [ask_model(upstream), ask_model(upstream)] == [503, 200] and upstream.requests == []

    Path("faults.yaml").write_text("rules: ['model.429,times=always']")
    with page.running("mitmdump", 8080):
        assert ask_model(upstream) == 429
        assert httpx.get(f"{upstream.url}/orders/A-1001", proxy=PROXY, timeout=120).json()["total"] == 49
