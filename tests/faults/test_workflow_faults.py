"""What real processes meet under the workflow faults."""

import signal
import sys
from dataclasses import replace

import pytest

from replay import api
from replay.errors import ReplayError
from tests.faults.stage import names_in
from tests.support.builders import recording, tool

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")

WORKER = """
import urllib.request
try:
    print(urllib.request.urlopen("http://shop.example/part", timeout=TIMEOUT).read().decode())
except OSError as error:
    print("worker:", error)
"""
LEAD = f"""
import signal, subprocess, sys, urllib.request
signal.signal(signal.SIGCONT, lambda *_: print("continued"))
print("events", *sys.stdin.read().split(), flush=True)
urllib.request.urlopen("http://shop.example/plan").read()
sys.stdout.flush()
worker = {WORKER!r}.replace("TIMEOUT", sys.argv[1])
print("worker ended with", subprocess.call([sys.executable, "-c", worker]))
"""
TEAM = recording(
    tool("GET http://shop.example/plan"),
    replace(tool("GET http://shop.example/part", result=7), branch="python#1"),
    stdin=b'{"n":1}\n{"n":2}\n',
)
CASES = [
    ("workflow.kill@1", -signal.SIGKILL, 'events {"n":1} {"n":2}\n'),
    ("workflow.kill@1,how=term", -signal.SIGTERM, 'events {"n":1} {"n":2}\n'),
    ("workflow.restart@1", 0, 'events {"n":1} {"n":2}\n' * 2 + "7\nworker ended with 0\n"),
    ("workflow.kill_subagent", 0, "}\nworker ended with -9\n"),
    ("workflow.pause@1,seconds=0.1", 0, "continued\n7\nworker ended with 0\n"),
    ("workflow.starve", 0, "worker: timed out\nworker ended with 0\n"),
    ("workflow.drop_event", 0, 'events {"n":2}\n7\nworker ended with 0\n'),
    ("workflow.repeat_event", 0, 'events {"n":1} {"n":1} {"n":2}\n7\nworker ended with 0\n'),
    ("workflow.reorder_events", 0, 'events {"n":2} {"n":1}\n7\nworker ended with 0\n'),
]


@pytest.mark.parametrize(("spec", "exit_code", "ending"), CASES, ids=[row[0] for row in CASES])
def test_the_processes_meet_the_fault(spec, exit_code, ending):
    outcome = api.run(TEAM, [sys.executable, "-c", LEAD, "0.3" if "starve" in spec else "20"], spec).outcome

    assert outcome.exit_code == exit_code
    assert outcome.stdout.decode().endswith(ending)


def test_two_changes_of_the_input_that_cannot_be_combined_are_refused():
    with pytest.raises(ReplayError, match="replace the agent's input"):
        api.mutate(TEAM, ["workflow.drop_event", "workflow.repeat_event,times=2"])


def test_the_user_refuses():
    asks = "import urllib.request as r; r.urlopen('http://shop.example/plan'); print(input('Pay? [y/n] '))"
    cassette = recording(TEAM.exchanges[0], stdout="Pay? [y/n] y\n", stdin=b"y\n")

    outcome = api.run(cassette, [sys.executable, "-c", asks], "workflow.refuse").outcome

    assert (outcome.stdout, outcome.typed) == (b"Pay? [y/n] n\n", (1,))


COVERED = {*names_in(CASES), "workflow.refuse"}
