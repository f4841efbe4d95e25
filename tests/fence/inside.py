"""What the tests do inside a box."""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import pickle
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import psutil

from replay.runner.sandbox import Sandbox, Surroundings
from replay.traffic.state import Beginning, Type


def lay_project():
    for each in Path().iterdir():
        shutil.rmtree(each) if each.is_dir() and not each.is_symlink() else each.unlink()
    for name in ("a", "d/a", "d/e/b", "e/b", "x:[1] (deleted)"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"real {name}\n")
    os.symlink("a", "to-a")
    os.symlink("d", "to-d")


def _describe(location):
    mode = os.lstat(location).st_mode
    if stat.S_ISLNK(mode):
        return "link", os.readlink(location)
    return stat.S_IMODE(mode), stat.S_ISREG(mode) and hashlib.sha256(Path(location).read_bytes()).hexdigest()


def _files():
    return {str(path): _describe(path) for path in Path.cwd().rglob("*")}


def _every_detail():
    found = {}
    for path in (Path.cwd(), Path.home(), *Path.cwd().rglob("*"), *Path.home().rglob("*")):
        status = path.lstat()
        found[path] = _describe(path), status.st_mtime_ns, status.st_ctime_ns
    return found


def _files_in(world):
    found = _files()
    for path, mark in world.marks(lambda _: False):
        if path.startswith(f"{os.getcwd()}/"):
            if mark.type is not Type.FOLDER or mark.hides:
                found = {each: it for each, it in found.items() if not f"{each}/".startswith(f"{path}/")}
            if mark.type is not Type.ABSENT:
                found[path] = _describe(world.source(path))
    return found


def _run(sandbox, script):
    return sandbox.run(["bash", "-c", script], env={**os.environ, "PY": sys.executable}, timeout=120)


async def both_ways(scripts):
    """For each: what it printed and left on the real disk, the same in the fence, and whether that leaked."""
    results = []
    async with Sandbox.open(False) as free, Sandbox.open(True) as fenced:
        for script in scripts:
            lay_project()
            before = _every_detail()
            inside = await _run(fenced, script)
            left, leaked = _files_in(fenced.world), _every_detail() != before
            real = await _run(free, script)
            printed = [
                (each.exit_code, each.stdout.decode(), each.stderr.decode()) for each in (real, inside)
            ]
            results.append(((printed[0], _files()), (printed[1], left), leaked))
    return results


async def in_turn(scripts, beginning=None, room="64"):
    """For each run of one sandbox, its outcome and whether it used up its room. Then whether any leaked."""
    os.environ["REPLAY_WORLD_MIB"] = room
    lay_project()
    before = _every_detail()
    async with Sandbox.open(True, Surroundings(beginning or Beginning())) as sandbox:
        results = [(await _run(sandbox, script), sandbox.world.is_full()) for script in scripts]
    return results, _every_detail() != before


async def side_by_side(scripts):
    """Beside a real server on the same port."""
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(socket.create_server(("", 8000)))
        sandboxes = [await stack.enter_async_context(Sandbox.open(True)) for _ in scripts]
        return await asyncio.gather(*map(_run, sandboxes, scripts))


async def among_neighbours(script):
    """Its outcome, and which of the servers and the process outside it noticed anything."""
    servers = {
        "tcp": socket.create_server(("", 8000)),
        "udp": socket.socket(type=socket.SOCK_DGRAM),
        "unix": socket.create_server("real.sock", family=socket.AF_UNIX),
        "abstract": socket.create_server("\0real", family=socket.AF_UNIX),
    }
    servers["udp"].bind(("", 8000))
    os.mkfifo("real.fifo")
    servers["fifo"] = os.open("real.fifo", os.O_RDWR)
    fcntl.flock(os.open(".", os.O_RDONLY), fcntl.LOCK_EX)
    with subprocess.Popen(["sleep", "120"], start_new_session=True) as neighbour:
        async with Sandbox.open(True) as sandbox:
            port = sandbox.listener.getsockname()[1]
            outcome = await _run(sandbox, f"export NEIGHBOUR={neighbour.pid} PROXY={port}; {script}")
        noticed = [name for name, server in servers.items() if select.select([server], [], [], 0)[0]]
        if neighbour.poll() is not None or os.getpriority(os.PRIO_PROCESS, neighbour.pid) != os.nice(0):
            noticed.append("process")
        neighbour.kill()
    return outcome, noticed


def _until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def _sleepers():
    return [each for each in psutil.process_iter(["name", "status"]) if each.info == _SLEEPER]


_SLEEPER = {"name": "sleep", "status": "sleeping"}


async def after_kill(kills_fence):
    """Whether the agent was under way, its processes then went, and its scratch folder went."""
    script = "mkdir -p x/y; chmod 0 x/y x; setsid sleep 120 & sleep 120"
    code = f"from tests.fence.inside import *; asyncio.run(in_turn([{script!r}]))"
    with subprocess.Popen([sys.executable, "-c", code]) as replay:
        started = _until(lambda: len(_sleepers()) == 2)
        fence = psutil.Process(replay.pid).children()[0]
        replay.send_signal(signal.SIGSTOP)
        if kills_fence:
            fence.kill()
        replay.kill()
    ended = _until(lambda: not _sleepers())
    if kills_fence:
        for folder in Path("/tmp").glob("replay-fence-*"):
            os.utime(folder, (0, 0))
        await in_turn([])
    return started, ended, _until(lambda: not list(Path("/tmp").glob("replay-fence-*")))


if __name__ == "__main__":
    name, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(asyncio.run(globals()[name](*arguments)), sys.stdout.buffer)
