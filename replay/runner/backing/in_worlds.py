"""The services of one sandbox. Each run gets its own, inside its world."""

import asyncio
import os
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Self

from replay.agent import channel
from replay.agent.originals import parents
from replay.errors import ReplayError
from replay.judge.state.rows import row_deltas
from replay.runner.backing.host import PATIENCE, Host, Printed, host_maker
from replay.settings.services import Service

_ON_YOUR_OWN = (
    "Or take `services` out of the settings, start the servers yourself on data that you can lose, and "
    "pass --no-contain."
)


def without_a_world() -> ReplayError:
    return ReplayError(
        "the settings name services, and without containment every replay would change their real data. "
        f"Leave out --no-contain (in Python and in a pin, leave contain true). {_ON_YOUR_OWN}"
    )


def without_namespaces(why: str) -> ReplayError:
    return ReplayError(
        f"only Linux's namespaces can contain the services that the settings name, and there are none here "
        f"({why}). Switch user namespaces on: on Ubuntu with `sudo sysctl "
        "kernel.apparmor_restrict_unprivileged_userns=0`, and in Docker with `--security-opt "
        f"seccomp=unconfined --security-opt apparmor=unconfined`. {_ON_YOUR_OWN}"
    )


@dataclass
class _Known:
    """What earlier runs have shown of a service."""

    skipped: int = 0
    """How many users it refuses."""
    start: Printed | None = None
    is_ready_at_rest: bool = True
    is_steady: bool = False
    """It began in the same state twice in a row, so its command need not be run at a start."""


def _has_same_rows(printed: Printed, earlier: Printed | None) -> bool:
    """`pg_dump` never prints the same twice: it draws a key each time."""
    if earlier is None or printed.status != 0 or earlier.status != 0:
        return printed == earlier
    return not row_deltas(*(each.output.decode("utf-8", "backslashreplace") for each in (earlier, printed)))


class WorldServices:
    """Use `WorldServices.open`."""

    host: Host

    def __init__(
        self,
        services: Mapping[str, Service],
        maker: socket.socket,
        touched: IO[bytes],
        settings: dict[str, object],
    ) -> None:
        self.services = services
        self._maker, self._touched, self._settings = maker, touched, settings
        self._known = {name: _Known() for name in services}
        self._written: set[str] = set()
        self._read = 0
        self._has_host = False

    @classmethod
    @contextmanager
    def open(
        cls, services: Mapping[str, Service], supervisor: int, cwd: str, env: Mapping[str, str]
    ) -> Iterator[Self]:
        with host_maker() as maker, tempfile.TemporaryFile("a+b") as touched:
            channel.send(maker, ("join", supervisor))
            with closing(cls(services, maker, touched, {"cwd": cwd, "env": dict(env)})) as opened:
                yield opened

    async def start(self, world: int) -> None:
        """Returns once all are ready. Those of the last run must have been closed."""
        self._touched.truncate(0)
        self._written, self._read = set(), 0
        self.host, self._has_host = Host(self._maker, self._settings, [self._touched.fileno(), world]), True
        try:
            await asyncio.to_thread(self._start_all)
        except EOFError:
            raise ReplayError("could not start the services inside the run's world.") from None

    def _start_all(self) -> None:
        for name, service in self.services.items():
            known = self._known[name]
            known.skipped = self.host.start(name, service, known.skipped, " in the run's world")
            if known.is_steady and known.is_ready_at_rest and self.host.settle(PATIENCE / 10):
                continue
            printed, known.is_ready_at_rest = self.host.wait_until_ready(
                name, service, known.is_ready_at_rest
            )
            known.start, known.is_steady = printed, _has_same_rows(printed, known.start)

    def at_start(self, name: str) -> Printed:
        printed = self._known[name].start
        assert printed
        return printed

    def are_at_rest(self) -> bool:
        """If not, an agent that waits may be waiting for them."""
        with suppress(EOFError):
            return self.host.settle(0)
        return False

    def catch_up(self) -> None:
        """`wrote` then knows of every change that could be seen before this call."""
        file = self._touched.fileno()
        news = os.pread(file, os.fstat(file).st_size - self._read, self._read).rpartition(b"\0")
        self._read += len(news[0] + news[1])
        self._written.update(os.fsdecode(news[0]).split("\0"))

    def wrote(self, path: str) -> bool:
        return path in self._written or any(f"{each}/" in self._written for each in (path, *parents(path)))

    def close(self) -> None:
        if self._has_host:
            self._has_host = False
            self.host.close()
