"""Records the services in tests/agents as a user would: `replay record`, some requests, and Ctrl-C."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from replay.demo.script import refund, say
from tests.support.agents import ROOT
from tests.support.commands import REPLAY

TOKEN = "tok-5c1f0e9a7b3d4e62"
TASK = {"text": "Please refund order A-1001."}
LIGHT = ROOT / "tests/agents/service_light.py"


def script(task, results):
    if "title" in task:
        return say("A refund for a kettle")
    return say("Your order is paid for.") if "paid" in task else refund(task, results)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def listening(command, folder, env, ready, ending=signal.SIGINT):
    """A client for the address that follows `ready` in the command's output."""
    env = {**os.environ, **env}
    with (folder.parent / f"{folder.name}.log").open("w+") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            said = until(lambda: Path(log.name).read_text(), lambda text: ready in text or process.poll())
            assert ready in said, said
            url = said.partition(ready)[2].split()[0].rstrip(".")
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.send_signal(ending)
            process.wait(60)
        assert process.returncode == 0, Path(log.name).read_text()


def recording(folder, port, command, env, name="s.cassette", **more):
    record = [REPLAY, "record", "-o", name, "--inbound", f"http://127.0.0.1:{port}", "--", *command]
    return listening(record, folder, env, "Send requests to ", **more)


def until(look, is_right):
    for _ in range(2400):
        if is_right(seen := look()):
            break
        time.sleep(0.025)
    return seen


def chat(client):
    client.headers["authorization"] = f"Bearer {TOKEN}"
    conversation = "/conversations/" + client.post("/conversations").json()["id"]
    assert "$49" in client.post(f"{conversation}/messages", json=TASK).text
    until(lambda: client.get(conversation).json()["title"], bool)


def job(client):
    (name,) = client.post("/jobs", json=TASK).json().values()
    assert until(lambda: client.get(f"/jobs/{name}").json()["state"], "busy".__ne__) == "done"
