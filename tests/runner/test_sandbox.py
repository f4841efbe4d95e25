import asyncio
import os
import random
import signal
import subprocess
import sys
import tracemalloc

import psutil
import pytest

from replay.agent.processes import table_from_ps
from replay.errors import ReplayError
from replay.runner.sandbox import Sandbox
from replay.runner.streams import Output
from replay.traffic.cassette import Stopped
from replay.traffic.limits import MAX_OUTPUT_BYTES

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts escaped processes")

# Prints the pids of a child, a double-forked daemon and itself, tells the test, and waits.
FAMILY = """
import os, signal, socket, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
heard, tell = os.pipe()
child = os.fork() or time.sleep(30) or os._exit(0)
if not os.fork():
    os.setsid()
    os.write(tell, b"%d" % (os.fork() or time.sleep(30) or os._exit(0)))
    os._exit(0)
pids = b"%d %d %b %d" % (os.getppid(), child, os.read(heard, 20), os.getpid())
os.write(1, pids + b"\\n")
socket.create_connection(("127.0.0.1", int(sys.argv[1]))).sendall(pids)
time.sleep(30)
"""
HOST = """
import asyncio, os, sys
from replay.runner.sandbox import Sandbox
async def main():
    async with Sandbox.open(contain=False) as sandbox:
        command = [*sys.argv[1:], str(sandbox.listener.getsockname()[1])]
        outcome = await sandbox.run(command, env=os.environ, stdin=None, echo=True)
    print(outcome.stdin, outcome.stdout, outcome.stderr)
asyncio.run(main())
"""


def python(code):
    return [sys.executable, "-S", "-c", code]


def host(*command, **streams):
    return subprocess.Popen([sys.executable, "-c", HOST, *command], stdout=subprocess.PIPE, **streams)


def run(command, **options):
    async def main():
        async with Sandbox.open(contain=False) as sandbox:
            return await sandbox.run(command, **{"env": os.environ, **options})

    return asyncio.run(main())


async def start_family(sandbox):
    command = [*python(FAMILY), str(sandbox.listener.getsockname()[1])]
    running = asyncio.create_task(sandbox.run(command, env=os.environ))
    loop = asyncio.get_running_loop()
    sandbox.listener.setblocking(False)
    with (await loop.sock_accept(sandbox.listener))[0] as client:
        await loop.sock_recv(client, 100)
    # Seen from here, since a contained agent has process ids of its own.
    pids = [each.pid for each in psutil.Process(sandbox.pid).children(recursive=True)]
    assert len(pids) >= 3
    return running, pids


def test_streams_status_folder_and_environment_are_the_agents(tmp_path):
    command = ["/bin/sh", "-c", 'cat; echo "$WORD $(pwd -P)" >&2; exit 3']
    given = random.Random(0).randbytes(1_000_000)

    outcome = run(command, env={"WORD": "é", "PATH": os.defpath}, cwd=tmp_path, stdin=given)

    assert (outcome.exit_code, outcome.stopped, outcome.orphans) == (3, None, ())
    assert outcome.stdout == outcome.stdin == given
    assert outcome.stderr.decode() == f"é {tmp_path.resolve()}\n"


def test_input_that_is_never_read_does_not_hold_up_the_end():
    assert run(["true"], stdin=bytes(1_000_000)).exit_code == 0


def test_the_agent_has_default_signals_and_cannot_kill_the_run_through_its_group():
    outcome = run(["sh", "-c", "yes | head -1; kill 0"])

    assert (outcome.exit_code, outcome.stdout, outcome.stderr) == (-signal.SIGTERM, b"y\n", b"")


def test_a_flood_keeps_its_head_and_tail_in_bounded_memory():
    command = ["sh", "-c", "echo first; head -c 200000000 /dev/zero; echo last"]

    async def main():
        async with Sandbox.open(contain=False) as sandbox:
            # Read here, since `asyncio.run` allocates for the result that it returns.
            return await sandbox.run(command, env=os.environ), tracemalloc.get_traced_memory()[1]

    tracemalloc.start()
    try:
        outcome, peak = asyncio.run(main())
    finally:
        tracemalloc.stop()

    assert outcome.stdout.startswith(b"first\n")
    assert outcome.stdout.endswith(b"last\n")
    assert len(outcome.stdout) <= MAX_OUTPUT_BYTES
    assert peak < 4 * MAX_OUTPUT_BYTES


def test_output_is_whole_up_to_the_limit_and_counts_what_it_leaves_out():
    rng = random.Random(1)
    for size in (0, 199, 200, 201, *rng.sample(range(2000), 50)):
        data = rest = bytes(rng.choices(b"abc", k=size))
        output = Output(limit=200)
        while rest:
            cut = rng.randint(1, 300)
            output.add(rest[:cut])
            rest = rest[cut:]
        cut_short = b"%b\n[%d bytes left out]\n%b" % (data[:100], size - 136, data[-36:])
        assert bytes(output) == (data if size <= 200 else cut_short)


@linux_only
@pytest.mark.parametrize("contain", [False, True])
def test_stop_ends_the_whole_tree_and_the_sandbox_can_run_again(contain):
    async def main():
        async with Sandbox.open(contain) as sandbox:
            running, pids = await start_family(sandbox)
            sandbox.stop(Stopped.MISS)
            sandbox.stop(Stopped.FLOOD)
            outcome = await running
            assert (outcome.stopped, outcome.exit_code, outcome.orphans) == (Stopped.MISS, -9, ())
            assert not any(map(psutil.pid_exists, pids))
            again = await sandbox.run(["true"], env=os.environ)
            assert (again.stopped, again.exit_code) == (None, 0)
        assert not psutil.pid_exists(sandbox.pid)

    asyncio.run(main())


