"""Replay's commands on a machine without namespaces, and on one that can have no fence either."""

import json
import sys

import pytest

from replay import save
from tests.fence.box import LANDLOCK, PTRACE, Box
from tests.support.builders import recording, tool
from tests.support.commands import REPLAY

AGENT = """
import json, urllib.request
fee = json.load(urllib.request.urlopen("http://shop.test/fee"))["fee"]
with open("ledger.txt", "a") as ledger:
    print("charged", fee, file=ledger)
print("done")
"""
COMMAND = ("--", sys.executable, "agent.py")


def box_with_agent(folder, **more):
    box = Box(folder, **more)
    (box.project / "agent.py").write_text(AGENT)
    asked = tool("GET http://shop.test/fee", result={"fee": 25})
    save(recording(asked, stdout="done\n"), box.project / "c")
    return box


def test_a_wrong_write_is_found_and_never_made(tmp_path):
    box = box_with_agent(tmp_path)

    done = box.run(REPLAY, "run", "c", "--json", "--fault", "json.set@tool:1,path=$.fee,value=2525", *COMMAND)

    (change,) = json.loads(done.stdout)["state"]
    assert (change["place"], change["expected"], change["got"]) == (
        "ledger.txt",
        "charged 25",
        "charged 2525",
    )
    assert not (box.project / "ledger.txt").exists()


def test_doctor_names_the_address_that_the_agent_went_to(tmp_path):
    code = "import socket; socket.create_connection(('127.0.0.1', 8000))"

    done = Box(tmp_path).run(REPLAY, "doctor", "--", sys.executable, "-S", "-c", code)

    assert done.returncode == 1
    assert b"127.0.0.1:8000" in done.stdout


@pytest.mark.parametrize(
    ("lacking", "arguments", "way_past"),
    [
        (LANDLOCK, ["run", "c"], "--no-contain"),
        (PTRACE, ["test", "c", "--budget", "1"], "--no-contain"),
        (LANDLOCK, ["doctor"], "--allow-uncontained"),
    ],
)
def test_with_no_fence_the_agent_starts_only_by_the_flag_that_the_refusal_names(
    tmp_path, lacking, arguments, way_past
):
    box = box_with_agent(tmp_path, lacking=[lacking])
    ran = box.project / "ran"
    command = ("--", "touch", ran)

    refused = box.run(REPLAY, *arguments, *command)
    assert (refused.returncode, ran.exists()) == (2, False)
    assert way_past in refused.stderr.decode()
    assert not list(box.temporary.glob("replay-fence-*"))

    box.run(REPLAY, *arguments, way_past, *command)
    assert ran.exists()


@pytest.mark.slow
def test_the_demo_needs_no_fence(tmp_path):
    code = "from replay.demo.tour import tour; print(next(b for b in tour() if 'SAME' in b.text).text)"

    done = Box(tmp_path, lacking=[LANDLOCK]).run(sys.executable, "-c", code)

    assert (done.returncode, done.stdout[:4]) == (0, b"SAME"), done.stderr
