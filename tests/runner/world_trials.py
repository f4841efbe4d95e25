"""What a disposable world promises. These delete and kill broadly: only `test_world.py` may run them."""

import asyncio
import inspect
import os
import random
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from ast import literal_eval
from contextlib import AsyncExitStack, ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from replay.agent import namespace
from replay.errors import ReplayError
from replay.runner import overlays
from replay.runner.sandbox import Sandbox, Surroundings
from replay.traffic.state import Beginning, Entry, Type
from tests.runner.scripted import case, interpreter, opened
from tests.support.processes import eventually, marked

SHARES_PROCESSES = os.environ["BOXED_PROCESSES"] == "shared"
ODD = os.fsdecode(b"/home/a b,c:d\\e\r\xff")
PLACES = ("/", "/etc", "/home", "/tmp", "/var/tmp", "/dev/shm", "/srv/own", "/srv/nested", "/srv/nested/data")
PYTHON = (sys.executable, "-S", "-c")
HOST = """
import asyncio, os, sys
from replay.runner.sandbox import Sandbox
async def main():
    async with Sandbox.open(contain=True) as sandbox:
        print(sandbox.pid, flush=True)
        agent = 'setsid sh -c "sleep 60; :" "$0" & echo started; sleep 60; :'
        await sandbox.run(["sh", "-c", agent, sys.argv[2]], env=os.environ, echo=True)
asyncio.run(main())
"""


@contextmanager
def world(cwd="/home", entries=(), recorded_in="", command=()):
    """Yields a function that runs a shell script or a command there, and returns what it printed."""
    surroundings = Surroundings(Beginning(tuple(entries), recorded_in), str(cwd), command)
    with asyncio.Runner() as loop:
        stack = AsyncExitStack()
        sandbox = loop.run(stack.enter_async_context(Sandbox.open(True, surroundings)))

        def run(*words):
            words = ["sh", "-ec", *words] if len(words) == 1 else words
            outcome = loop.run(sandbox.run(words, env=os.environ, cwd=cwd, timeout=60))
            assert outcome.exit_code == 0, outcome.stderr.decode(errors="replace")
            return os.fsdecode(outcome.stdout)

        run.sandbox = sandbox
        try:
            assert isinstance(sandbox.world, overlays.Overlays)
            yield run
        finally:
            loop.run(stack.aclose())


@pytest.fixture
def home():
    return Path(tempfile.mkdtemp(dir="/home"))


def listing(*folders):
    """A script that prints all about the mock files there."""
    found = f"find {' '.join(folders)} -printf '%p %y %m %l\\n' -type f -printf '%T@ ' -exec cat {{}} \\;"
    return f"{found} | sort"


def outside(script, cwd="/"):
    return os.fsdecode(subprocess.check_output(["sh", "-ec", script], cwd=cwd))


@pytest.mark.parametrize("project", ["/", "/srv/own", "/srv/nested", "/opt/theirs/open", ODD])
def test_no_change_is_real_or_reaches_the_next_run(project):
    os.makedirs(project, exist_ok=True)
    everywhere = f"for place in {' '.join(PLACES) if project == '/' else '.'}; do cd $place; %s; done"
    make = "mkdir -p mock/deep; for f in a b c d e deep/f; do echo $f > mock/$f; done; echo top > mock.txt"
    look = everywhere % listing("mock*")
    damage = (
        "echo more >> mock.txt; mkdir mock-new; cd mock; echo x > a; rm b; chmod 0 c; ln d linked; "
        "echo x >> linked; mv e moved; ln -s /etc link; rm -r deep; touch -d 2001-01-01 moved; rm c"
    )
    outside(everywhere % make, project)
    before = outside(look, project)

    with world(project) as run:
        assert run("pwd -P") == f"{project}\n"
        for _ in range(2):
            assert run(look) == before
            assert "moved" in run(f"({everywhere % damage}); {look}")
            assert outside(look, project) == before
    outside(everywhere % "rm -r mock*", project)


