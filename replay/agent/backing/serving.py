"""The process that forks a host for each recording or run. A host answers on a line of its own.

to it        ("join", supervisor's pid), once, for worlds; ("host", settings) with the line, a file for what
             the servers change, and the world's namespace if there is one
to a host    ("start", service, ways to skip, seconds), ("settle", seconds), ("state", name, seconds, bytes)
             and ("stop",). Each is answered with what the method of that name in `Servers` returns.
             After a recording, ("kept",) is answered as a supervisor answers it
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket

from .. import channel, namespace
from ..writes import Watch
from .files import Data, Touched
from .servers import Servers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def serve(control: socket.socket) -> None:
    with contextlib.suppress(EOFError):
        while True:
            message, fds = channel.receive(control)
            if message[0] == "join":
                _join(message[1])
                continue
            if (host := os.fork()) == 0:
                control.close()
                _host(socket.socket(fileno=fds[0]), message[1], *fds[1:])
                os._exit(0)
            for fd in fds:
                os.close(fd)
            os.waitpid(host, 0)


def _join(supervisor: int) -> None:
    """Its users, its network and, for our children, its processes."""
    spaces = [os.open(f"/proc/{supervisor}/ns/{name}", os.O_RDONLY) for name in ("user", "net", "pid")]
    for name, space in zip(("user", "net", "pid"), spaces):
        if not os.path.samestat(os.fstat(space), os.stat(f"/proc/self/ns/{name}")):
            namespace.call("setns", space, 0)
        os.close(space)


def _host(line: socket.socket, settings: dict[str, Any], file: int, world: int | None = None) -> None:
    namespace.adopt_orphans()
    # An agent's `pkill python` is not meant for us.
    signal.signal(signal.SIGTERM, lambda *_: None)
    watch = None
    if world is not None:
        namespace.call("setns", world, namespace.MOUNTS)
        namespace.separate_shared_memory()
        watch = Watch(Touched(file))
    elif settings["keeping"]:
        watch = Watch(Data(file, **settings["keeping"]))
    servers = Servers(line, settings["cwd"], settings["env"], is_contained=world is not None)
    try:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                (kind, *arguments), _ = channel.receive(line)
                if kind == "kept" and watch:
                    watch.report(line)
                else:
                    channel.send(line, (kind, getattr(servers, kind)(*arguments)))
    finally:
        servers.stop()
