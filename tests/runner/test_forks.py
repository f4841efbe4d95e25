"""A forked run is like a fresh process, or else the runner falls back and says why."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace

import psutil
import pytest

from replay.runner.loops import wait_for
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from tests.runner.scripted import BASELINE, FETCH, case, interpreter, kept_open, opened, project
from tests.support.processes import marked


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with kept_open(interpreter(tmp_path_factory.mktemp("forks"))) as both:
        yield both


ENDINGS = {
    "a traceback": "def pay(): raise ValueError('no')\npay()",
    "a status": "sys.exit(259)",
    "a message": "raise SystemExit('giving up')",
    "an exit that is caught": "try: sys.exit(3)\nexcept SystemExit as error: print(error.code)",
    "an exit in a thread": "threading.Thread(target=sys.exit, args=[4]).start()",
    "an interrupt": "os.kill(os.getpid(), signal.SIGINT); time.sleep(1)",
    "a signal": "os.kill(os.getpid(), signal.SIGTERM)",
    "exit handlers": """
        import atexit
        atexit.register(print, 'last'); threading.Timer(0.05, print, ['late']).start()
    """,
    "an unflushed file": "sys.held = open(1, 'w', closefd=False); sys.held.write('kept')",
    "a finalizer": "class Note:\n def __del__(self): print('gone')\nnote = Note()",
    "a finalizer of what a library holds": """
        import logging
        class Note(logging.Handler):
            def __del__(self, write=os.write): write(1, word)
        word = b'gone'; logging.getLogger('asyncio').addHandler(Note())
    """,
    "the same beside a daemon thread": """
        class Note:
            def __del__(self): print('gone')
        queue.note = Note(); threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    """,
    "a generator that a library holds": """
        def steps():
            try: yield
            finally: print('gone')
        queue.steps = steps(); next(queue.steps)
    """,
    "its surroundings": """
        print(sys.argv, sys.path, os.getcwd(), __name__, sys.flags, sys.stdin.seekable(), sorted(os.environ))
        print([signal.getsignal(n) for n in (2, 13, 15, 17)], threading.active_count())
    """,
    "a blocked connection": "try: socket.create_connection(('127.0.0.1', 9))\nexcept OSError: pass",
    "an orphan": "subprocess.Popen(['sleep', '600'])",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_fork_ends_as_a_fresh_process_does(shared, ending):
    runner, wait = shared

    fast, plain = (wait(run(case(ENDINGS[ending]))).outcome for run in (runner.run, runner.run_plain))

    assert replace(fast, duration=0) == replace(plain, duration=0)


def test_sub_processes_get_the_same_names_in_every_run(shared):
    runner, wait = shared
    edits = case(f"fetch(); subprocess.run([sys.executable, '-c', {FETCH!r}])")

    runs = [wait(run(edits)) for run in (runner.run, runner.run, runner.run_plain)]

    assert [[each.branch for each in run.exchanges] for run in runs] == [["", "python#1"]] * 3


def test_a_server_that_dies_costs_no_run(shared):
    runner, wait = shared
    script = wait(runner.run(case("print(sys.argv[0], end='')"))).outcome.stdout.decode()
    (server,) = marked(script)
    assert psutil.Process() in server.parents()
    server.kill()

    during, after = wait(runner.run(())), wait(runner.run(case("time.sleep(25)")))

    assert during.outcome.stdout == b'{"total":49}\n'
    assert (runner.is_fast, after.outcome.exit_code) == (True, 0)


def test_runs_share_no_state_and_no_random_numbers(tmp_path):
    agent = project(
        tmp_path,
        "import random\nseen, dice, seeded = [], random.Random(), random.Random(7)",
        "import library, random\nlibrary.seen.append(1)\n"
        "print(library.seen, own.pid == os.getpid(), library.seeded.randrange(100))\n"
        "print(library.pid - os.getppid(), file=sys.stderr)\n"
        "print(random.random(), library.dice.random(), file=sys.stderr)",
    )

    runner, outcomes = opened(agent, (), (), ())

    assert runner.is_fast
    assert {outcome.stdout for outcome in outcomes} == {b"[1] True 41\n"}
    assert {outcome.stderr.split()[0] for outcome in outcomes} == {b"0"}, "the server loaded the library"
    assert len({number for outcome in outcomes for number in outcome.stderr.split()[1:]}) == 6


def test_a_fork_compiles_none_of_thousands_of_patterns_again(tmp_path):
    agent = project(
        tmp_path,
        "import re\ndef lexer(): return [re.compile(f'word{n}') for n in range(3000)]",
        "import library, re, sys\nknown = {id(each) for each in re._cache.values()}\n"
        "print(sum(id(each) in known for each in library.lexer()), file=sys.stderr)",
    )

    runner, [outcome] = opened(agent, ())

    assert (runner.is_fast, outcome.stderr) == (True, b"3000\n")


SETTINGS = "".join(f"key{n}: [{n}, 1.5, null, 'é']\n" for n in range(200))
PARSES = """
import yaml, yaml.scanner
{before}
scan, scans = yaml.scanner.Scanner.__init__, []
yaml.scanner.Scanner.__init__ = lambda self: scans.append(scan(self))
with open('settings.yaml') as file:
    first, rest = yaml.safe_load(file), file.read()
