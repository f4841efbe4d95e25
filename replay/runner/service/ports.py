"""The way to a service's port, in its world or on this machine."""

import asyncio
import os
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from replay.errors import ReplayError
from replay.runner.world import World
from replay.store.files import explained
from replay.trace.lines import output_lines
from replay.traffic.cassette import Outcome
from replay.traffic.http import Request
from replay.traffic.text import one_line, printable

# Whatever host a cassette names, only these are ever reached.
_LOOPBACK = ("127.0.0.1", "::1")
_LAST_LINES = 12
_LOCK_POLL = 0.05


class NotStarted(ReplayError):
    """The service never came to listen on its port."""


def port_of(request: Request) -> int:
    with suppress(ValueError):
        return request.address.port or (443 if request.address.scheme == "https" else 80)
    raise ReplayError(f"the inbound request to {one_line(request.url)} names no valid port. Record again.")


async def connect(world: World | None, port: int) -> socket.socket | None:
    """None if nothing listens there."""
    for host in _LOOPBACK:
        with suppress(OSError, EOFError):
            end, address = await world.way_to(host, port) if world else (_socket_for(host), (host, port))
            try:
                end.setblocking(False)
                await asyncio.get_running_loop().sock_connect(end, address)
                # A port that is free may be the very one that the system picks for our own end.
                if end.getsockname() != end.getpeername():
                    return socket.socket(fileno=end.detach())
            finally:
                end.close()
    return None


def _socket_for(host: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)


async def is_listening(world: World | None, port: int) -> bool:
    if connection := await connect(world, port):
        connection.close()
    return connection is not None


async def refuse_taken(port: int) -> None:
    if await is_listening(None, port):
        raise NotStarted(
            f"port {port} is taken, so the service was not started. Stop what listens there, which may be "
            "the service itself: Replay starts its own."
        )


@asynccontextmanager
async def held(port: int) -> AsyncIterator[None]:
    """Without worlds, runs share this machine's ports, and so take turns."""
    import fcntl

    path = os.path.join(tempfile.gettempdir(), f"replay-port-{os.geteuid()}-{port}")
    with explained("write", path):
        lock = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(_LOCK_POLL)
        await refuse_taken(port)
        yield
    finally:
        os.close(lock)


def not_started(port: int, outcome: Outcome) -> NotStarted:
    """`outcome` is redacted."""
    if outcome.stopped:
        what = f"did not listen on port {port} within {outcome.duration:.0f} s"
    else:
        what = f"ended with status {outcome.exit_code} before it listened on port {port}"
    lines = [*output_lines(outcome.stdout), *output_lines(outcome.stderr)][-_LAST_LINES:]
    shown = [f"  {printable(one_line(line, 300))}" for line in lines]
    lead = f"the service {what}. Check its command, and that this is its port."
    return NotStarted(
        "\n".join([f"{lead} Its last output:" if shown else f"{lead} It printed nothing.", *shown])
    )
