"""Nothing that the agent starts outlives a run, and the agent reaches nothing but Replay."""

import signal
import subprocess
import sys
import urllib.request

import pytest

import replay
from replay.agent.supervisor import MAX_PROCESSES
from replay.runner.sandbox import why_uncontainable
from tests.support.commands import REPLAY
from tests.support.processes import eventually, marked

# Leaves the agent's session and its parent, and waits.
ESCAPE = """
import os, time
told, tell = os.pipe()
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        os.write(tell, b"x")
        time.sleep(120)
    os._exit(0)
os.read(told, 1)
"""
STAY = "time.sleep(120)"


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def has_escaped(marker):
    """Whether an agent and its grandchild have the same parent by now. Two clean runs go side by side."""
    parents = [each.ppid() for each in marked(marker)]
    return len(set(parents)) < len(parents)


needs_namespace = pytest.mark.skipif(bool(why_uncontainable()), reason="this system can contain no agent")


def test_a_child_left_behind_is_named_and_ended(recorded, tmp_path):
    result = replay.run(recorded().cassette, python(ESCAPE, tmp_path))

    assert (result.verdict, len(result.outcome.orphans)) == ("orphaned", 1)
    assert not marked(tmp_path)


def test_an_agent_that_forks_past_the_limit_is_ended_at_once(recorded):
    script = f"for n in $(seq {MAX_PROCESSES + 20}); do sleep 100 & done; wait"

    result = replay.run(recorded().cassette, ["sh", "-c", script], timeout=90)

    assert (result.verdict, result.outcome.stopped) == ("orphaned", None)


def test_ctrl_c_ends_the_whole_tree(recorded, tmp_path):
    command = [REPLAY, "run", recorded().cassette, "--", *python(ESCAPE + STAY, tmp_path)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        eventually(lambda: has_escaped(tmp_path))
        running.send_signal(signal.SIGINT)

        assert "Traceback" not in running.stderr.read()
        assert running.wait(20) == 130
        assert not marked(tmp_path)


@needs_namespace
def test_an_agent_that_ignores_the_proxy_reaches_nothing_and_is_reported(recorded, plain_upstream):
    url = f"{plain_upstream.url}/orders/A-1001"
    urllib.request.urlopen(url).close()

    result = replay.run(recorded().cassette, ["curl", "-s", "--noproxy", "*", url])

    assert len(plain_upstream.requests) == 1
    blocked = [change.subject for change in result.changes if change.kind == "connection.blocked"]
    assert blocked == [f"127.0.0.1:{plain_upstream.port}"]