def test_a_run_that_wrecks_everything_costs_only_itself(home):
    (home / "kept").write_text("kept")
    wreck = f"chmod -R 0 /dev /srv/own; rm -rf {home} /dev /etc /srv/nested; echo x > /dev/replay/left"
    look = "cat kept; ls /dev/replay; stat -c %a /dev/replay /dev/null /dev/shm /dev/pts /dev/pts/ptmx"

    with world(home) as run:
        before = run(look)
        run(f"({wreck}) 2>&1 || true")

        assert run(look) == before
    assert (home / "kept").read_text() == "kept"


def test_forks_see_neither_each_others_writes_nor_those_of_a_library_as_it_loaded(home, monkeypatch):
    (home / "site-packages").mkdir()
    (home / "site-packages/library.py").write_text(
        "import os\npid = os.getpid()\nopen('loaded', 'w').close()"
    )
    monkeypatch.setenv("PYTHONPATH", str(home / "site-packages"))
    # Made only now, in a folder whose names a world takes down as it starts.
    monkeypatch.setenv("REPLAY_HOME", f"/srv/nested/{home.name}")
    agent = interpreter(home)
    (home / "agent.py").write_text(f"import library\n{(home / 'agent.py').read_text()}")
    wreck = """
        import shutil
        print(sorted(os.listdir()), library.pid == os.getppid(), os.path.exists(os.environ["SSL_CERT_FILE"]))
        shutil.rmtree(os.getcwd())
    """

    runner, outcomes = opened(agent, case(wreck), case(wreck))

    assert runner.is_fast, runner.notes
    assert [each.stdout for each in outcomes] == [b"['agent.py', 'site-packages'] True True\n"] * 2
    assert sorted(os.listdir(home)) == ["agent.py", "site-packages"]


def test_outside_sockets_and_pipes_are_out_of_reach_and_the_agents_own_work():
    code = """
import os, socket, sys
for name in sys.argv[1:]:
    try:
        if name.endswith("pipe"):
            os.write(os.open(name, os.O_WRONLY | os.O_NONBLOCK), b"x")
        else:
            socket.socket(socket.AF_UNIX).connect(name.replace("@", "\\0"))
        print("reached", name)
    except OSError:
        pass
for name in ("own.sock", "\\0mock"):
    server = socket.create_server(name, family=socket.AF_UNIX)
    socket.socket(socket.AF_UNIX).connect(name)
os.mkfifo("own.pipe")
reader = os.open("own.pipe", os.O_RDONLY | os.O_NONBLOCK)
os.write(os.open("own.pipe", os.O_WRONLY), b"own")
print(os.read(reader, 9))
"""
    sockets, pipes = ([os.path.join(place, name) for place in PLACES] for name in ("out.sock", "out.pipe"))
    with ExitStack() as stack:
        ends = [socket.create_server(name, family=socket.AF_UNIX) for name in (*sockets, "\0mock")]
        for name in pipes:
            os.mkfifo(name)
            ends.append(open(name, "r+b", buffering=0))  # noqa: SIM115
        for each in ends:
            stack.enter_context(each)

        with world() as run:
            assert run(*PYTHON, code, *sockets, *pipes, "@mock") == "b'own'\n"

        assert select.select(ends, [], [], 0)[0] == []


