"""Replay's half of the virtual clock for Node. The other is replay/agent/startup/clock.cjs.

Each Node process of the run says when its first timer is due. Time jumps when two looks from outside find
every thread asleep, and neither they nor the server did anything in between.
"""

import asyncio
import math
import os
import socket
import struct
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress

from replay.agent.processes import Process, from_proc
from replay.runner.clock import Clock, Jumps, Listener
from replay.runner.compile_cache import CompileCache
from replay.runner.resting import Rest, Snapshot
from replay.runner.sandbox import Sandbox
from replay.runner.streams import readable

CLOCK_VARIABLE = "REPLAY_CLOCK"
_DUE = struct.Struct("dd")
"""From Node: its descriptor of the line, and a virtual time before which none of its timers is due."""
_CREDENTIALS = struct.Struct("3i")
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 1.0
_PAUSE_PER_SECOND = 0.1
_ANSWER_PATIENCE, _MOST_GLANCES = 0.01, 5


class _Member:
    def __init__(self, line: socket.socket) -> None:
        self.line = line
        self.pid: int = _CREDENTIALS.unpack(line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        self.link, self.due = -1, -math.inf
        self._unread = b""

    def is_running(self) -> bool:
        """Most looks find its main thread at work, which one read tells."""
        process = from_proc(self.pid)
        return process is not None and process.busy

    def listen(self) -> bool:
        """False once the process has gone."""
        with suppress(BlockingIOError):
            while data := self.line.recv(_DUE.size * 4096):
                data = self._unread + data
                whole = len(data) - len(data) % _DUE.size
                self._unread = data[whole:]
                for link, self.due in _DUE.iter_unpack(data[:whole]):
                    self.link = int(link)
            return False
        return True


class NodeClock:
    def __init__(self, cache: CompileCache | None) -> None:
        self.was_joined = False
        """Whether the agent's main process has ever been on it."""
        self._cache = cache

    @asynccontextmanager
    async def shared(
        self, clock: Clock, listener: Listener, sandbox: Sandbox, env: dict[str, str]
    ) -> AsyncIterator[dict[str, str]]:
        """For one start of the agent. Yields its environment."""
        assert sandbox.world
        with ExitStack() as stack:
            ours, theirs = stack.enter_context(sandbox.shared_path("clock"))
            page, _ = stack.enter_context(sandbox.shared_path("clock.offset"))
            door = stack.enter_context(socket.socket(socket.AF_UNIX))
            door.bind(ours)
            door.listen()
            door.setblocking(False)
            rest = Rest(sandbox.branches, sandbox.contained)
            members = _Members(door, listener, rest)
            stack.callback(members.close)
            file = stack.enter_context(open(page, "w+b"))
            async with clock.jumping(file, listener, sandbox.is_undisturbed, rest) as jumps:
                jumps.on_jump = members.wake
                jumps.start(members.keep_time(clock, jumps))
                env = env | {CLOCK_VARIABLE: theirs}
                yield self._cache.environment(sandbox.world, env) if self._cache else env
            if self._cache:
                self._cache.fill(sandbox.world)
            self.was_joined |= members.has_had_main


class _Members:
    def __init__(self, door: socket.socket, listener: Listener, rest: Rest) -> None:
        self.has_had_main = False
        self._door, self._listener, self._rest = door, listener, rest
        self._members: list[_Member] = []
        asyncio.get_running_loop().add_reader(door, self._admit)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._door)
        for member in self._members:
            member.line.close()

    def wake(self) -> None:
        """Each then says anew when it is due."""
        for member in self._members:
            member.due = -math.inf
            with suppress(OSError):
                member.line.send(b".")

    async def keep_time(self, clock: Clock, jumps: Jumps) -> None:
        latest = time.monotonic() - 0.1
        while True:
            # Jumps come in runs, so looks grow rarer as the last one grows older.
            pause = (time.monotonic() - latest) * _PAUSE_PER_SECOND
            await asyncio.sleep(min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            tree, before = self._first_look()
            # `fetch` has a timer that ticks twice a second, so a stall is hundreds of jumps in a row.
            while before is not None and await self._are_still(jumps, tree, before):
                jumps.jump(min(member.due for member in self._members) - clock.began)
                latest = time.monotonic()
                before = await self._asleep_again()

    def _first_look(self) -> tuple[list[Process], Snapshot | None]:
        if not self._listen() or any(member.is_running() for member in self._members):
            return [], None
        tree, links = self._rest.branches.tree(), self._links()
        if not tree or (before := self._rest.of(tree, links)) is None:
            return [], None
        main = self._rest.branches.pids("")
        if not main or not links.keys() >= set(main):
            self._rest.obstacle = "the agent's main process"
            return [], None
        return tree, before

    async def _asleep_again(self) -> Snapshot | None:
        """A first look after a jump. For all but the threads that it woke, the last look will do."""
        links = self._links()
        if not (woken := [member for member in self._members if member.due == -math.inf]):
            return None
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_PATIENCE):
                for member in woken:
                    await readable(member.line.fileno())
        for _ in range(_MOST_GLANCES):
            if before := self._rest.expected(links):
                return before if self._listen() and self._links() == links else None
            os.sched_yield()  # It may need this core to fall asleep.
        return None

    async def _are_still(self, jumps: Jumps, tree: list[Process], before: Snapshot) -> bool:
        events, links = jumps.events, self._links()
        self._listener.hurry()
        # A process may have started another just before it fell asleep.
        if {each.pid for each in self._rest.branches.tree()} != {each.pid for each in tree}:
            return False
        if not await jumps.settle() or events != jumps.events or self._rest.of(tree, links) != before:
            return False
        self._listen()
        return bool(self._members)

    def _links(self) -> dict[int, int]:
        return {member.pid: member.link for member in self._members}

    def _admit(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            line, _ = self._door.accept()
            line.setblocking(False)
            self._members.append(member := _Member(line))
            self.has_had_main = self.has_had_main or member.pid in self._rest.branches.pids("")

    def _listen(self) -> bool:
        """Whether each has said when it is due."""
        for member in list(self._members):
            with suppress(ConnectionError):
                if member.listen():
                    continue
            self._members.remove(member)
            member.line.close()
        return all(member.due != -math.inf for member in self._members)
