"""Nothing that the agent starts outlives a run, and the agent reaches nothing but Replay."""

import asyncio
import os
import signal
import subprocess
import sys
import urllib.request

import psutil
import pytest

import replay
from replay.model.limits import MAX_OUTPUT_BYTES
from replay.runner.sandbox import Sandbox
from tests.support.commands import REPLAY

# Leaves the agent's session and its parent, then says who it is and waits.
ESCAPE = """
import os, sys, time
told, tell = os.pipe()
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        with open(sys.argv[1], "w") as file:
            file.write(str(os.getpid()))
        os.write(tell, b"x")
        time.sleep(120)
    os._exit(0)
os.read(told, 1)
"""
STAY = "time.sleep(120)"


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def outcome_of(command, **options):
    async def run():
        async with Sandbox.open(contain=True) as sandbox:
            return await sandbox.run(command, env=os.environ, **options)

    return asyncio.run(run())


def can_contain():
    async def ask():
        async with Sandbox.open(contain=True) as sandbox:
            return sandbox.contained

    return asyncio.run(ask())


needs_namespace = pytest.mark.skipif(not can_contain(), reason="this system allows no network namespace")


def test_input_output_and_status_are_kept():
    outcome = outcome_of(["sh", "-c", "cat; echo oops >&2; exit 7"], stdin=b"hello")

    assert (outcome.stdout, outcome.stderr, outcome.exit_code, outcome.orphans) == (
        b"hello",
        b"oops\n",
        7,
        (),
    )


def test_a_timeout_ends_a_child_that_escaped(tmp_path):
    outcome = outcome_of(python(ESCAPE + STAY, tmp_path / "pid"), timeout=2)

    assert outcome.stopped == "timeout"
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_a_child_left_behind_is_named_and_ended(recorded, tmp_path):
    result = replay.run(recorded().cassette, python(ESCAPE, tmp_path / "pid"))

    assert (result.verdict, len(result.outcome.orphans)) == ("orphaned", 1)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_a_child_that_is_ending_anyway_is_no_orphan():
    assert outcome_of(["sh", "-c", "sleep 0.2 &"]).orphans == ()


@pytest.mark.parametrize(
    "signum", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name
)
def test_ending_replay_ends_the_whole_tree(signum, recorded, tmp_path):
    os.mkfifo(tmp_path / "pid")
    command = [REPLAY, "run", recorded().cassette, "--", *python(ESCAPE + STAY, tmp_path / "pid")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        escaped = psutil.Process(int((tmp_path / "pid").read_text()))
        running.send_signal(signum)
        escaped.wait(20)

        assert "Traceback" not in running.stderr.read()
        assert running.wait(20) == (130 if signum == signal.SIGINT else -signum)


def test_a_flood_of_output_keeps_its_head_and_tail():
    outcome = outcome_of(["sh", "-c", "echo first; head -c 50000000 /dev/zero; echo last"])

    assert len(outcome.stdout) <= MAX_OUTPUT_BYTES
    assert outcome.stdout.startswith(b"first\n") and outcome.stdout.endswith(b"last\n")


@needs_namespace
def test_an_agent_that_ignores_the_proxy_reaches_nothing_and_is_reported(recorded, plain_upstream):
    url = f"{plain_upstream.url}/orders/A-1001"
    urllib.request.urlopen(url).close()

    result = replay.run(recorded().cassette, ["curl", "-s", "--noproxy", "*", url])

    assert len(plain_upstream.requests) == 1
    blocked = [change.subject for change in result.changes if change.kind == "connection.blocked"]
    assert blocked == [f"127.0.0.1:{plain_upstream.port}"]


@needs_namespace
@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("curl -s URL", 0, "CAUGHT"),
        ("true", 1, "made no request, and exited normally"),
        ("exit 3", 1, "exited with status 3"),
        ("curl -s --noproxy '*' URL", 1, "went around the proxy to 127.0.0.1"),
        ("env -i curl -s URL", 1, "proxy variables were removed"),
        ("curl -s --cacert CA --capath /none URL", 1, "rejected Replay's certificate"),
        ("docker run agent", 1, "a container gets neither"),
    ],
)
def test_doctor_names_the_cause_and_contacts_no_upstream(cli, upstream, script, status, words):
    script = script.replace("URL", upstream.url).replace("CA", str(upstream.ca))

    done = cli("doctor", "--", "sh", "-c", script)

    assert (done.status, upstream.requests) == (status, [])
    assert words in done.stdout
