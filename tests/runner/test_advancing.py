"""A fork server runs the agent's own start-up only as far as every run would do the very same."""

import sys
from dataclasses import replace

import pytest

from replay.traffic.edit import Edit
from tests.runner.scripted import ANSWER, FETCH, kept_open, opened, project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it takes a disposable world")

LIBRARY = """
import ctypes, datetime, mmap, pathlib, random, secrets, signal, threading, time, uuid
from functools import partial
libc, forks, dice = ctypes.CDLL(None), [], random.Random()
os.register_at_fork(after_in_child=lambda: forks.append(1))
def process(): return len(forks)
"""
WHERE = "print(began_in != library.process(), got_to != library.process(), file=sys.stderr)"


def agent_with(folder, opening, ending="", **options):
    agent = project(folder, LIBRARY)
    (folder / "first.py").write_text("")
    (folder / "second.py").write_text("")
    lines = [
        "import os, sys, library\nfrom library import *\nbegan_in = process()\nimport first",
        opening,
        "got_to = process()\nimport second",
        FETCH + ending,
        WHERE,
    ]
    (folder / "agent.py").write_text("\n".join(lines))
    return replace(agent, **options)


def in_server(outcome):
    """Whether what came before the opening ran there, and whether the opening did."""
    return [{b"True": True, b"False": False}[word] for word in outcome.stderr.split()[-2:]]


def test_each_run_goes_on_from_the_same_start_and_ends_as_a_fresh_process_does(tmp_path):
    (tmp_path / "settings").write_text("strict")
    opening = (
        "import atexit\natexit.register(print, 'last')\n"
        "class Note:\n def __del__(self): print('gone')\n"
        "seen, note = [], Note()\nnote.itself = note\n"
        "with open('settings') as file: print(file.read(), pathlib.Path('settings').resolve().exists())"
    )
    agent = agent_with(tmp_path, opening, "seen.append(1); print(seen, sys.dont_write_bytecode)")

    with kept_open(agent) as (runner, wait):
        plain, *forked = (wait(run(())).outcome for run in (runner.run_plain, runner.run, runner.run))

    assert [in_server(each) for each in forked] == [[True, True]] * 2
    assert [each.stdout for each in forked] == [plain.stdout] * 2
    assert plain.stdout.startswith(b"strict True\n[1] ") and plain.stdout.endswith(b"last\ngone\n")


@pytest.mark.parametrize(
    "opening",
    [
        "time.monotonic()",
        "datetime.date.today()",
        "time.process_time()",
        "random.random()",
        "random.seed(7)",
        "random.Random()",
        "uuid.uuid4()",
        "secrets.token_hex()",
        "os.getpid()",
        "open('/dev/urandom', 'rb').close()",
        "os.fstat(0)",
        "list(sys.stdin)",
        "threading.Event().wait(0.01)",
        "signal.signal(signal.SIGTERM, print)",
        "time.clock_gettime(0)",
        "dice.random()",
        "partial(random.random)()",
        "partial(os.getpid)()",
        "libc.getpid()",
        "libc.mkdir(b'made', 0o700)",
        "libc.close(libc.open(b'first.py', os.O_WRONLY))",
        "os.register_at_fork(after_in_child=print)",
        "os.stat('first.py')",
        "pathlib.Path('first.py').stat()",
        "os.path.getctime('first.py')",
        "os.path.isfile('/dev/stdin')",
        "pathlib.Path('/dev/stdin').is_file()",
        "os.listdir('/proc')",
        "open('log', 'w').close()",
        "kept = open('first.py')",
        "kept = mmap.mmap(-1, 1)",
        "threading.Thread(target=abs, args=[1]).start()",
        "sys.setprofile(None); random.random()",
    ],
)
def test_it_stops_before_what_can_differ_between_runs(tmp_path, opening):
    runner, [outcome] = opened(agent_with(tmp_path, opening), ())

    assert (runner.is_fast, in_server(outcome)) == (True, [True, False])


def test_each_run_reads_its_own_input_and_its_own_time(tmp_path):
    opening = "began = time.time(); task = sys.stdin.read()"
    agent = agent_with(tmp_path, opening, "print(began, file=sys.stderr); print(repr(task))")

    _, outcomes = opened(agent, (), [Edit(1, (), "input", ANSWER, stdin=b"other")])

    assert [each.stdout for each in outcomes] == [b"''\n", b"'other'\n"]
    first, second = (float(each.stderr.split()[0]) for each in outcomes)
    assert first < second


def test_an_agent_that_is_started_again_finds_what_it_wrote(tmp_path):
    agent = agent_with(tmp_path, "is_done = os.path.exists('done')", "print(is_done); open('done', 'w')")

    runner, [once, twice] = opened(agent, (), [Edit(1, (), "again", ANSWER, restarts=True)])

    assert (in_server(once), runner.is_fast) == ([True, True], True)
    assert twice.stdout == b"False\nTrue\n"


def test_if_a_clean_run_goes_otherwise_runs_are_forks_from_the_top(tmp_path):
    ending = "print(began_in == process())"

    runner, [outcome] = opened(agent_with(tmp_path, "", ending), ())

    assert (runner.is_fast, runner.notes) == (True, ())
    assert (outcome.stdout, in_server(outcome)) == (b"True\n", [False, False])


def test_without_a_world_the_server_runs_none_of_the_agent(tmp_path):
    runner, [outcome] = opened(agent_with(tmp_path, "", contain=False), ())

    assert (runner.is_fast, in_server(outcome)) == (True, [False, False])


def test_it_runs_ahead_on_a_python_that_was_built_for_an_old_system(tmp_path):
    agent = agent_with(tmp_path, "")
    (tmp_path / "site-packages/library.py").write_text(
        f"import os\nvars(os).pop('memfd_create', 0)\n{LIBRARY}"
    )

    with kept_open(agent) as (runner, wait):
        assert in_server(wait(runner.run(())).outcome) == [True, True]
