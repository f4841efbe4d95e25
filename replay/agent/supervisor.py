"""The root of the agent's process tree. It starts the agent, and sees that nothing outlives the run."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import time

from . import channel, namespace
from .attempts import Attempts
from .processes import Process, arguments, descendants, pids_below, short_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

IDLE_GRACE = 1.0
"""Seconds for which every leftover process must sit idle before it counts as an orphan."""
BUSY_GRACE = 5.0
"""Seconds that a leftover process gets while it is still working, as on its way out."""
MAX_ORPHANS = 100
MAX_PROCESSES = 500
_CENSUS_INTERVAL = 0.25
_KILL_PATIENCE = 10.0
_POLL = 0.02


class Forked(BaseException):
    """Carries a fork out of the supervisor, with the descriptors that follow its three streams."""

    def __init__(self, fds: list[int], env: dict[str, str]) -> None:
        self.fds, self.env = fds, env


def _heeded_signals() -> tuple[int, ...]:
    return signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP


def _execute(command: list[str], env: dict[str, str]) -> None:
    for signum in (signal.SIGPIPE, signal.SIGXFSZ, *_heeded_signals()):
        signal.signal(signum, signal.SIG_DFL)
    os.execvpe(command[0], command, env)


def _names(processes: list[Process]) -> list[str]:
    return sorted(short_name(each.program, arguments(each.pid)) for each in processes[:MAX_ORPHANS])


def supervise(control: socket.socket, taps: list[socket.socket]) -> None:
    """Serve runs until Replay goes away. `taps` are for a supervisor that has a network of its own."""
    with contextlib.suppress(EOFError, ConnectionError):
        supervisor = _Supervisor(control, taps)
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            channel.send(control, ("ready",), [listener.fileno()])
            # macOS drops a socket that is closed while in flight, so hold it until Replay speaks.
            supervisor.wait_for_replay()
        supervisor.serve()


def fork_runs(control: socket.socket, taps: list[socket.socket]) -> list[int]:
    """Serve runs by forking this very process. Returns only in a fork, with the clock's descriptors."""
    try:
        _Supervisor(control, taps).serve()
    except Forked as fork:
        return fork.fds