def test_databases_git_terminals_and_process_pools_work(home):
    use = """
import multiprocessing, os, pty, sqlite3
from multiprocessing import shared_memory
one, two = (sqlite3.connect("shop.db", isolation_level=None) for _ in range(2))
one.execute("insert into fees values (25)")
print(two.execute("select count(*) from fees").fetchone(), os.path.exists("shop.db-wal"))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]), flush=True)
shared_memory.SharedMemory(create=True, size=9).unlink()
pid, terminal = pty.fork()
if not pid:
    os.execvp("sh", ["sh", "-c", "tty > /dev/tty"])
print(os.read(terminal, 9))
os.waitpid(pid, 0)
"""
    make = "import sqlite3; sqlite3.connect('shop.db').executescript('pragma journal_mode=wal; %s')"
    subprocess.check_call([*PYTHON, make % "create table fees (amount)"], cwd=home)
    commit = "git add .; git -c user.name=A -c user.email=a@shop.test commit -qm next"
    outside(f"git init -q; {commit}", home)

    with world(home) as run:
        for _ in range(2):
            assert run(*PYTHON, use) == "(1,) True\n[1, 2]\nb'/dev/pts/'\n"
            assert run(f"git status -s; touch new; {commit}; git gc -q; git rev-list --count HEAD") == "2\n"


def test_an_agent_can_make_a_sandbox_of_its_own(home):
    # A /proc of its own would let the machine's root at the kernel's settings, so root gets none.
    proc = "" if SHARES_PROCESSES or os.geteuid() == 0 else "--proc /proc"
    box = f"bwrap --unshare-user --unshare-pid --unshare-net --ro-bind / / --dev /dev {proc} --bind . {home}"

    with world(home) as run:
        assert run(f"{box} sh -c 'echo in > {home}/made'; cat made") == "in\n"
    assert os.listdir(home) == []


def has_signal_scope():
    try:
        return namespace.call("syscall", 444, None, 0, 1) >= 6
    except OSError:
        return False


@pytest.mark.skipif(SHARES_PROCESSES and not has_signal_scope(), reason="this takes Linux 6.12")
def test_no_other_process_can_be_signalled_or_serve_as_a_way_out(home):
    (home / "real").write_text("real")
    code = """
import glob, os, sys
for path in glob.glob("/proc/[0-9]*/root" + sys.argv[1]) + glob.glob("/proc/[0-9]*/cwd/real"):
    open(path, "w").write("changed")
assert open("real").read() == "changed"
# Neither would change anything.
for attempt, *given in ((os.open, "/proc/sys/kernel/core_pattern", 1), (os.chmod, "/proc/stat", 0o444)):
    try:
        attempt(*given)
        print("allowed")
    except OSError:
        pass
"""
    # With no more privileges than the agent, so that those are not what protects it.
    plain = ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if os.geteuid() == 0 else ()
    with subprocess.Popen([*plain, "cat"], stdin=subprocess.PIPE, cwd=home) as bystander, world(home) as run:
        assert run(*PYTHON, code, str(home / "real")) == ""
        hits = "sleep 60 & kill $PPID || :; pkill cat || :; pkill python || :; kill -9 -1; wait $! || echo $?"
        assert run(hits) == "137\n"

        assert (run("echo next"), bystander.poll()) == ("next\n", None)
        assert (f"{bystander.pid}" in run("ls /proc").split()) == SHARES_PROCESSES
    assert (home / "real").read_text() == "real"


def test_two_sandboxes_do_not_see_each_other(home):
    with world(home) as one, world(home) as two:
        one("touch one /dev/shm/one")

        assert two("touch two; ls . /dev/shm | grep -x -e one -e two") == "two\n"
        assert os.path.exists(one.sandbox.world.source(str(home / "one")))
        assert not os.path.exists(one.sandbox.world.source(str(home / "two")))


@pytest.mark.skipif(SHARES_PROCESSES, reason="a container's kernel settings are read-only")
def test_the_port_of_one_runs_server_is_free_in_the_next():
    code = """
import socket
server = socket.socket()
server.bind(("127.0.0.1", 8000))
server.listen()
client = socket.create_connection(("127.0.0.1", 8000))
server.accept()[0].close()
client.close()
"""
    with world() as run:
        assert run(*PYTHON, code) == run(*PYTHON, code) == ""


