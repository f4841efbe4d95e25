"""Our end of `replay.agent.backing`: starting servers, and telling why one did not start."""

import errno
import glob
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from replay import agent
from replay.agent import channel
from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.settings.services import Service
from replay.traffic.cassette import Outcome
from replay.traffic.limits import MAX_COMPARED_TEXT_BYTES, MIB
from replay.traffic.text import one_line

PATIENCE = 30.0
"""Seconds for a server to listen, and for its `state` command to end."""
_START = Path(agent.__file__).with_name("start.py")
_FIRST_REST = 2.0
_RETRY = 0.05
_LAST_LINES = 12


class Printed(NamedTuple):
    """What a `state` command did. One that passed a limit has no status."""

    status: int | None
    output: bytes
    errors: bytes


@contextmanager
def host_maker() -> Iterator[socket.socket]:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", str(_START), "services", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        try:
            yield ours
        finally:
            _hang_up(ours)
            process.wait()


def _hang_up(line: socket.socket) -> None:
    """A fork of Replay may hold the socket too, so closing it would not be enough."""
    with suppress(OSError):
        line.shutdown(socket.SHUT_WR)


def is_taken(port: int) -> bool:
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
    return False


class Host:
    """Runs the servers of one recording or run. Every method waits, and raises EOFError if the host died."""

    def __init__(self, maker: socket.socket, settings: Mapping[str, Any], fds: Sequence[int]) -> None:
        self._env: Mapping[str, str] = settings["env"]
        self._line, theirs = socket.socketpair()
        self._line.settimeout(None)
        with theirs, suppress(ConnectionError):  # The first question reports it.
            channel.send(
                maker, ("host", {**settings, "env": _with_postgres(self._env)}), [theirs.fileno(), *fds]
            )

    def start(self, name: str, service: Service, skipped: int = 0, where: str = "") -> int:
        """Returns once it listens, with how many users the next start can skip."""
        _check_user(name, service)
        listens, failures = self.ask("start", {"name": name, **service.model_dump()}, skipped, PATIENCE)[0]
        if listens:
            return skipped + len(failures)
        _, status, _ = failures[-1]
        what = f"ended with status {status}" if status else "ended"
        if status is None:
            what = f"did not listen on port {service.port} of 127.0.0.1 within {PATIENCE:g} s"
        lines = [f"the service {name} did not start{where}: its command {what}."]
        outputs = {self.last_lines(output, service): user for user, _, output in failures}
        for output, user in outputs.items():
            lines.append(f"Its last output{f' as {user}' if len(outputs) > 1 else ''}:\n{output}")
        raise ReplayError(
            "\n".join([*lines, f"Check `start` and `port` under services.{name} in the settings."])
        )

    def wait_until_ready(self, name: str, service: Service, may_rest: bool = True) -> tuple[Printed, bool]:
        """Its state, and whether it was ready as soon as it came to rest.

        A port may be open before that. The command may also fail for good, on a table that is yet to be made.
        """
        rests = may_rest and self.settle(_FIRST_REST)
        printed = first = self.state(name) if service.state else Printed(0, b"", b"")
        deadline, previous = time.monotonic() + PATIENCE, None
        while printed.status and printed != previous and time.monotonic() < deadline:
            time.sleep(_RETRY)
            previous = printed if self.settle(_FIRST_REST * rests) or not rests else None
            printed = self.state(name)
        return printed, rests and printed == first

    def settle(self, seconds: float) -> bool:
        return bool(self.ask("settle", seconds)[0])

    def state(self, name: str, seconds: float = PATIENCE) -> Printed:
        return Printed(*self.ask("state", name, seconds, MAX_COMPARED_TEXT_BYTES)[0])

    def trouble(self, name: str, service: Service, printed: Printed) -> str:
        """With a `state` command that failed."""
        return (
            f"the `state` command of the service {name} {how_it_failed(printed)}. Its last output:\n"
            f"{self.last_lines(printed.errors or printed.output[-4096:], service)}\n"
            f"Check `state` under services.{name} in the settings."
        )

    def last_lines(self, output: bytes, service: Service) -> str:
        redactor = Redactor(self._env, command=f"{service.start} {service.state}".split())
        text = redactor.outcome(Outcome(0, output)).stdout.decode("utf-8", "replace")
        lines = [one_line(line, 300) for line in text.splitlines() if line.strip()][-_LAST_LINES:]
        return "\n".join(f"  {line}" for line in lines or ["(none)"])

    def ask(self, *message: object) -> tuple[Any, ...]:
        with suppress(ConnectionError):
            channel.send(self._line, message)
        return channel.receive(self._line)[0][1:]

    def end(self) -> None:
        """The servers go, and whatever waits for them here is woken."""
        _hang_up(self._line)

    def close(self) -> None:
        """Returns once they have gone."""
        self.end()
        with self._line, suppress(OSError):
            while self._line.recv(MIB):
                pass


def how_it_failed(printed: Printed) -> str:
    if printed.status is not None:
        return f"ended with status {printed.status}"
    if len(printed.output) > MAX_COMPARED_TEXT_BYTES:
        return f"printed more than the limit of {MAX_COMPARED_TEXT_BYTES // MIB} MiB"
    return f"did not end within {PATIENCE:g} s"


def _with_postgres(env: Mapping[str, str]) -> dict[str, str]:
    """Debian and Ubuntu keep its server off the PATH. The newest version comes first."""
    folders = sorted(glob.glob("/usr/lib/postgresql/[0-9][0-9]/bin"), reverse=True)
    return {**env, "PATH": os.pathsep.join([env.get("PATH") or os.defpath, *folders])}


def _check_user(name: str, service: Service) -> None:
    import pwd

    try:
        if service.user and os.geteuid() == 0:
            pwd.getpwnam(service.user)
    except (KeyError, ValueError):
        raise ReplayError(
            f"this machine has no user {one_line(service.user or '')!r}. Check services.{name}.user."
        ) from None
