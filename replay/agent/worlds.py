"""Linux: the process that makes a disposable world for each run, and that starts the supervisor.

It stays outside the worlds, where the real files can be seen. Everything that it makes lives in memory and in
its own namespaces, so nothing is left when it ends, however it ends.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import time

from . import channel, mounts, namespace, renames, seccomp
from .attempts import open_taps
from .processes import descendants

_LOOK_FOR_REPLAY = 1.0
_KILL_PATIENCE = 10.0
_POLL = 0.02


def start(line: socket.socket, control: socket.socket) -> list[socket.socket]:
    """Serves worlds on `line` until Replay goes away. Returns only in the supervisor, with its taps."""
    maker = os.getpid()
    try:
        return _start(line, control)
    except OSError as error:
        with contextlib.suppress(OSError):
            channel.send(line, ("uncontained", error.strerror))
    except EOFError:
        pass
    os._exit(os.getpid() != maker)


def _start(line: socket.socket, control: socket.socket) -> list[socket.socket]:
    replay = os.getppid()
    (_, plan), _ = channel.receive(line)
    namespace.enter()
    namespace.adopt_orphans()
    with contextlib.suppress(OSError):
        namespace.route_everything_to_loopback()
    types = mounts.mounted_types()
    mounts.open_stage()
    has_own_processes = True
    supervisor, link = _fork_into_own_processes()
    if supervisor < 0:
        # A container may hide parts of /proc, and then the kernel allows no other.
        has_own_processes = False
        mounts.mount_processes(are_own=False)
        ends = socket.socketpair()
        supervisor = os.fork()
        link = ends[bool(supervisor)]
        ends[not supervisor].close()
    if supervisor == 0:
        line.close()
        return _as_supervisor(link)
    control.close()
    try:
        tree = mounts.Tree(types, plan)
        with link:
            channel.send(link, ("world",), [tree.separate_world()])
            listeners = [seccomp.Listener(fd) for fd in channel.receive(link)[1]]
        helpers = [renames.Renames(each, types, plan["project"], plan["recorded_in"]) for each in listeners]
        stage = os.open(mounts.STAGE, os.O_PATH)
        channel.send(line, ("ready", supervisor, has_own_processes, tree.attributes, tree.overlays), [stage])
        waiting = select.poll()
        for each in (line.fileno(), *(listener.fileno() for listener in listeners)):
            waiting.register(each, select.POLLIN)
        while os.getppid() == replay:
            for fd, events in waiting.poll(1000 * _LOOK_FOR_REPLAY):
                if fd == line.fileno():
                    asked, _ = channel.receive(line)
                    if asked[0] == "way":
                        channel.send_way(line, asked[1:])
                    else:
                        channel.send(line, ("world",), [tree.fresh_world()])
                elif events & select.POLLIN:
                    helpers[0].serve_one()
                else:  # The supervisor has ended.
                    waiting.unregister(fd)
        raise EOFError
    finally:
        # The first process of a namespace takes all the others with it.
        os.kill(supervisor, signal.SIGKILL)
        os.waitpid(supervisor, 0)
        _end_orphans()


def _end_orphans() -> None:
    deadline = time.monotonic() + _KILL_PATIENCE
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for process in descendants(os.getpid(), -1):
                with contextlib.suppress(OSError):
                    # Killing its group also takes the children that were forked since the table was read.
                    os.kill(process.pid if process.group == os.getpgrp() else -process.group, signal.SIGKILL)
            time.sleep(_POLL)


def _fork_into_own_processes() -> tuple[int, socket.socket]:
    """Like `os.fork`, with -1 if there can be no process namespace. Both sides also get a socket."""
    ours, theirs = socket.socketpair()
    # By way of a child, since a process whose new namespace has failed can never fork again.
    if between := os.fork():
        theirs.close()
        os.waitpid(between, 0)
        try:
            return channel.receive(ours)[0][1], ours
        except EOFError:
            ours.close()
            return -1, ours
    try:
        ours.close()
        namespace.call("unshare", namespace.PROCESSES)
        if os.fork() == 0:
            outer_pid = int(os.readlink("/proc/self"))
            mounts.mount_processes(are_own=True)
            # Or every run would have the same process ids, which would then pass for constants.
            mounts.set_kernel_value("kernel/ns_last_pid", outer_pid)
            channel.send(theirs, ("forked", outer_pid))
            return 0, theirs
    except OSError:
        pass
    os._exit(0)


def _as_supervisor(link: socket.socket) -> list[socket.socket]:
    with link, contextlib.ExitStack() as stack:
        listeners = []
        # Where no listener can be had, those renames fail as they do in any overlay.
        with contextlib.suppress(OSError):
            listeners.append(
                stack.enter_context(contextlib.closing(seccomp.hold(renames.CALLS, {}))).fileno()
            )
        channel.send(link, ("renames",), listeners)
        _, (world,) = channel.receive(link)
    taps = open_taps()
    namespace.call("setns", world, namespace.MOUNTS)
    os.close(world)
    namespace.limit_privileges()
    if os.getpid() == 1:  # Which cannot see its parent.
        namespace.die_with_parent()
    return taps