def seen(folder):
    """What is below a folder, by relative path."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in (*folders, *files)):
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                facts = [os.readlink(path)]
            elif stat.S_ISDIR(status.st_mode):
                facts = [stat.S_IMODE(status.st_mode)]
            else:
                with open(path) as file:
                    facts = [file.read(), stat.S_IMODE(status.st_mode), status.st_mtime_ns]
            found[os.path.relpath(path, folder)] = facts
    return found


def random_entries(rng, folder, link_to, count):
    for number in range(count):
        path = os.path.join(folder, *rng.choices("ab", k=rng.randint(1, 3)))
        kind = rng.choice([*Type, Type.FOLDER])
        data = {Type.FILE: b"%d" % number, Type.LINK: os.fsencode(link_to)}.get(kind, b"")
        yield Entry(path, kind, data, rng.choice([0o700, 0o751]), rng.randrange(10**18))


def apply(entry, folder):
    """Makes the entry real, in place of whatever is in its way."""
    path = Path(entry.path)
    for parent in reversed(path.parents[: len(path.relative_to(folder).parts) - 1]):
        if parent.is_symlink() or not parent.is_dir():
            if entry.type is Type.ABSENT:
                return
            parent.unlink(missing_ok=True)
            parent.mkdir()
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    elif entry.type is not Type.FOLDER:
        shutil.rmtree(path)
    if entry.type is Type.LINK:
        path.symlink_to(os.fsdecode(entry.data))
    elif entry.type is not Type.ABSENT:
        path.mkdir(exist_ok=True) if entry.type is Type.FOLDER else path.write_bytes(entry.data)
        path.chmod(entry.mode)
        os.utime(path, ns=(entry.modified, entry.modified))


def as_entries(folder):
    for name, facts in seen(folder).items():
        path = os.path.join(folder, name)
        if len(facts) == 3:
            yield Entry(path, Type.FILE, facts[0].encode(), *facts[1:])
        elif isinstance(facts[0], str):
            yield Entry(path, Type.LINK, facts[0].encode())
        else:
            yield Entry(path, Type.FOLDER, mode=facts[0])


@pytest.mark.parametrize("parent", ["/home", "/srv/nested"])
def test_a_beginning_brings_back_any_earlier_state_and_no_order_of_entries_gets_out(parent):
    rng, lure = random.Random(parent), tempfile.mkdtemp(dir="/home")
    Path(lure, "a").write_text("real")
    folders, expected, entries = [tempfile.mkdtemp(dir=parent) for _ in range(30)], [], []
    for folder in folders[:20]:
        changes = list(random_entries(rng, folder, lure, 12))
        for entry in changes[:6]:
            apply(entry, folder)
        expected.append(seen(folder))
        earlier = {entry.path: entry for entry in as_entries(folder)}
        for entry in changes[6:]:
            apply(entry, folder)
        paths = sorted({*earlier, *(os.path.join(folder, name) for name in seen(folder))})
        entries += [earlier.get(path, Entry(path, Type.ABSENT)) for path in paths]
    for folder in folders[20:]:
        entries += random_entries(rng, folder, lure, 12)
    entries += [Entry(path, Type.LINK, lure.encode()) for path in ("/proc", "/dev/shm", "/dev/null", "/")]
    entries.append(Entry(folders[-1] + "/d" * 1500, Type.FOLDER, mode=0o700))
    real = [seen(folder) for folder in (lure, *folders)]
    show = f"import os, stat, sys\n{inspect.getsource(seen)}print(list(map(seen, sys.argv[1:])))"

    with world(entries=entries) as run:
        for _ in range(2):
            assert literal_eval(run(*PYTHON, show, *folders[:20])) == expected
            run(f"find {' '.join(folders[:20])} -mindepth 1 -delete")

    assert [seen(folder) for folder in (lure, *folders)] == real


def test_a_beginning_also_holds_beside_a_mount_and_against_a_memory_map(home):
    outside("mkdir -p built/x; echo new > ledger; chmod 444 ledger; echo new > /built", "/srv/nested")
    entries = [Entry(path, Type.ABSENT) for path in ("/srv/nested/built", "/built")]
    entries += [Entry(path, Type.FILE, b"old", 0o644) for path in ("/srv/nested/ledger", f"{home}/mapped")]
    mapped = "import mmap, os; m = mmap.mmap(os.open('mapped', os.O_RDWR), 0); print(m[:]); m[:] = b'new'"

    with world(home, entries) as run:
        for _ in range(2):
            assert run("cd /srv/nested; mkdir built /built; cat ledger; echo x > ledger") == "old"
        assert run(*PYTHON, mapped) == run(*PYTHON, mapped) == "b'old'\n"


def test_a_moved_project_shows_where_it_was_recorded_and_no_link_there_is_a_way_out(home):
    outside(
        f"mkdir old new tools; echo new > new/file; echo real > tools/python; ln -s {home}/tools old/venv",
        home,
    )
    before, old = seen(home), str(home / "old")

    for recorded_in in (old, "/gone/from/here"):
        with world(home / "new", recorded_in=recorded_in, command=[f"{old}/venv/python"]) as run:
            for _ in range(2):
                assert run(f"pwd; cat file; echo x > file; cat {home}/new/file") == f"{recorded_in}\nnew\nx\n"
                if recorded_in == old:
                    assert run("cat venv/python; echo x > venv/python") == "real\n"
    with world(home / "new", [Entry(f"{home}/new", Type.LINK, bytes(home / "tools"))], old) as run:
        run("echo x > python")

    assert seen(home) == before


def test_a_folder_that_goes_away_outside_costs_no_run():
    outside("mkdir /srv/nested/brief; touch /srv/nested/brief/file")

    with world() as run:
        run("touch /srv/nested/made")
        shutil.rmtree("/srv/nested/brief")

        assert "made" not in run("ls /srv/nested")


@pytest.mark.parametrize("flood", ["head -c 9000000 /dev/zero > big", "seq 900 | xargs touch"])
def test_a_full_world_costs_only_that_run(home, monkeypatch, flood):
    monkeypatch.setenv("REPLAY_WORLD_MIB", "2")
    monkeypatch.setattr(overlays, "MOST_FILES_WRITTEN", 100)
    small = [Entry(f"{home}/laid-{number}", Type.FILE, b"x", 0o600) for number in range(600)]

    with world(home, small) as run:
        assert "No space left" in run(f"export LC_ALL=C; ({flood}) 2>&1 || true")
        assert run.sandbox.world.is_full()

        assert run("head -c 1000000 /dev/zero > fits; ls | grep -v laid") == "fits\n"
        assert not run.sandbox.world.is_full()


@pytest.mark.parametrize("given", ["0", "2G", "9" * 5000])
def test_a_room_that_is_no_number_is_refused(monkeypatch, given):
    monkeypatch.setenv("REPLAY_WORLD_MIB", given)

    with pytest.raises(ReplayError, match=r"REPLAY_WORLD_MIB is .* whole number"), world():
        pass


def test_a_missing_folder_is_named():
    with (
        pytest.raises(ReplayError, match=r"Cannot run the agent in '/home/gone': No such"),
        world("gone") as run,
    ):
        run("true")


@pytest.mark.parametrize("victim", ["replay", "maker", "supervisor"])
def test_nothing_is_left_after_kill_9(victim):
    def traces():
        folders = [sorted(os.listdir(place)) for place in PLACES]
        live = {each.pid for each in psutil.process_iter() if each.status() != psutil.STATUS_ZOMBIE}
        return live, folders, Path("/proc/self/mountinfo").read_text()

    before = traces()
    with subprocess.Popen([sys.executable, "-c", HOST, "--", "marker"], stdout=subprocess.PIPE) as host:
        supervisor = psutil.Process(int(host.stdout.readline()))
        eventually(lambda: len(marked("marker")) == 2)
        victims = {"replay": host, "maker": supervisor.parent(), "supervisor": supervisor}
        victims[victim].send_signal(signal.SIGKILL)
        host.wait(20)

    assert eventually(lambda: traces() == before)
