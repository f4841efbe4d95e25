"""Runs the agent under a supervisor that can contain it, and that ends its whole process tree."""

import asyncio
import errno
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from replay import agent
from replay.agent import channel
from replay.errors import ReplayError
from replay.model.cassette import Outcome, Stopped
from replay.proxy.branches import Branches
from replay.runner.streams import Input, collect, readable

_START = Path(agent.__file__).with_name("start.py")
_PATIENCE = 15.0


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

    async def run(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str | os.PathLike[str] | None = None,
        stdin: bytes | None = b"",
        echo: bool = False,
        timeout: float | None = None,
    ) -> Outcome:
        """Run the command until it and everything that it started have gone.

        `stdin=None` passes our own stdin on. `echo` shows the output as well as keeping it.
        """
        command = [os.fspath(word) for word in command]
        folder = None if cwd is None else os.fspath(cwd)
        _check(command, env, folder)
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
        began = time.monotonic()
        exit_code, duration, given = -signal.SIGKILL.value, 0.0, b""
        orphans, blocked = [], []
        try:
            try:
                await self._start(command, env, folder, [their_in, their_out, their_err])
                exit_code = await self._exit_code(timeout)
                duration = time.monotonic() - began
                await feed.close()
                (_, orphans, blocked), _ = await self._receive()
            except EOFError:
                duration = duration or time.monotonic() - began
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

    async def _start(
        self, command: list[str], env: Mapping[str, str], cwd: str | None, fds: list[int]
    ) -> None:
        self._running = True
        self._send("run", command, {str(name): str(value) for name, value in env.items()}, cwd, fds=fds)
        try:
            if self._stopped:
                self._send("stop")
            message, _ = await self._receive()
        finally:
            for fd in fds:
                os.close(fd)
        if message[0] == "failed":
            raise ReplayError(_why_not_started(command[0], cwd, message[1], message[2]))
        self._agent = message[1]

    async def _exit_code(self, timeout: float | None) -> int:
        loop = asyncio.get_running_loop()
        timer = None if timeout is None else loop.call_later(timeout, self.stop, Stopped.TIMEOUT)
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
        if self._agent:
            with suppress(OSError):
                os.killpg(self._agent, signal.SIGKILL)
        self._running, self._agent = False, 0

    def _close(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
        # Its end of the socket closes as it exits, which is quicker to see than to poll for.
        with suppress(OSError):
            while self._control.recv(4096):
                pass
        self._supervisor.kill()
        self._supervisor.wait()
        self._control.close()


def _check(command: list[str], env: Mapping[str, str], cwd: str | None) -> None:
    if not command or not command[0]:
        raise ReplayError("There is no command to run. Put it after `--`, as in `-- python agent.py`.")
    if any("\0" in text for text in (*command, *env, *env.values(), cwd or "")):
        raise ReplayError("The agent's command, folder or environment holds a NUL character. Remove it.")
    for name in env:
        if not name or "=" in name:
            raise ReplayError(
                f"{name.partition('=')[0]!r} in the agent's environment needs a name without `=`."
            )


def _why_not_started(program: str, cwd: str | None, step: str, number: int) -> str:
    cause = os.strerror(number)
    if step == "cwd":
        return f"Cannot run the agent in {cwd!r}: {cause}. Name a folder that exists and that you may enter."
    path = Path(cwd or "", program)
    interpreter = (
        "node" if path.suffix in (".js", ".mjs", ".cjs") else "sh" if path.suffix == ".sh" else "python"
    )
    by_interpreter = f"name its interpreter, as in `-- {interpreter} {program}`"
    if number == errno.ENOENT:
        if not os.path.isfile(path):
            if len(program.split()) > 1:
                word = program.split()[0]
                return f"Command not found: {word!r} and its arguments came as one word. Remove the quotes around them."
            return f"Command not found: {program!r}. Check the spelling and PATH, or give its full path."
        if os.sep not in program:
            return f"Command not found: {program!r}. To run the file of that name, {by_interpreter}."
        return (
            f"Cannot run {program!r}: the interpreter on its #! line was not found. "
            f"Correct that line (a CRLF line ending breaks it too), or {by_interpreter}."
        )
    if os.path.isdir(path):
        return f"Cannot run {program!r}: it is a folder. Name the program in it."
    if number == errno.EACCES:
        return f"Cannot run {program!r}: it is not executable. Use `chmod +x`, or {by_interpreter}."
    if number == errno.ENOEXEC:
        return f"Cannot run {program!r}: it is no program for this system. Start it with a #! line, or {by_interpreter}."
    return f"Cannot run {program!r}: {cause}. Check the command."
