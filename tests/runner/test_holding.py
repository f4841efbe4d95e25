"""A confirmation may go on from a held process, and must then be as good as a fresh one."""

import sys
from dataclasses import replace

import pytest

from replay.runner.driver import Driver, Job
from replay.runner.loops import wait_for
from replay.runner.proving import prove
from replay.traffic.edit import Edit
from tests.runner.scripted import ANSWER, BASELINE, FETCH, project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a process is held only on Linux")

# A fork has another id than the process that ran the first line.
WAS_HELD = "print(began_in != os.getpid(), file=sys.stderr)\n"


def agent_with(folder, opening, ending="", **options):
    agent = project(folder, "import builtins\nmode = getattr(builtins, 'mode', None)")
    first = "import os, sys\nbegan_in = os.getpid()\nimport urllib.request, subprocess, threading\n"
    (folder / "agent.py").write_text(f"{first}{opening}\nimport library\n{FETCH}{ending}\n{WAS_HELD}")
    return replace(agent, **options)


def confirmed(agent, *mutants, agrees=True):
    """The outcome of a fresh clean run, and then that of each mutant's confirmation."""

    async def run():
        proof = await prove(agent, BASELINE, rehearse=True)
        driver = Driver(Job(agent, proof.baseline, fast=True, rehearsal=proof.rehearsal))
        try:
            results = [await driver.confirmation(edits, 0, None, lambda _: agrees) for edits in mutants]
        finally:
            await driver.aclose()
        assert not driver.notes
        return [each.outcome for each in (proof.runs[1], *results)]

    return wait_for(run())


def was_held(outcome):
    return {b"True": True, b"False": False}[outcome.stderr.split()[-1]]


@pytest.mark.parametrize("contain", [True, False])
def test_each_run_goes_on_from_what_the_agent_itself_did_before_it_was_held(tmp_path, contain):
    opening = (
        "import builtins, random, time\nbuiltins.mode, seen = 'strict', []\nrandom.seed(7)\nprint('hello')"
    )
    ending = "seen.append(1)\nprint(library.mode, seen, random.random(), type(time.sleep))\n"
    ending += "print(os.getenv('REPLAY_HOLD'))"

    fresh, *held = confirmed(agent_with(tmp_path, opening, ending, contain=contain), (), ())

    assert list(map(was_held, (fresh, *held))) == [False, True, True]
    assert fresh.stdout.startswith(b"hello\nstrict [1] 0.3238")
    assert [each.stdout for each in held] == [fresh.stdout] * 2


@pytest.mark.parametrize(
    ("opening", "ending", "printed"),
    [
        ("open('log', 'a').write('one')", "print(open('log').read())", b"one"),
        ("os.mkdir('made')", "print(os.path.isdir('made'))", b"True"),
        ("subprocess.run(['touch', 'made'])", "print(os.path.exists('made'))", b"True"),
        ("kept = open('own.py', 'rb', 0)", "print(kept.read(6).decode())", b"import"),
        ("import signal; signal.alarm(900)", "print(signal.alarm(0) > 0)", b"True"),
        (
            "go = threading.Event(); helper = threading.Thread(target=go.wait); helper.start()",
            "print(helper.is_alive()); go.set()",
            b"True",
        ),
        (
            "import asyncio; loop = asyncio.new_event_loop()",
            "print(loop.run_until_complete(asyncio.to_thread(abs, -1))); loop.close()",
            b"1",
        ),
    ],
    ids=["a file", "a folder", "a program", "an open file", "an alarm", "a thread", "an event loop"],
)
def test_it_is_held_before_what_a_fork_would_share_or_lose(tmp_path, opening, ending, printed):
    _, *held = confirmed(agent_with(tmp_path, opening, ending), (), ())

    assert [(each.stdout.strip(), was_held(each)) for each in held] == [(printed, True)] * 2


@pytest.mark.parametrize(
    "taking",
    [
        "import time; time.monotonic()",
        "from time import time; time()",
        "import datetime; datetime.datetime.now(tz=datetime.timezone.utc)",
        "import datetime; datetime.date.today()",
        "import email.utils; email.utils.formatdate()",
    ],
)
def test_a_time_that_the_agent_takes_does_not_grow_old(tmp_path, taking):
    agent = agent_with(tmp_path, f"{taking}; taken_in = os.getpid()", "print(taken_in == os.getpid())")

    _, again = confirmed(agent, ())

    assert (again.stdout, was_held(again)) == (b"True\n", True)


def test_a_write_that_python_does_not_announce_leaves_it_to_fresh_processes(tmp_path):
    opening = "import ctypes; ctypes.CDLL(None).mkdir(b'made', 0o700)"

    _, again = confirmed(agent_with(tmp_path, opening, "print(os.path.isdir('made'))"), ())

    assert (again.stdout, was_held(again)) == (b"True\n", False)


def test_an_agent_that_has_read_its_input_by_then_is_not_held(tmp_path):
    given = [Edit(1, (), "input", ANSWER, stdin=b"other")]

    _, again = confirmed(agent_with(tmp_path, "task = sys.stdin.read()", "print(repr(task))"), given)

    assert (again.stdout, was_held(again)) == (b"'other'\n", False)


NOTE = "class Note:\n def __del__(self): print('gone')"


@pytest.mark.parametrize(
    ("opening", "ending", "held"),
    [
        (f"{NOTE}\nnote = Note()", "", False),
        (NOTE, "note = Note()", True),
        ("", "kept = open(1, 'w', closefd=False); kept.write('gone\\n')", True),
    ],
    ids=["made before the hold", "made after it", "an unflushed file"],
)
def test_what_an_object_does_as_the_agent_exits_is_not_lost(tmp_path, opening, ending, held):
    fresh, again = confirmed(agent_with(tmp_path, opening, ending), ())

    assert (again.stdout, was_held(again)) == (fresh.stdout, held)
    assert b"gone" in again.stdout


def test_a_fresh_process_decides_where_the_held_one_disagrees(tmp_path):
    _, again = confirmed(agent_with(tmp_path, ""), (), agrees=False)

    assert not was_held(again)


def test_an_agent_that_is_started_again_makes_up_new_ids(tmp_path):
    killed = [Edit(1, (), "killed", ANSWER, signal="KILL", restarts=True)]
    agent = agent_with(tmp_path, "import uuid; print(uuid.uuid4(), file=sys.stderr)")

    _, again = confirmed(agent, killed)

    first, second, _ = again.stderr.split()
    assert first != second
