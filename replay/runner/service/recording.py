"""Recording a service: where its clients are to send their requests, and when it is up."""

import asyncio
import socket
import sys
from collections.abc import Awaitable, Sequence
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

_START_SECONDS = 120.0
_POLL = 0.05


class ServiceRecording:
    def __init__(self, url: str, port: int, echo: bool) -> None:
        self._entrance, self._echo = Entrance.of(url, port), echo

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
        port = self._entrance.service_port

        async def until_listening() -> None:
            self._tell(f"Waiting for the service to listen on port {port}.")
            while not await ports.is_listening(None, port):
                await asyncio.sleep(_POLL)
            limit.cancel()
            self._tell(f"Send requests to {self._url}. Ctrl-C ends the recording.")

        limit = asyncio.get_running_loop().call_later(_START_SECONDS, sandbox.stop, Stopped.TIMEOUT)
        waiting = asyncio.create_task(until_listening())
        try:
            outcome = await run
        finally:
            has_listened = not waiting.cancel()
            limit.cancel()
        if not has_listened:
            outcome = replace(outcome, stopped=Stopped.INTERRUPT) if signals else outcome
            raise ports.not_started(port, Redactor(plan.environment, "", plan.command).outcome(outcome))
        return replace(outcome, exit_code=0, stopped=None) if signals else outcome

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
