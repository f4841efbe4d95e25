"""Runs the agent under a supervisor that can contain it, and that ends its whole process tree."""

import asyncio
import math
import os
import platform
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from replay import agent
from replay.agent import channel
from replay.agent.mounts import MAILBOX
from replay.agent.runs import announced
from replay.agent.tool import Run
from replay.errors import ReplayError
from replay.runner.backing import in_worlds
from replay.runner.clock import Clock, Wait
from replay.runner.fence import Fence
from replay.runner.launching import check_command, why_not_started
from replay.runner.overlays import Overlays, plan_for
from replay.runner.proxy.branches import Branches
from replay.runner.streams import Input, Typist, collect, readable
from replay.runner.world import World, resolved
from replay.settings.services import Service
from replay.store.files import AnyPath
from replay.traffic.cassette import Outcome, Stopped
from replay.traffic.state import Beginning

_START = Path(agent.__file__).with_name("start.py")
_PATIENCE = 15.0
# Not TMPDIR, which may be too long for a socket's address.
_SHORT_FOLDER = "/tmp" if os.access("/tmp", os.W_OK) else None

type _Launch = tuple[list[str], dict[str, str], str | None]
"""A command, its environment and its folder. The command is empty for a fork of the supervisor itself."""
type Forker = Callable[[Sequence[int]], AbstractContextManager[int]]
"""For a function: a process that does what `replay.agent.start` does, and whose runs are its forks.

The block is given its id, and it is killed at the block's end.
"""


@dataclass(frozen=True)
class Surroundings:
    """What the worlds of a contained sandbox are made for."""

    beginning: Beginning = field(default_factory=Beginning)
    cwd: str | None = None
    command: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)
    forker: Forker | None = None
    services: Mapping[str, Service] = field(default_factory=dict)


class CannotContain(ReplayError):
    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.why = why

    def __str__(self) -> str:
        return (
            f"the agent cannot be contained, since {self.why}. A replay would change real files and could "
            "reach real servers, so it was not started. Run Replay on Linux, with user namespaces switched "
            "on. Or, on a copy that you can lose and with dummy keys, pass --no-contain (in Python and in a "
            "pin, set contain to false)."
        )


def without_namespaces(why: str) -> ReplayError:
    return ReplayError(
        f"only Linux's namespaces can contain a function, and there are none here ({why}). A replay could "
        "change real files and reach real servers, so it was not started. Run the agent as a command, with "
        "`replayer.run`. Or, on a copy that you can lose and with dummy keys, give the marker contain=False."
    )


def _ways_to_contain() -> list[type[World]]:
    if platform.system() != "Linux":
        raise CannotContain("that takes Linux")
    return [Overlays, Fence]


@contextmanager
def _started(way: str, fds: Sequence[int]) -> Iterator[int]:
    """Like a `Forker`, for a command."""
    command = [sys.executable, "-I", "-S", str(_START), way, *map(str, fds)]
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, pass_fds=fds, start_new_session=True
    )
    try:
        yield process.pid
    finally:
        process.kill()
        process.wait()


