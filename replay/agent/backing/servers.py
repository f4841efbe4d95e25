"""The servers of one recording or run: starting them, asking for their state, and ending them."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import threading
import time

from .. import namespace
from ..processes import Process, descendants, read_proc, thread_is_at_work
from .users import User, users_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PIECE = 64 * 1024
_LAST_BYTES = 4096
_POLL = 0.001
_SLOWEST_POLL = 0.05
# After SIGTERM PostgreSQL waits for its clients, and after SIGINT it does not.
_POLITE_ENDINGS = ((signal.SIGTERM, 3.0), (signal.SIGINT, 60.0))
_KILL_PATIENCE = 10.0


class _Tail:
    """The end of what is written to a pipe."""

    def __init__(self, fd: int) -> None:
        self._last = b""
        self._reader = threading.Thread(target=self._read, args=(fd,), daemon=True)
        self._reader.start()

    def _read(self, fd: int) -> None:
        while piece := os.read(fd, _PIECE):
            self._last = (self._last + piece)[-_LAST_BYTES:]
        os.close(fd)

    def take(self) -> bytes:
        self._reader.join(0.2)
        return self._last


class Servers:
    """Whatever waits raises EOFError once Replay has closed `line`."""

    def __init__(self, line: socket.socket, cwd: str, env: dict[str, str], is_contained: bool) -> None:
        self._line, self._cwd, self._env, self._is_contained = line, cwd, env, is_contained
        self._started: dict[str, tuple[str, User]] = {}
        self._statuses: dict[int, int] = {}
        self._marked: dict[tuple[int, str], bytes] | None = None
        self._rested: dict[tuple[int, str], bytes] | None = None

    def start(
        self, service: dict[str, Any], skipped: int, seconds: float
    ) -> tuple[bool, list[tuple[str, int | None, bytes]]]:
        """Whether it listens, and each try that failed: as whom, its status if it ended, and its output."""
        failures: list[tuple[str, int | None, bytes]] = []
        users = users_for(service["start"], service["user"], self._cwd, self._env, self._is_contained)
        for user in users[skipped:]:
            others = {process.pid for process in self._living()}
            ours, theirs = os.pipe()
            pid = self._spawn(service["start"], user, theirs, theirs)
            output, began = _Tail(ours), time.monotonic()
            while not _accepts(service["port"]):
                self._reap()
                status = self._statuses.get(pid)
                # With status 0, it may have left a daemon.
                if status or (status == 0 and all(each.pid in others for each in self._living())):
                    failures.append((user.name, status, output.take()))
                    break
                if time.monotonic() - began > seconds:
                    return False, [*failures, (user.name, None, output.take())]
                self._pause(began)
            else:
                self._started[service["name"]] = service["state"], user
                return True, failures
        return False, failures

    def settle(self, seconds: float) -> bool:
        """Whether every server came to rest in that time. One that is still starting, or at work, has not."""
        began = time.monotonic()
        while True:
            if _have_slept_since(self._rested):
                return True
            self._rested = self._rest()
            if self._rested == {} or _have_slept_since(self._rested):
                return True
            if time.monotonic() - began >= seconds:
                return False
            self._pause(began)

    def mark(self, seconds: float) -> None:
        """Once they have come to rest, if they do in that time."""
        self._marked = self._rested if self.settle(seconds) else None

    def have_run(self) -> bool:
        """Since the mark. If they have not, their rows are as they were."""
        return not _have_slept_since(self._marked)

    def state(self, name: str, seconds: float, most: int) -> tuple[int | None, bytes, bytes]:
        """The status, output and errors of its `state` command. One that passes a limit has no status."""
        (output, their_output), (errors, their_errors) = os.pipe(), os.pipe()
        pid = self._spawn(*self._started[name], their_output, their_errors)
        tail, began, text = _Tail(errors), time.monotonic(), bytearray()
        watched: list[Any] = [output]
        try:
            while len(text) <= most and (left := began + seconds - time.monotonic()) > 0:
                ready = select.select([self._line, *watched], [], [], left if watched else _POLL / 4)[0]
                if self._line in ready:
                    raise EOFError
                if ready and (piece := os.read(output, _PIECE)):
                    text += piece
                elif ready or not watched:
                    watched = []
                    self._reap()
                    if pid in self._statuses:
                        return self._statuses.pop(pid), bytes(text), tail.take()
        finally:
            os.close(output)
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        return None, bytes(text), tail.take()

    def stop(self) -> bool:
        """False if one had to be killed. In a world they always are, since their data is dropped."""
        for signum, seconds in () if self._is_contained else _POLITE_ENDINGS:
            living = self._living()
            programs = {process.pid: process.program for process in living}
            # A server ends its own workers, in the right order.
            _signal([each for each in living if programs.get(each.parent) != each.program], signum)
            deadline = time.monotonic() + seconds
            while self._living() and time.monotonic() < deadline:
                time.sleep(10 * _POLL)
        had_ended, deadline = not self._living(), time.monotonic() + _KILL_PATIENCE
        while self._reap() and time.monotonic() < deadline:
            _signal(self._living(), signal.SIGKILL)
            time.sleep(_POLL)
        return had_ended

    def _spawn(self, command: str, user: User, output: int, errors: int) -> int:
        self._rested = None
        if pid := os.fork():
            for fd in {output, errors}:
                os.close(fd)
            return pid
        try:
            os.setsid()
            os.dup2(output, 1)
            os.dup2(errors, 2)
            for signum in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
                signal.signal(signum, signal.SIG_DFL)
            os.chdir(self._cwd)
            if self._is_contained:
                namespace.limit_privileges()
                namespace.keep_an_agents_capabilities()
            os.execve("/bin/sh", ["sh", "-c", command], {**self._env, **user.become()})
        except OSError as error:
            os.write(2, f"{error}\n".encode())
        finally:
            os._exit(127)

    def _pause(self, began: float) -> None:
        """Longer as the wait goes on."""
        seconds = min(_POLL + (time.monotonic() - began) / 20, _SLOWEST_POLL)
        if select.select([self._line], [], [], seconds)[0]:
            raise EOFError

    def _reap(self) -> bool:
        """Whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self._statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _living(self) -> list[Process]:
        return [process for process in descendants(os.getpid(), -1) if process.alive]

    def _rest(self) -> dict[tuple[int, str], bytes] | None:
        """How long each thread has run so far, or None if one is at work. A server may wait for ours."""
        living, times = self._living(), {}
        if any(process.busy for process in living):
            return None
        for pid in (os.getpid(), *(process.pid for process in living)):
            with contextlib.suppress(OSError):
                for thread in sorted({*os.listdir(f"/proc/{pid}/task")} - {str(os.getpid())}):
                    if (ran := _time_run(pid, thread)) is None:
                        return None
                    times[pid, thread] = ran
        return times


def _have_slept_since(times: dict[tuple[int, str], bytes] | None) -> bool:
    """Threads that have not run have started no others, so this needs no search for processes."""
    with contextlib.suppress(OSError):
        if times:
            return all(_time_run(*thread) == ran for thread, ran in times.items())
    return False


def _time_run(pid: int, thread: str) -> bytes | None:
    """None while it is at work."""
    return None if thread_is_at_work(pid, thread) else read_proc(f"/proc/{pid}/task/{thread}/schedstat")


def _signal(processes: list[Process], signum: int) -> None:
    for process in processes:
        with contextlib.suppress(OSError):
            os.kill(process.pid, signum)


def _accepts(port: int) -> bool:
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        with contextlib.suppress(OSError), socket.socket(family) as probe:
            probe.settimeout(1)
            probe.connect((host, port))
            # A socket that happens to be given this very port connects to itself.
            return bool(probe.getsockname() != probe.getpeername())
    return False
