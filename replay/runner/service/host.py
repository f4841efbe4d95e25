"""Where a service runs, as far as its clients need to know."""

import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Protocol

from replay.runner.clock import Listener
from replay.runner.sandbox import Sandbox
from replay.runner.service import ports
from replay.runner.service.sending import Sending
from replay.traffic.cassette import Stopped
from replay.traffic.http import Request


class Host(Protocol):
    def reserved(self, port: int) -> AbstractAsyncContextManager[None]:
        """For as long as a run needs the service's port."""

    async def is_listening(self, port: int) -> bool: ...

    async def send(
        self, request: Request, port: int, listener: Listener, now: Callable[[], float]
    ) -> Sending: ...

    def is_busy(self, with_servers: bool) -> bool: ...

    def interrupt(self) -> bool:
        """Asks for the run's end. False if the service has gone already."""

    def stop(self, reason: Stopped) -> None: ...


class Started:
    """A service that Replay starts."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    def reserved(self, port: int) -> AbstractAsyncContextManager[None]:
        return nullcontext() if self._sandbox.contained else ports.held(port)

    async def is_listening(self, port: int) -> bool:
        return self._sandbox.has_started and await ports.is_listening(self._sandbox.world, port)

    async def send(
        self, request: Request, port: int, listener: Listener, now: Callable[[], float]
    ) -> Sending:
        connection = await ports.connect(self._sandbox.world, port)
        listener.accepted += [connection] if connection else []
        return Sending(connection, request, now)

    def is_busy(self, with_servers: bool) -> bool:
        servers = self._sandbox.services if with_servers else None
        return self._sandbox.branches.is_busy() or bool(servers and not servers.are_at_rest())

    def interrupt(self) -> bool:
        """As Ctrl-C does, which lets a web framework finish the tasks that it knows of."""
        return self._sandbox.signal(signal.SIGINT)

    def stop(self, reason: Stopped) -> None:
        if self._sandbox.has_started:
            self._sandbox.stop(reason)
