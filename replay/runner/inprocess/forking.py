"""Replays a function in forks of this process, each under a supervisor like any other agent.

This process forks once, at the call. That copy lets go of all that it inherited, and forks a supervisor for
each sandbox. So every run begins with the objects that the test had at the call, on the test's own thread.
"""

import gc
import io
import json
import os
import signal
import socket
import stat
import sys
import tempfile
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NoReturn, Self

from replay.agent import channel, supervisor, worlds
from replay.agent.processes import descendants
from replay.agent.tool import Run, described_exception, rebuilt_exception
from replay.errors import ReplayError
from replay.runner.inprocess.calling import Work, as_fatal, ending_of, text_stream
from replay.runner.inprocess.connections import drop_idle_connections
from replay.runner.inprocess.descriptors import Descriptors, has_named_files, nowhere, point_at
from replay.runner.inprocess.handlers import Handlers, fork_without_handlers, run_handlers
from replay.runner.inprocess.mappings import unshare_memory
from replay.runner.inprocess.objects import instances
from replay.runner.inprocess.routing import routed
from replay.runner.inprocess.threads import Threads
from replay.traffic.text import listed

_PATIENCE = 60.0
_BUFFERED = ("io:TextIOWrapper", "io:BufferedWriter", "io:BufferedRandom")
_INSTEAD = "Run the agent as a command, with `replayer.run`."


class Forks:
    """Its `start` is a `Forker` whose agent is the function. Use `Forks.open`."""

    def __init__(self, line: socket.socket, reports: IO[bytes], threads: Sequence[str]) -> None:
        self._line, self._reports = line, reports
        self._lost_threads = threads
        self._lost_peers: Sequence[str] = self._answer()

    @classmethod
    @contextmanager
    def open(cls, work: Work, service_ports: Sequence[int]) -> Iterator[Self]:
        if not hasattr(os, "fork"):
            raise ReplayError("Replay cannot replay a function on Windows. Run the tests under WSL.")
        drop_idle_connections()
        threads = Threads()
        ours, theirs = socket.socketpair()
        ours.settimeout(_PATIENCE)
        theirs.settimeout(None)
        with ours, tempfile.TemporaryFile("a+b", buffering=0) as reports:
            with theirs:
                pid, handlers = _fork()
                if pid == 0:
                    _serve(theirs, reports, work, _Resumption(threads, handlers, service_ports))
            try:
                yield cls(ours, reports, threads.lost)
            finally:
                with suppress(ProcessLookupError, ChildProcessError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)

    @contextmanager
    def start(self, fds: Sequence[int]) -> Iterator[int]:
        pid = self._ask("start", fds=fds)
        try:
            yield pid
        finally:
            with suppress(ReplayError):
                self._ask("end", pid)

    def take_error(self) -> BaseException | None:
        """What the function last raised, in the runs since this was last asked."""
        self._reports.seek(0)
        *lines, _ = self._reports.read().split(b"\n")
        self._reports.truncate(0)
        error = None
        for line in lines:
            with suppress(ValueError):  # A run was killed as it wrote.
                report = json.loads(line)
                if report["failure"]:
                    raise _unforkable(report["failure"])
                for file, ran in report["coverage"].items():
                    arcs = (tuple(each) if isinstance(each, list) else each for each in ran)
                    _coverage().setdefault(file, set()).update(arcs)
                error = rebuilt_exception(report["error"]) if report["error"] else error
        return error

    def differences(self) -> list[str]:
        """What may have kept the function from going as it was recorded."""
        lost = [f"the connection to {peer}" for peer in self._lost_peers]
        lost += [f"the thread {name}" for name in self._lost_threads]
        return [
            "A function is replayed in a fork, which reaches no other process, and the files that its "
            "recording changed are not put back.",
            *[f"The fork went without {listed(lost)}."] * bool(lost),
            "If that is the cause, set it up inside the function, or use `replayer.run`.",
        ]

    def _ask(self, *message: object, fds: Sequence[int] = ()) -> Any:
        with suppress(ConnectionError):  # The answer reports it.
            channel.send(self._line, message, fds)
        return self._answer()

    def _answer(self) -> Any:
        try:
            (kind, value), _ = channel.receive(self._line)
        except (EOFError, TimeoutError):
            kind, value = "failed", "the fork died, or waits for a thread that it lacks"
        if kind == "failed":
            raise _unforkable(value)
        return value


def _unforkable(reason: str) -> ReplayError:
    return ReplayError(f"this process cannot be forked to replay a function ({reason}). {_INSTEAD}")


