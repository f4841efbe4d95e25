"""Recording a service: where its clients are to send their requests, and when it is up."""

import asyncio
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.runner.proxy.recording.destination import Destination
from replay.runner.proxy.recording.entrance import Entrance
from replay.runner.proxy.recording.process import Plan
from replay.runner.sandbox import Sandbox
from replay.runner.service import ports
from replay.store.cassettes import load
from replay.traffic.cassette import Outcome, Stopped

type Talk = Callable[[str], object]
"""Sends a service its requests, at the URL that it is given."""

GRACE_SECONDS = 10.0
_START_SECONDS = 120.0
_POLL = 0.05


class ServiceRecording:
    def __init__(self, url: str, port: int, echo: bool, client: Talk | None, by_context: bool) -> None:
        self._entrance = replace(Entrance.of(url, port), numbers_requests=by_context)
        self._echo, self._client = echo, client
        self._has_listened = self._is_done = False

    async def entrance(self) -> Entrance:
        """Once both ports are known to be free."""
        await ports.refuse_taken(self._entrance.service_port)
        try:
            with socket.create_server(("127.0.0.1", self._entrance.port)) as probe:
                self._entrance = replace(self._entrance, port=probe.getsockname()[1])
        except OSError:
            raise ReplayError(
                f"cannot listen on --inbound-port {self._entrance.port}. Is it taken? Choose another."
            ) from None
        return self._entrance

    async def run(
        self, sandbox: Sandbox, run: Awaitable[Outcome], signals: Sequence[int], plan: Plan
    ) -> Outcome:
        """A service that the user ends has ended well. `signals` are those that we have been sent."""
        limit = asyncio.get_running_loop().call_later(_START_SECONDS, sandbox.stop, Stopped.TIMEOUT)
        attending = asyncio.create_task(self._attend(sandbox, limit))
        try:
            outcome = await run
        finally:
            attending.cancel()
            limit.cancel()
        await asyncio.wait([attending])
        if not attending.cancelled():
            attending.result()
        if not self._has_listened:
            outcome = replace(outcome, stopped=Stopped.INTERRUPT) if signals else outcome
            redactor = Redactor(plan.environment, "", plan.command)
            raise ports.not_started(self._entrance.service_port, redactor.outcome(outcome))
        is_whole = self._is_done if self._client else bool(signals)
        if is_whole:
            return replace(outcome, exit_code=0, stopped=None)
        return replace(outcome, stopped=Stopped.INTERRUPT) if signals else outcome

    async def _attend(self, sandbox: Sandbox, limit: asyncio.TimerHandle) -> None:
        port = self._entrance.service_port
        self._tell(f"Waiting for the service to listen on port {port}.")
        while not await ports.is_listening(None, port):
            await asyncio.sleep(_POLL)
        limit.cancel()
        self._has_listened = True
        self._tell(f"Send requests to {self._url}. Ctrl-C ends the recording.")
        if self._client:
            try:
                await asyncio.to_thread(self._client, self._url)
                self._is_done = True
            finally:
                if sandbox.signal(signal.SIGINT):
                    asyncio.get_running_loop().call_later(GRACE_SECONDS, sandbox.stop, Stopped.INTERRUPT)

    def check(self, destination: Destination) -> None:
        """Without an inbound request, the cassette would pass for a command's."""
        cassette = load(destination.draft)
        if not cassette.inbound:
            kept = f"Its own requests are in {destination.set_aside()}." if cassette.exchanges else ""
            if not kept:
                destination.discard()
            raise ReplayError(
                f"no request came to {self._url}. Send them there, and not to the service's own port. "
                + (kept or "No cassette was written.")
            )

    @property
    def _url(self) -> str:
        return f"http://127.0.0.1:{self._entrance.port}"

    def _tell(self, line: str) -> None:
        if self._echo:
            print(line, file=sys.stderr, flush=True)
