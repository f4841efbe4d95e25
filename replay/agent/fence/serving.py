"""The process that starts a supervisor inside the fence, traces it, and gives each run a fresh world.

to it      ("plan", plan); then ("world", proxy's port) before each run, and ("blocked",) after it
from it    ("ready", supervisor, scratch folder) or ("uncontained", why); ("world",); ("blocked", addresses)

During a run it answers ("way", host, port) as `channel.send_way` does.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import threading

from .. import channel, mounts
from . import COPIES, FULL, JOURNAL, MAILBOX, neighbours, rules, scratch
from .files import Files
from .network import Network
from .paths import Paths
from .resolving import Resolver
from .tracing import Tracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOOK_INTERVAL = 0.1


class _World:
    def __init__(self, folder: str, plan: dict[str, Any], proxy_port: int) -> None:
        copies = os.path.join(folder, COPIES)
        self._full = os.path.join(folder, FULL)
        scratch.empty(copies)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._full)
        self._gauge = scratch.Gauge(copies, plan["bytes"])
        self.journal = open(os.path.join(folder, JOURNAL), "wb", buffering=0)  # noqa: SIM115
        self._files = Files(copies, self.journal, plan["files"])
        self._files.lay(plan["entries"])
        project, other = plan["project"], plan["recorded_in"]
        binds = [(mounts.MAILBOX, os.path.join(folder, MAILBOX))]
        binds += [
            (f"{at}/{name}", f"{other}/{name}") for name in plan["still_needed"] for at in (project, other)
        ]
        resolver = Resolver(self._files, binds, (other, project) if other else None)
        paths = Paths(self._files, resolver)
        self.network = Network(paths, resolver, proxy_port)
        self.handlers = {**paths.handlers(), **self.network.handlers(), **neighbours.handlers()}

    def watch_room(self, tracer: Tracer) -> None:
        """No write passes through the tracer, so a run that writes too many bytes can only be ended."""
        is_past = self._gauge.is_past(list(tracer.threads))
        if is_past or self._files.is_full:
            os.close(os.open(self._full, os.O_CREAT, 0o600))
        if is_past:
            with tracer.lock:
                tracer.kill(spared=tracer.root)


def start(line: socket.socket, control: socket.socket) -> None:
    """Serves worlds on `line` until Replay goes away. Returns only in the supervisor."""
    server, folder = os.getpid(), ""
    try:
        (_, plan), _ = channel.receive(line)
        rules.check()
        folder = scratch.make()
        world = _World(folder, plan, 0)
        ours, theirs = socket.socketpair()
        if (supervisor := os.fork()) == 0:
            line.close()
            ours.close()
            return _as_supervisor(theirs, folder, world)
        control.close()
        theirs.close()
        signal.signal(signal.SIGTERM, lambda *_: line.shutdown(socket.SHUT_RD))
        with ours:
            tracer = Tracer(supervisor)
            channel.send(ours, ("traced",))
            if refusal := ours.recv(4096).decode():
                raise OSError(0, refusal)
        channel.send(line, ("ready", supervisor, folder))
        _serve(line, tracer, folder, plan, world)
    except OSError as error:
        with contextlib.suppress(OSError):
            channel.send(line, ("uncontained", error.strerror))
    except EOFError:
        pass
    finally:
        if folder and os.getpid() == server:
            scratch.remove(folder)
    os._exit(0)


def _as_supervisor(link: socket.socket, folder: str, world: _World) -> None:
    with link:
        os.setsid()
        channel.receive(link)
        refusal = ""
        try:
            writable = [os.path.join(folder, name) for name in (COPIES, MAILBOX)]
            world.journal.close()
            rules.enter(writable, world.handlers)
        except OSError as error:
            refusal = error.strerror or "refused"
        # Not by `send`, which would wait for the tracer, as the tracer waits for this.
        os.write(link.fileno(), refusal.encode())
    if refusal:
        raise EOFError


def _serve(line: socket.socket, tracer: Tracer, folder: str, plan: dict[str, Any], world: _World) -> None:
    def answer(world: _World) -> None:
        replay = os.getppid()
        while os.getppid() == replay:
            is_asked = select.select([line], [], [], _LOOK_INTERVAL)[0]
            world.watch_room(tracer)
            if not is_asked:
                continue
            message, _ = channel.receive(line)
            if message[0] == "way":
                channel.send_way(line, world.network.server_at(message[2]))
                continue
            with tracer.lock:
                if message[0] == "world":
                    world.journal.close()
                    world = _World(folder, plan, message[1])
                    tracer.use(world.handlers)
                reply = ("world",) if message[0] == "world" else ("blocked", world.network.attempts.take())
            channel.send(line, reply)

    def answer_then_end() -> None:
        try:
            answer(world)
        except (EOFError, ConnectionError):
            pass
        except OSError as error:
            with contextlib.suppress(OSError):
                channel.send(line, ("uncontained", error.strerror))
        finally:
            with tracer.lock:
                tracer.kill()

    tracer.use(world.handlers)
    # The kernel takes orders about a traced process only from the thread that seized it, which is this one.
    answering = threading.Thread(target=answer_then_end, daemon=True)
    answering.start()
    tracer.run()
    answering.join()
