import asyncio
import os
import signal
import sys
from contextlib import ExitStack

import pytest

from replay.agent.processes import short_name
from replay.runner.proxy.branches import Branches, _Psutil
from replay.runner.sandbox import Sandbox

# The second worker connects first, and the first only when the test has answered.
AGENT = """
import os, signal, socket, subprocess, sys
link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
workers = [
    subprocess.Popen([sys.executable, "-S", "worker.py", sys.argv[1], name], stdin=subprocess.PIPE)
    for name in "12"
]
parent_ended, held = os.pipe()
if not os.fork():  # This child holds its parent's connection too.
    os.close(held)
    os.read(parent_ended, 1)
    os._exit(0)
for worker in reversed(workers):
    link.recv(1)
    os.write(worker.stdin.fileno(), b".")
print("worker 2 ended with", workers[1].wait(), flush=True)
link.sendall(b".")
signal.pause()
"""
WORKER = """
import os, socket, sys
os.read(0, 1)
link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
link.recv(1)
"""


@pytest.mark.parametrize(
    ("contain", "wrapper", "with_psutil"),
    [(True, [], False), (False, ["sh", "-c", '"$@"; exit', "sh"], False), (False, [], True)],
    ids=["contained", "wrapped", "psutil"],
)
def test_connections_are_named_by_starting_order(tmp_path, contain, wrapper, with_psutil):
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "worker.py").write_text(WORKER)

    async def main(links):
        loop = asyncio.get_running_loop()
        async with Sandbox.open(contain) as sandbox:
            branches = Branches(sandbox.pid)
            if with_psutil:
                branches._system = _Psutil(sandbox.pid)
            sandbox.listener.setblocking(False)
            command = [*wrapper, sys.executable, "-S", "agent.py", str(sandbox.listener.getsockname()[1])]
            running = asyncio.create_task(sandbox.run(command, env=os.environ, cwd=tmp_path, timeout=20))
            main_link, (_, main_port) = await loop.sock_accept(sandbox.listener)
            links.enter_context(main_link)
            names = []
            for _ in range(2):
                main_link.send(b".")
                link, (_, port) = await loop.sock_accept(sandbox.listener)
                links.enter_context(link)
                names.append(branches.of(port))
            assert [*names, branches.of(main_port), branches.of(0)] == ["worker.py#2", "worker.py#1", "", ""]

            assert not sandbox.signal(signal.SIGTERM, "worker.py#3")
            assert sandbox.signal(signal.SIGTERM, "worker.py#2")
            await loop.sock_recv(main_link, 1)
            assert sandbox.signal(signal.SIGUSR1)
            return await running

    with ExitStack() as links:
        outcome = asyncio.run(main(links))

    assert outcome.stdout == b"worker 2 ended with -15\n"
    assert outcome.exit_code == (128 + signal.SIGUSR1 if wrapper else -signal.SIGUSR1)


@pytest.mark.parametrize(
    ("program", "command_line", "name"),
    [
        ("python3.12", "python -u -X dev /tmp/a1/worker.py --key secret", "worker.py"),
        ("python", "python -m shop.worker secret", "shop.worker"),
        ("python", "python -c code secret.py", "python"),
        ("python", "python -c code --multiprocessing-fork", "multiprocessing"),
        ("node", "node --require hook.js --title secret tool.mjs", "tool.mjs"),
        ("MainThread", "/usr/bin/node tool.js", "tool.js"),
        ("curl", "curl -u secret x.py", "curl"),
        ("npm exec secret", "npm exec secret", "npm"),
        ("\x1b[2J", "", "__2J"),
    ],
)
def test_a_name_is_the_script_or_program_and_never_an_argument(program, command_line, name):
    assert short_name(program, command_line.split()) == name
