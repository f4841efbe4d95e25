"""Runs the agent under a supervisor that can contain it, and that ends its whole process tree."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from replay import agent
from replay.agent import channel
from replay.errors import ReplayError
from replay.model.cassette import Outcome, Stopped
from replay.proxy.branches import Branches
from replay.runner.clock import Clock
from replay.runner.launching import check_command, why_not_started
from replay.runner.streams import Input, collect, readable

_START = Path(agent.__file__).with_name("start.py")
_PATIENCE = 15.0


@dataclass(frozen=True)
class _Launch:
    command: list[str]
    """Empty for a fork of the supervisor itself."""
    env: dict[str, str]
    cwd: str | None
    clock_fds: Sequence[int] = ()


class Sandbox:
    """A place to run an agent, one run at a time. Use `Sandbox.open`."""

    listener: socket.socket
    """Listens on the agent's 127.0.0.1. The caller serves on it."""

    def __init__(self, contained: bool, why_not: str) -> None:
        self.contained = contained
        self.why_not = why_not
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_PATIENCE)
        with theirs:
            mode = "contain" if contained else "open"
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", _START, str(theirs.fileno()), mode],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.pid = self._supervisor.pid
        self.branches = Branches(self.pid)
        """Name connections with this, so that `signal` knows sub-processes by the same names."""
        self.is_broken = False
        """Whether the supervisor has died."""
        self._agent = 0
        self._running = False
        self._stopped: Stopped | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls, contain: bool) -> AsyncIterator["Sandbox"]:
        if os.name != "posix":
            raise ReplayError(
                "Replay cannot start an agent on Windows. Run it under WSL, "
                "or start `replay serve` and point the agent at that."
            )
        why_not = "containment was not asked for"
        if contain:
            why_not = "" if sys.platform == "linux" else "only Linux has network namespaces"
        with ExitStack() as stack:
            while True:
                sandbox = cls(not why_not, why_not)
                stack.callback(sandbox._close)
                try:
                    message, fds = await sandbox._receive()
                except EOFError:
                    raise ReplayError(
                        f"Could not run {_START} with {sys.executable}. Reinstall Replay."
                    ) from None
                if message[0] == "ready":
                    break
                stack.close()
                why_not = f"this system does not allow a network namespace ({message[1]})"
            sandbox.listener = stack.enter_context(socket.socket(fileno=fds[0]))
            yield sandbox

    async def become_fork_server(
        self, command: Sequence[str], env: Mapping[str, str], cwd: str, lessons: Mapping[str, Any]
    ) -> tuple[str, str] | None:
        """Turn the supervisor into this Python command, held at its start. From then on, use `fork`.

        If a package cannot be loaded ahead, returns it and what it did. EOFError if the server died.
        """
        self.is_broken = True
        self._send("become", list(command), dict(env), cwd)
        # In a thread, since the server reads this only once it has started.
        await asyncio.to_thread(self._send, "warm", dict(lessons), self.contained)
        message, _ = await self._receive()
        self.is_broken = message[0] != "ready"
        return (message[1], message[2]) if self.is_broken else None

    async def run(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str | os.PathLike[str] | None = None,
        stdin: bytes | None = b"",
        echo: bool = False,
        timeout: float | None = None,
        clock: Clock | None = None,
    ) -> Outcome:
        """Run the command until it and everything that it started have gone.

        `stdin=None` passes our own stdin on. `echo` shows the output as well as keeping it.
        """
        command = [os.fspath(word) for word in command]
        folder = None if cwd is None else os.fspath(cwd)
        check_command(command, env, folder)
        launch = _Launch(command, {str(name): str(value) for name, value in env.items()}, folder)
        return await self._run(launch, stdin, echo, timeout, clock or Clock())

    async def fork(self, *, stdin: bytes, timeout: float, clock: Clock, clock_fds: Sequence[int]) -> Outcome:
        """Like `run`, for a fork server."""
        return await self._run(_Launch([], {}, None, clock_fds), stdin, False, timeout, clock)

    def is_undisturbed(self) -> bool:
        """Whether the agent is under way, is not about to be ended, and has no sub-process."""
        return bool(self._agent) and not self._stopped and self.branches.is_alone()

    def discard_connections(self) -> None:
        """Those that a killed agent left waiting, which would otherwise be served to the next run."""
        self.listener.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                with suppress(ConnectionError):
                    self.listener.accept()[0].close()

    async def _run(
        self, launch: _Launch, stdin: bytes | None, echo: bool, timeout: float | None, clock: Clock
    ) -> Outcome:
        if self._running:
            raise RuntimeError("A sandbox runs one command at a time.")
        ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
        feed = Input(our_in, stdin)
        readers = [
            asyncio.create_task(collect(our_out, ended, sys.stdout if echo else None)),
            asyncio.create_task(collect(our_err, ended, sys.stderr if echo else None)),
        ]
        readers[0].add_done_callback(lambda _: os.close(our_out))
        readers[1].add_done_callback(lambda _: os.close(our_err))
        self.branches.forget()
        began = clock.now()
        exit_code, duration, given = -signal.SIGKILL.value, 0.0, b""
        orphans: list[str] = []
        blocked: list[str] = []
        try:
            try:
                await self._start(launch, [their_in, their_out, their_err])
                exit_code = await self._exit_code(timeout, clock)
                duration = clock.now() - began
                await feed.close()
                (_, orphans, blocked), _ = await self._receive()
            except EOFError:
                duration = duration or clock.now() - began
                self._end_without_supervisor()
            finally:
                self._finish()
                ended.set_result(None)
                given = await feed.close()
            stdout, stderr = await asyncio.gather(*readers)
        finally:
            stopped, self._stopped = self._stopped, None
            for reader in readers:
                reader.cancel()
            await asyncio.wait(readers)
        return Outcome(exit_code, stdout, stderr, given, duration, stopped, tuple(orphans), tuple(blocked))

    def stop(self, reason: Stopped) -> None:
        """End the whole tree now or, before a run, as soon as it starts. The first reason stands."""
        self._stopped = self._stopped or reason
        if self._running:
            self._send("stop")

    def signal(self, signum: int, branch: str = "") -> bool:
        """Signal the agent's main process or a named sub-process. False if there is no such process."""
        pids = self.branches.pids(branch) if self._running else []
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signum)
        return bool(pids)

    async def _start(self, launch: _Launch, fds: list[int]) -> None:
        self._running = True
        self._send("run", launch.command, launch.env, launch.cwd, fds=[*fds, *launch.clock_fds])
        try:
            if self._stopped:
                self._send("stop")
            message, _ = await self._receive()
        finally:
            for fd in fds:
                os.close(fd)
        if message[0] == "failed":
            raise ReplayError(why_not_started(launch.command[0], launch.cwd, message[1], message[2]))
        self._agent = message[1]

    async def _exit_code(self, timeout: float | None, clock: Clock) -> int:
        timer = None if timeout is None else clock.call_later(timeout, lambda: self.stop(Stopped.TIMEOUT))
        try:
            message, _ = await self._receive()
        finally:
            if timer:
                timer.cancel()
        # If our loop was held up, the timer may have fired after the agent had ended by itself.
        if self._stopped is Stopped.TIMEOUT and message[1] != -signal.SIGKILL:
            self._stopped = None
        return int(message[1])

    def _send(self, *message: object, fds: Sequence[int] = ()) -> None:
        with suppress(ConnectionError):  # The next receive reports it.
            channel.send(self._control, message, fds)

    async def _receive(self) -> tuple[tuple[Any, ...], list[int]]:
        await readable(self._control.fileno())
        return self._receive_now()

    def _receive_now(self) -> tuple[tuple[Any, ...], list[int]]:
        message, fds = channel.receive(self._control)
        if message[0] in ("ended", "failed"):
            self._running, self._agent = False, 0
        return message, fds

    def _finish(self) -> None:
        """End a run that was cancelled. This blocks, so that a second cancellation cannot skip it."""
        if self._running:
            self._send("stop")
        try:
            while self._running:
                self._receive_now()
        except (EOFError, TimeoutError):
            self._end_without_supervisor()

    def _end_without_supervisor(self) -> None:
        self.is_broken = True
        if self._agent:
            with suppress(OSError):
                os.killpg(self._agent, signal.SIGKILL)
        self._running, self._agent = False, 0

    def _close(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
        # Its end of the socket closes as it exits, which is quicker to see than to poll for.
        with suppress(OSError):
            while not self.is_broken and self._control.recv(4096):
                pass
        self._supervisor.kill()
        self._supervisor.wait()
        self._control.close()