class _Supervisor:
    def __init__(self, control: socket.socket, taps: list[socket.socket]) -> None:
        self._control = control
        self._taps, self._attempts = taps, Attempts(taps)
        self._pid = os.getpid()
        self._parent = os.getppid()
        self._adopts = namespace.adopt_orphans()
        self._agent = 0
        self._world: int | None = None
        self._exit_code: int | None = None
        self._wakeup, self._alarm = socket.socketpair()
        self._alarm.setblocking(False)
        signal.set_wakeup_fd(self._alarm.fileno(), warn_on_full_buffer=False)
        self._handlers = {signum: signal.signal(signum, lambda *_: None) for signum in _heeded_signals()}

    def wait_for_replay(self) -> None:
        while not self._wait(1):
            pass

    def serve(self) -> NoReturn:
        while True:
            self.wait_for_replay()
            message, streams = channel.receive(self._control)
            if message[0] == "run":
                self._world = streams.pop() if message[4] else None
                self._run(message[1], message[2], message[3], streams)
            elif message[0] == "watch":
                from .originals import Originals
                from .writes import Watch

                watch = Watch(Originals(streams[0], **message[1]), notes_peers=True)
            elif message[0] == "kept":
                watch.report(self._control)
            elif message[0] == "become":
                self._become(message[1], message[2], message[3])

    def _become(self, command: list[str], env: dict[str, str], cwd: str) -> None:
        """The namespace and the adoption of orphans outlast an exec."""
        kept = [self._control, *self._taps]
        for each in kept:
            each.set_inheritable(True)
        # The interpreter sets up its streams by the kind of file that it finds, and a run gets pipes.
        for stream, fd in enumerate([*os.pipe(), os.pipe()[1]]):
            os.dup2(fd, stream)
        with contextlib.suppress(OSError):
            os.chdir(cwd)
            _execute(command, {**env, "REPLAY_FORK_SERVER": " ".join(str(each.fileno()) for each in kept)})
        raise EOFError

    def _run(self, command: list[str], env: dict[str, str], cwd: str | None, streams: list[int]) -> None:
        self._runaways: list[str] = []
        orphans: list[str] = []
        try:
            failure = self._start(command, env, cwd, streams)
            if not failure:
                channel.send(self._control, ("started", self._agent))
                if self._wait_for_exit():
                    channel.send(self._control, ("exited", self._exit_code))
                    orphans = self._orphans()
            reported = self._exit_code is not None
        finally:
            if os.getpid() == self._pid:
                self._end_tree()
        if failure:
            step, number = failure.split()
            channel.send(self._control, ("failed", step, int(number)))
            return
        if not reported:
            channel.send(
                self._control, ("exited", -signal.SIGKILL if self._exit_code is None else self._exit_code)
            )
        orphans = orphans or self._runaways
        channel.send(self._control, ("ended", orphans, self._attempts.take()))

    def _start(self, command: list[str], env: dict[str, str], cwd: str | None, streams: list[int]) -> str:
        """Fork the agent. Returns the step that failed and its errno, or nothing.

        With no command, the fork is itself the agent.
        """
        report, started = os.pipe()
        self._exit_code = None
        self._agent = os.fork()
        if self._agent == 0 and not command:
            folder = cwd or os.getcwd()
            self._leave_behind(streams)
            os.chdir(folder)
            os.close(report)
            os.close(started)
            raise Forked(streams[3:], env)
        if self._agent == 0:
            step = "cwd"
            try:
                os.close(report)
                self._leave_behind(streams)
                if cwd is not None:
                    os.chdir(cwd)
                step = "command"
                _execute(command, env)  # Which closes `started`.
            except OSError as error:
                os.write(started, f"{step} {error.errno}".encode())
            finally:
                os._exit(127)
        for fd in (started, *streams, *([] if self._world is None else [self._world])):
            os.close(fd)
        with open(report, "rb") as file:
            return file.read().decode()

    def _leave_behind(self, streams: list[int]) -> None:
        # In a session of its own, the agent's `kill 0` cannot reach us, nor our killpg anyone else.
        os.setsid()
        if self._world is not None:
            namespace.enter_world(self._world)
        signal.set_wakeup_fd(-1)
        for signum, handler in self._handlers.items():
            signal.signal(signum, handler)
        for own in (self._control, self._wakeup, self._alarm, *self._taps):
            own.close()
        for target, fd in enumerate(streams[:3]):
            os.dup2(fd, target)
            os.close(fd)

    def _wait(self, seconds: float) -> bool:
        """Sleep until something happens, and say whether Replay has spoken. EOFError means: shut down."""
        ready = select.select([self._control, self._wakeup, *self._taps], [], [], seconds)[0]
        for tap in self._taps:
            if tap in ready:
                self._attempts.read(tap)
        signals = set(self._wakeup.recv(4096)) if self._wakeup in ready else set()
        if self._pid == 1:  # Then it is the agent's `pkill python`: the maker of worlds only ever kills.
            signals.clear()
        # A fork of Replay may hold the control socket open after Replay itself has died.
        if signals - {signal.SIGCHLD} or os.getppid() != self._parent:
            raise EOFError
        return self._control in ready

    def _wait_for_exit(self) -> bool:
        """False if Replay asked for a stop first, or the agent forks without end."""
        next_census = time.monotonic() + _CENSUS_INTERVAL
        while True:
            self._reap()
            if self._exit_code is not None:
                return True
            if self._wait(_CENSUS_INTERVAL):
                return False
            if time.monotonic() >= next_census:
                next_census = time.monotonic() + _CENSUS_INTERVAL
                # The whole table may hold the processes of dozens of other runs.
                is_small = self._adopts and pids_below(self._pid, MAX_PROCESSES // 10) is not None
                if not is_small and len(tree := self._tree()) > MAX_PROCESSES:
                    self._runaways = _names(tree)
                    return False

    def _reap(self) -> bool:
        """Collect the children that have ended, and say whether any is left."""
        # Bounded, since a tree that keeps forking would otherwise keep us here.
        for _ in range(4096):
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                break
            if pid == self._agent and self._exit_code is None:
                self._exit_code = os.waitstatus_to_exitcode(status)
        return True

    def _tree(self) -> list[Process]:
        return descendants(os.getpid(), -1 if self._adopts else self._agent)

    def _anything_left(self) -> bool:
        # A process that adopts orphans has no descendants once it has no children.
        return self._reap() or (not self._adopts and any(process.alive for process in self._tree()))

    def _orphans(self) -> list[str]:
        began = last_busy = time.monotonic()
        stop = False
        while self._anything_left():
            tree = self._tree()
            now = time.monotonic()
            if any(process.busy for process in tree):
                last_busy = now
            if stop:
                break  # They have not had their grace, so nothing is known about them.
            if now - last_busy > IDLE_GRACE or now - began > BUSY_GRACE:
                return _names([process for process in tree if process.alive] or tree)
            stop = self._wait(_POLL)
        return []

    def _end_tree(self) -> None:
        # The limit is for a process that cannot be killed: another user's, or one stuck in the kernel.
        deadline = time.monotonic() + _KILL_PATIENCE
        while self._anything_left() and time.monotonic() < deadline:
            tree = self._tree()
            # Killing a group also takes the children that were forked since the table was read.
            for group in {process.group for process in tree} - {os.getpgrp(), 0, -1}:
                with contextlib.suppress(OSError):
                    os.killpg(group, signal.SIGKILL)
            for process in tree:
                with contextlib.suppress(OSError):
                    os.kill(process.pid, signal.SIGKILL)
            if select.select([self._wakeup], [], [], _POLL)[0]:
                self._wakeup.recv(4096)