first['key0'].append('changed')
second = yaml.load(open('settings.yaml').read(), Loader=yaml.SafeLoader)
print(first['key0'], second['key0'], second.get('more'), len(second), repr(rest))
print(len(scans), file=sys.stderr)
"""


@pytest.mark.parametrize(
    ("more", "before", "scans"),
    [
        ("", "", 0),
        ("more: 2020-01-02", "", 2),
        ("more: !mine 5", "yaml.SafeLoader.add_constructor('!mine', lambda *_: 7)", 2),
        ("more: 5", "yaml.SafeLoader.add_constructor('tag:yaml.org,2002:null', lambda *_: 7)", 2),
    ],
)
def test_a_fork_parses_settings_again_unless_they_are_plain_data_whatever_the_agent_does(
    tmp_path, more, before, scans
):
    (tmp_path / "settings.yaml").write_text(SETTINGS + more)
    agent = project(tmp_path, agent=PARSES.format(before=before))

    with kept_open(agent) as (runner, wait):
        fast, plain = (wait(run(())).outcome for run in (runner.run, runner.run_plain))

    assert (fast.exit_code, fast.stdout) == (0, plain.stdout)
    assert (int(fast.stderr), int(plain.stderr)) == (scans, 2)


def test_a_fork_reports_settings_that_have_gone_bad_as_a_fresh_process_does(tmp_path):
    (tmp_path / "settings.yaml").write_text(SETTINGS)
    code = "import yaml\nif more := sys.stdin.read(): open('settings.yaml', 'a').write(more)\n"
    code += "try: print(len(yaml.safe_load(open('settings.yaml'))))\nexcept Exception as error: print(error)"

    with kept_open(project(tmp_path, agent=code)) as (runner, wait):
        fast, plain = (wait(run(case("a: ["))).outcome.stdout for run in (runner.run, runner.run_plain))

    assert fast == plain
    assert b'"settings.yaml", line 201' in fast


def test_a_library_loads_with_the_settings_that_the_agent_gave_it(tmp_path):
    agent = project(
        tmp_path,
        "import os\nmode = os.environ.get('MODE')",
        "print(os.environ.get('MODE')); os.environ['MODE'] = 'strict'; import library; print(library.mode)",
    )

    runner, [outcome] = opened(agent, ())

    assert (runner.is_fast, outcome.stdout) == (True, b"None\nstrict\n")


@pytest.mark.parametrize(
    ("library", "deed"),
    [
        (
            "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
            "a thread",
        ),
        ("import socket; kept = socket.socket()", "a file or socket"),
    ],
)
def test_a_library_that_forks_could_not_share_is_loaded_in_each_run(tmp_path, library, deed):
    agent = project(tmp_path, library, "import library; print(library.pid == os.getpid())")

    runner, outcomes = opened(agent, (), ())

    assert runner.is_fast
    assert [outcome.stdout for outcome in outcomes] == [b"True\n"] * 2
    assert "loads library anew" in runner.notes[-1] and deed in runner.notes[-1]


def executable(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("way", ["flags", "module", "console script", "shim", "env"])
def test_each_way_of_starting_python_is_fast_and_runs_the_agent_afresh(tmp_path, way):
    agent = project(tmp_path)
    package = tmp_path / "site-packages/shop"
    package.mkdir()
    (package / "__init__.py").write_text("import os\npid = os.getpid()")
    (package / "__main__.py").write_text(
        f"import library, os, shop, sys\n{FETCH}print(shop.pid == os.getpid(), sys.argv[1:], __debug__)\n"
        "print(library.pid, os.getppid(), file=sys.stderr)"
    )
    (tmp_path / "agent.py").write_text("print(end='')\n" + (package / "__main__.py").read_text())
    shutil.copytree(package, tmp_path / "shop") if way in ("flags", "shim", "env") else None
    command = {
        "flags": [sys.executable, "-O", "-X", "utf8", "agent.py"],
        "module": [sys.executable, "-m", "shop"],
        "console script": [executable(tmp_path / "bin/shop", f"#!{sys.executable}\nimport shop.__main__")],
        "shim": [executable(tmp_path / "shims/python", f'#!/bin/sh\nexec {sys.executable} "$@"'), "agent.py"],
        "env": ["env", "PYTHONOPTIMIZE=1", sys.executable, "agent.py"],
    }[way]

    runner, [outcome] = opened(replace(agent, command=(*command, "a b")), ())

    assert runner.is_fast, runner.notes
    assert outcome.stdout.decode() == f"True ['a b'] {way not in ('flags', 'env')}\n"
    loader, server = outcome.stderr.split()
    assert loader == server


@pytest.mark.parametrize(
    ("command", "library", "reason"),
    [
        (["sh", "-c", "echo done"], "", "not CPython"),
        ([sys.executable, "-I", "-c", "print('done')"], "", "-I"),
        (["sh", "-c", f"rm -f state; exec {sys.executable} agent.py"], "print('done')", "through sh"),
        ([sys.executable, "agent.py"], "print('done')", "went otherwise"),
    ],
)
def test_what_cannot_be_trusted_runs_in_fresh_processes(tmp_path, command, library, reason):
    runner, [outcome] = opened(replace(project(tmp_path, library), command=tuple(command)), ())

    assert not runner.is_fast
    assert reason in runner.notes[-1]
    assert outcome.stdout == b"done\n"


@pytest.mark.parametrize("version", ["3.9", "3.10", "3.11", "3.13", "3.14"])
def test_the_agent_may_have_another_version_of_python(tmp_path, version):
    found = subprocess.run(
        f"python{version} -c 'import ctypes, ssl, sys; print(sys.executable)'",
        shell=True,
        env={**os.environ, "PYENV_VERSION": version},
        capture_output=True,
        text=True,
    )
    if found.returncode:
        pytest.skip(f"python{version} is not installed")
    code = """
        began = datetime.datetime.now()
        threading.Thread(target=time.sleep, args=[5000]).start()
        asyncio.run(asyncio.to_thread(fetch, True))
        print(round((datetime.datetime.now() - began).seconds / 60))
        sys.exit(3)
    """

    runner, [outcome] = opened(
        interpreter(tmp_path, found.stdout.strip(), timeout=9000), case(code, delay=3600)
    )

    assert (runner.is_fast, outcome.stdout, outcome.stderr, outcome.exit_code) == (True, b"60\n", b"", 3)


@pytest.mark.parametrize("contain", [False, True])
def test_what_a_rehearsal_learns_never_lies_on_disk(tmp_path, contain):
    script = tmp_path / "agent.py"
    script.write_text(
        f"{FETCH}import os, pathlib, subprocess, sys\n"
        "subprocess.run([sys.executable, '-c', 'pass'])\n"
        "place = pathlib.Path(os.environ['REPLAY_LEARN'])\n"
        "print(place.is_socket(), set(os.listdir(place.parent)) - {'run', 'notes'} == {place.name})"
    )
    deep = tmp_path / ("long" * 40)
    deep.mkdir()

    async def rehearse():
        async with open_runner(Agent((sys.executable, str(script)), contain=contain), BASELINE) as runner:
            return await runner.rehearse()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(deep))
        rehearsal = wait_for(rehearse())

    assert rehearsal.run.outcome.stdout == b"True True\n"
    assert rehearsal.profile.command == (sys.executable, str(script))