@linux_only
def test_cancellation_ends_the_whole_tree_and_leaks_no_descriptor():
    async def main():
        before = psutil.Process().num_fds()
        async with Sandbox.open(contain=False) as sandbox:
            running, pids = await start_family(sandbox)
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
            assert not any(map(psutil.pid_exists, pids))
        assert psutil.Process().num_fds() <= before

    asyncio.run(main())


def test_a_stop_before_the_run_is_not_lost():
    async def main():
        async with Sandbox.open(contain=False) as sandbox:
            sandbox.stop(Stopped.INTERRUPT)
            return await sandbox.run(["sleep", "30"], env=os.environ)

    outcome = asyncio.run(main())

    assert (outcome.stopped, outcome.exit_code) == (Stopped.INTERRUPT, -9)


@linux_only
@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_tree_ends_when_replay_is_killed(signum):
    with host(*python(FAMILY), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as replay:
        _, *pids = map(int, replay.stdout.readline().split())
        replay.send_signal(signum)
        replay.communicate(timeout=10)  # The supervisor holds stderr until it has finished.

    assert len(pids) == 3
    assert not any(map(psutil.pid_exists, pids))


@linux_only
def test_a_timeout_ends_a_tree_that_keeps_forking():
    # Four chains, in which each process starts the next in a new session and exits.
    forker = """
import os, time
until = time.time() + 5
if not os.fork():
    os.fork(), os.fork()
    for _ in range(2000):
        if time.time() > until or os.fork():
            os._exit(0)
        os.setsid()
        os.write(1, b".")
        time.sleep(0.002)
    os._exit(0)
time.sleep(30)
"""

    async def main():
        async with Sandbox.open(contain=False) as sandbox:
            outcome = await sandbox.run(python(forker), env=os.environ, timeout=0.5)
            return outcome, psutil.Process(sandbox.pid).children(recursive=True)

    outcome, left = asyncio.run(main())

    assert (outcome.stopped, left) == (Stopped.TIMEOUT, [])
    assert 8 < len(outcome.stdout) < 2000


@linux_only
def test_an_orphan_that_holds_the_pipes_is_named_and_ended_and_is_no_timeout(tmp_path):
    (tmp_path / "poller.py").write_text("import time; time.sleep(30)")
    script = f"setsid {sys.executable} -S poller.py --token secret & echo $!; sleep 30 & echo $!"

    outcome = run(["sh", "-c", script], cwd=tmp_path, timeout=0.8)

    assert (outcome.orphans, outcome.exit_code, outcome.stopped) == (("poller.py", "sleep"), 0, None)
    assert not any(psutil.pid_exists(int(pid)) for pid in outcome.stdout.split())


def test_children_that_are_ending_anyway_are_not_orphans():
    outcome = run(
        python("""
import subprocess
from multiprocessing import resource_tracker
resource_tracker.ensure_running()
server = subprocess.Popen(["sh", "-c", "cat; sleep 0.3; echo bye"], stdin=subprocess.PIPE)
""")
    )

    assert (outcome.orphans, outcome.stdout) == ((), b"bye\n")


def test_our_stdin_is_passed_on_as_it_comes_and_need_not_end():
    with host("sh", "-c", "head -1; head -1 >&2", stdin=subprocess.PIPE, stderr=subprocess.PIPE) as replay:
        os.write(replay.stdin.fileno(), b"one\n")
        assert replay.stdout.readline() == b"one\n"
        os.write(replay.stdin.fileno(), b"two\n")
        assert replay.stdout.read() == rb"b'one\ntwo\n' b'one\n' b'two\n'" + b"\n"
        assert replay.stderr.read() == b"two\n"


def test_our_stdin_may_be_a_file(tmp_path):
    (tmp_path / "input").write_bytes(b"x")
    with open(tmp_path / "input") as file, host("sh", "-c", "cat", stdin=file) as replay:
        assert replay.stdout.read() == b"xb'x' b'x' b''\n"


def test_our_stdin_may_be_a_terminal():
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"x\n\x04")
    with host("sh", "-c", "cat", stdin=terminal) as replay:
        assert replay.stdout.read() == b"x\nb'x\\n' b'x\\n' b''\n"
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    ("command", "folder", "message"),
    [
        ([], ".", "no command"),
        (["no-such-agent"], ".", "Command not found: 'no-such-agent'"),
        (["python agent.py"], ".", "Remove the quotes"),
        (["agent.py"], ".", "-- python agent.py"),
        (["./agent.py"], ".", "chmod"),
        (["./crlf"], ".", "CRLF"),
        (["./bare"], ".", "Start it with a #! line"),
        (["/"], ".", "it is a folder"),
        (["true", "\0"], ".", "NUL"),
        (["true"], "gone", "Cannot run the agent in"),
    ],
)
def test_a_command_that_cannot_start_gets_its_fix(tmp_path, command, folder, message):
    (tmp_path / "agent.py").touch()
    for name, text in (("crlf", b"#!/bin/sh\r\n"), ("bare", b"print()\n")):
        (tmp_path / name).write_bytes(text)
        (tmp_path / name).chmod(0o755)

    with pytest.raises(ReplayError, match=message):
        run(command, cwd=tmp_path / folder, env={"PATH": os.defpath})


@pytest.mark.skipif(not os.path.exists("/bin/ps"), reason="there is no ps")
def test_the_process_table_for_systems_without_proc_holds_this_process():
    rows = [(each.parent, each.group) for each in table_from_ps() if each.pid == os.getpid()]

    assert rows == [(os.getppid(), os.getpgrp())]