class Sandbox:
    """A place to run an agent, one run at a time. Use `Sandbox.open`."""

    listener: socket.socket
    """Listens on the agent's 127.0.0.1. The caller serves on it."""
    branches: Branches
    """Name connections with this, so that `signal` knows sub-processes by the same names."""

    def __init__(self, surroundings: Surroundings, world: World | None, stack: ExitStack) -> None:
        self.contained = world is not None
        self.project = os.path.realpath(surroundings.cwd or ".")
        self.beginning = resolved(surroundings.beginning) if self.contained else Beginning()
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_PATIENCE)
        self.world = world
        """That of the run which is under way, or has just ended."""
        start = surroundings.forker or partial(_started, world.way if world else "open")
        stack.enter_context(self._control)
        with theirs:
            self.pid = stack.enter_context(start([theirs.fileno(), *([world.their_end] if world else [])]))
            """The supervisor's."""
        stack.callback(self._close)
        self.is_broken = False
        """Whether the supervisor has died."""
        self.is_fork_server = self.takes_clock = False
        self.services: in_worlds.WorldServices | None = None
        self._agent = 0
        self._timing: tuple[Clock, float | None] | None = None
        """The run's clock, and the time on it at which the run is ended."""
        self._skipped = 0.0
        self._running = self._is_killed = False
        self._world_fds: list[int] = []
        self._stopped: Stopped | None = None
        self._forks = bool(surroundings.forker)

    @classmethod
    @asynccontextmanager
    async def open(cls, contain: bool, surroundings: Surroundings | None = None) -> AsyncIterator["Sandbox"]:
        """If it is contained, each run gets a disposable world. CannotContain if the system has none."""
        if os.name != "posix":
            raise ReplayError(
                "Replay cannot start an agent on Windows. Run it under WSL, "
                "or start `replay serve` and point the agent at that."
            )
        surroundings = surroundings or Surroundings()
        if surroundings.services and not contain:
            raise in_worlds.without_a_world()
        refusals = []
        for kind in _ways_to_contain() if contain else [None]:
            with ExitStack() as stack:
                sandbox = cls(surroundings, kind() if kind else None, stack)
                try:
                    if refusal := await sandbox._contain(surroundings):
                        refusals.append(refusal)
                        continue
                    _, fds = await sandbox._receive()
                except EOFError:
                    raise ReplayError(
                        f"Could not run {_START} with {sys.executable}. Reinstall Replay."
                    ) from None
                sandbox.branches = Branches(sandbox.pid)
                sandbox.listener = stack.enter_context(socket.socket(fileno=fds[0]))
                if services := surroundings.services:
                    folder = sandbox.beginning.recorded_in or sandbox.project
                    opening = in_worlds.WorldServices.open(services, sandbox.pid, folder, surroundings.env)
                    sandbox.services = stack.enter_context(opening)
                yield sandbox
                return
        raise CannotContain("this system refuses namespaces ({}) and the fence ({})".format(*refusals))

    async def _contain(self, surroundings: Surroundings) -> str:
        """Why that failed, or nothing."""
        if self.world is None:
            return ""
        self.is_broken = True  # Until there is a supervisor to wait for.
        plan = plan_for(self.beginning, self.project, surroundings.command, surroundings.env)
        if refusal := await self.world.start(plan):
            if surroundings.forker:
                raise without_namespaces(refusal)
            if surroundings.services:
                raise in_worlds.without_namespaces(refusal)
            return refusal
        self.pid, self.is_broken = self.world.supervisor, False
        return ""

    def announced(self, run: Run) -> AbstractContextManager[None]:
        """For a process of the agent's that has lost its environment."""
        return announced(self.pid, run, self.world.mailbox if self.world else "")

    @contextmanager
    def shared_path(self, name: str) -> Iterator[tuple[str, str]]:
        """A place for one file or socket that Replay and the agent both reach: our path, and the agent's."""
        if self.world is None:
            with tempfile.TemporaryDirectory(prefix="replay-", dir=_SHORT_FOLDER) as folder:
                yield os.path.join(folder, name), os.path.join(folder, name)
            return
        ours = Path(self.world.mailbox, name)
        try:
            yield str(ours), os.path.join(MAILBOX, name)
        finally:
            ours.unlink(missing_ok=True)

    async def become_fork_server(
        self, command: Sequence[str], env: Mapping[str, str], cwd: str, profile: Mapping[str, Any] | None
    ) -> tuple[str, str] | None:
        """Turn the supervisor into this Python command, held at its start. From then on, runs are its forks.

        Without a profile it loads nothing ahead, and its forks keep real time.
        If a package cannot be loaded ahead, returns it and what it did. EOFError if the server died.
        """
        self.is_broken = self.is_fork_server = True
        self._send("become", list(command), dict(env), cwd)
        if profile is not None:
            self.takes_clock = True
            ports = [each.port for each in self.services.services.values()] if self.services else []
            # In a thread, since the server reads this only once it has started.
            await asyncio.to_thread(self._send, "warm", {**profile, "service_ports": ports}, self.contained)
        message, _ = await self._receive()
        self.is_broken = message[0] != "ready"
        return (message[1], message[2]) if self.is_broken else None

    async def run(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: AnyPath | None = None,
        stdin: bytes | Typist | None = b"",
        echo: bool = False,
        timeout: float | None = None,
        clock: Clock | None = None,
        clock_fds: Sequence[int] = (),
        keeps_world: bool = False,
    ) -> Outcome:
        """Run the command until it and everything that it started have gone.

        `stdin=None` passes our own stdin on. `echo` shows the output as well as keeping it.
        A fork server has its command, environment and folder already. If it `takes_clock`, pass `clock_fds`.
        With `keeps_world`, the command finds all that the last one left.
        """
        launch = ([], {}, None) if self.is_fork_server else self._launch(command, env, cwd)
        clock = clock or Clock()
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
        self._timing = clock, began + timeout if timeout and math.isfinite(timeout) else None
        exit_code, duration, given = -signal.SIGKILL.value, 0.0, b""
        orphans: list[str] = []
        blocked: list[str] = []
        try:
            try:
                await self._start(launch, [their_in, their_out, their_err], clock_fds, keeps_world)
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
            blocked += await self.world.blocked() if self.world else []
        finally:
            stopped, self._stopped = self._stopped, None
            for reader in readers:
                reader.cancel()
            await asyncio.wait(readers)
        return Outcome(exit_code, stdout, stderr, given, duration, stopped, tuple(orphans), tuple(blocked))

    def watch_writes(self, spool: int, settings: Mapping[str, Any]) -> None:
        """From now on, whatever an uncontained run changes is first copied to this file."""
        self._send("watch", dict(settings), fds=[spool])

    async def kept(self) -> tuple[Any, ...]:
        """The report of `replay.agent.writes.Watch`. EOFError if the supervisor has died."""
        self._send("kept")
        return (await self._receive())[0][1:]

    @property
    def has_started(self) -> bool:
        """Whether a run is under way, in a world of its own if it gets one."""
        return bool(self._agent)

    def is_undisturbed(self) -> bool:
        """Whether the agent is under way and not about to be ended, with no busy service."""
        goes_on = self.has_started and not (self._stopped or self._is_killed)
        return goes_on and (self.services is None or self.services.are_at_rest())

    def wait(self) -> Wait | None:
        """None unless the agent is asleep, with its clock where it stood at the last call."""
        if not (self._timing and self.has_started):
            return None
        clock, limit = self._timing
        has_jumped, self._skipped = clock.skipped != self._skipped, clock.skipped
        if has_jumped or self.branches.is_busy():
            return None
        return Wait(
            clock.now() - clock.skipped, None if limit is None else limit - clock.now(), clock.obstacle
        )

    def discard_connections(self) -> None:
        """Those that a killed agent left waiting, which would otherwise be served to the next run."""
        self.listener.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                with suppress(ConnectionError):
                    self.listener.accept()[0].close()

    def stop(self, reason: Stopped) -> None:
        """End the whole tree now or, before a run, as soon as it starts. The first reason stands."""
        self._stopped = self._stopped or reason
        if self._running:
            self._send("stop")

    def kill(self) -> None:
        """End the whole tree as a machine's failure would. The run does not count as stopped."""
        self._is_killed = True
        if self._running:
            self._send("stop")

    def signal(self, signum: int, branch: str = "") -> bool:
        """Signal the agent's main process or a named sub-process. False if there is no such process."""
        pids = self.branches.pids(branch) if self._running else []
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signum)
        return bool(pids)

    def _launch(self, command: Sequence[str], env: Mapping[str, str], cwd: AnyPath | None) -> _Launch:
        command = [os.fspath(word) for word in command]
        folder = None if cwd is None else os.fspath(cwd)
        if not self._forks:
            check_command(command, env, folder)
        if self.contained:
            folder = self.beginning.recorded_in or os.path.abspath(folder or ".")
        return command, {str(name): str(value) for name, value in env.items()}, folder

    async def _start(self, launch: _Launch, fds: list[int], clock_fds: Sequence[int], keeps: bool) -> None:
        command, env, cwd = launch
        try:
            if self.world and not keeps:
                if self.services:
                    self.services.close()
                self._leave_world()
                self._world_fds = await self.world.fresh_world(self.listener.getsockname()[1])
                if self.services:
                    await self.services.start(self._world_fds[0])
            world, self._running, self._is_killed = self._world_fds, True, False
            self._send("run", command, env, cwd, bool(world), fds=[*fds, *clock_fds, *world])
            if self._stopped:
                self._send("stop")
            message, _ = await self._receive()
        finally:
            for fd in fds:
                os.close(fd)
        if message[0] == "failed":
            raise ReplayError(why_not_started(command[0], cwd, message[1], message[2]))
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
        # In a namespace of its own, the agent's id is not ours to use, and it has ended with its supervisor.
        if self._agent and not (self.world and self.world.has_own_processes):
            with suppress(OSError):
                os.killpg(self._agent, signal.SIGKILL)
        self._running, self._agent = False, 0

    def _leave_world(self) -> None:
        while self._world_fds:
            os.close(self._world_fds.pop())

    def _close(self) -> None:
        self._leave_world()
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
        # Its end of the socket closes as it exits, which is quicker to see than to poll for.
        with suppress(OSError):
            while not self.is_broken and self._control.recv(4096):
                pass
        if self.world:
            self.world.close()


def why_uncontainable() -> str:
    """Nothing, on a system that can contain an agent."""

    async def try_it() -> None:
        async with Sandbox.open(contain=True):
            pass

    try:
        asyncio.run(try_it())
    except CannotContain as refusal:
        return refusal.why
    return ""