@dataclass(frozen=True)
class _Resumption:
    """What waits until a run is inside its world."""

    threads: Threads
    handlers: Handlers
    service_ports: Sequence[int]
    has_collector: bool = field(default_factory=gc.isenabled)
    socket_timeout: float | None = field(default_factory=socket.getdefaulttimeout)

    def resume(self) -> None:
        socket.setdefaulttimeout(self.socket_timeout)
        run_handlers(self.handlers)
        self.threads.resume()
        if self.has_collector:
            gc.enable()


def _fork() -> tuple[int, Handlers]:
    with warnings.catch_warnings():
        # Python warns of a fork among threads. `Threads` sees to them, and a run that hangs is killed.
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            return fork_without_handlers()
        except OSError as error:
            raise _unforkable(str(error)) from None


def _serve(line: socket.socket, reports: IO[bytes], work: Work, resumption: _Resumption) -> NoReturn:
    """Nothing below here may return or raise into the test."""
    try:
        gc.disable()  # A finalizer would act on real files.
        os.setsid()
        descriptors = Descriptors(keep=(line.fileno(), reports.fileno()))
        channel.send(line, ("ready", sorted(set(descriptors.peers))))
        socket.setdefaulttimeout(None)
        env = _serve_runs(_fork_supervisors(line))
        _run(work, env, descriptors, resumption, reports)
    except OSError as error:
        channel.send(line, ("failed", str(error)))
    finally:
        os._exit(1)


def _fork_supervisors(line: socket.socket) -> list[socket.socket]:
    """Returns only in a fork, with what `replay.agent.start` is given."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    while True:
        message, fds = channel.receive(line)
        if message[0] == "end":
            os.kill(message[1], signal.SIGKILL)
            channel.send(line, ("ended", os.waitpid(message[1], 0)[1]))
        elif pid := os.fork():
            for fd in fds:
                os.close(fd)
            channel.send(line, ("started", pid))
        else:
            line.close()
            return [socket.socket(fileno=fd) for fd in fds]


def _serve_runs(sockets: Sequence[socket.socket]) -> dict[str, str]:
    """Returns only in a run, with the environment that a command would get."""
    control, *line = sockets
    try:
        supervisor.supervise(control, worlds.start(line[0], control) if line else [])
    except supervisor.Forked as fork:
        return fork.env
    os._exit(0)


def _run(
    work: Work, env: dict[str, str], descriptors: Descriptors, resumption: _Resumption, reports: IO[bytes]
) -> NoReturn:
    report: dict[str, Any] = {"failure": "", "error": None}
    status, pid = 1, os.getpid()
    try:
        outputs = _take_output()
        descriptors.reopen()
        unshare_memory()
        run = Run(int(env["REPLAY_PROXY_PORT"]), is_recording=False)
        with routed(run, Path(env["REPLAY_CA_FILE"]), resumption.service_ports):
            resumption.resume()
            os.register_at_fork(after_in_child=lambda: _silence(*outputs))
            status, error = _ending_of(work)
            if os.getpid() != pid:  # The function's own fork has returned.
                os._exit(status)
            report["error"] = error and described_exception(error)
            _leave_tidily()
    except Exception as failure:  # noqa: BLE001 - It is ours, and must not pass for the agent's.
        report["failure"] = "".join(traceback.format_exception_only(failure)).strip()
    report["coverage"] = {file: list(lines) for file, lines in list(_coverage().items()) if lines}
    reports.write(json.dumps(report).encode() + b"\n")
    os._exit(status & 0xFF)


def _coverage() -> dict[str, set[Any]]:
    """What coverage.py has measured. A fork saves no data file, so it reports this to the real process."""
    coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
    return getattr(getattr(coverage and coverage.current(), "_collector", None), "data", {})


def _ending_of(work: Work) -> tuple[int, BaseException | None]:
    try:
        return ending_of(work)
    except KeyboardInterrupt as interrupt:
        # It came from a fault, and not from the user.
        sys.stderr.write(as_fatal(interrupt))
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
        return 1, None
    except BaseException as outcome:  # noqa: BLE001 - Such as a skip, which the test gets.
        sys.stderr.write(as_fatal(outcome))
        return 1, outcome


def _take_output() -> tuple[int, int]:
    """A recording sees only what this process writes to `sys.stdout` and `sys.stderr`, so a run does too."""
    out, err = os.dup(1), os.dup(2)
    sys.stdout, sys.stderr = (text_stream(io.FileIO(fd, "w", closefd=False)) for fd in (out, err))
    _silence(1, 2)
    return out, err


def _silence(*fds: int) -> None:
    for fd in fds:
        point_at(fd, nowhere())


def _leave_tidily() -> None:
    """The real process would live on: it would flush its files, and its children would be no orphans."""
    for file in instances(*_BUFFERED) if has_named_files() else ():
        with suppress(Exception):
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                file.flush()
    for process in descendants(os.getpid(), -1):
        with suppress(OSError):
            os.kill(process.pid, signal.SIGKILL)
