"""Accepts connections for as long as a block of code runs."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from replay.runner.proxy.server.connection import Connection, Services


@asynccontextmanager
async def serving(
    listener: socket.socket, services: Services, on_failure: Callable[[], None]
) -> AsyncIterator[None]:
    """If answering a request fails, `on_failure` is called at once and the error is raised at the end.

    The listener stays open, so that it can serve another run.
    """
    connections: set[Connection] = set()
    failures: list[Exception] = []

    # Each read is copied out before the next, so the connections can share it.
    buffer = memoryview(bytearray(256 * 1024))

    def fail(error: Exception) -> None:
        failures.append(error)
        on_failure()

    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(services, connections, fail, buffer), sock=listener.dup(), backlog=1024
    )
    try:
        yield
    finally:
        server.close()
        for connection in list(connections):
            connection.abort()
        # Lets the transports close their sockets.
        await asyncio.sleep(0)
    if failures:
        raise failures[0]
