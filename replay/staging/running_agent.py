"""Runs of an agent that is already running, as in staging: Replay is its clients and all its upstreams."""

import asyncio
import math
import secrets
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace

from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.playback.baseline import Baseline
from replay.playback.questions import AnswerChoice
from replay.playback.session import Session
from replay.runner.clock import Clock, Listener
from replay.runner.fallback.answers import FallbackAnswers
from replay.runner.fallback.waiting import Waits
from replay.runner.flags import given_options
from replay.runner.http_client import tls_context
from replay.runner.proxy.authority import Authority
from replay.runner.proxy.server.channels import Answer, Channels
from replay.runner.proxy.server.connection import Peer, Services, serving
from replay.runner.replaying import Agent, time_limit
from replay.runner.service.client import Client, Respond
from replay.runner.service.sending import Sending
from replay.staging.control.access import Access, url_of
from replay.staging.outbound import Address, addressed, agent_address
from replay.staging.runs import split_base_url, tags_of
from replay.traffic.cassette import Cassette, Outcome, Stopped
from replay.traffic.edit import Edit
from replay.traffic.http import Request, Response

DEFAULT_PORT = 8080
_RUN_PREFIX = "replay-test-"
_CONNECT_SECONDS = 10.0
# Its work cannot be seen from here, so a short silence stands for its end.
_BUSY_SECONDS = 0.15
_RETRY_SECONDS, _LONGEST_DRAIN = 2.5, 60.0
_OVER = Response.of_json(400, {"error": "Replay has ended the run that this request belongs to."})


@dataclass(frozen=True)
class RunningAgent:
    url: str
    port: int = DEFAULT_PORT
    """Replay's, to which the agent sends its own requests."""
    access: Access = field(default_factory=Access)

    def __post_init__(self) -> None:
        agent_address(self.url)

    @property
    def flags(self) -> tuple[str, ...]:
        host = self.access.host != Access().host and self.access.host
        return (
            *given_options(
                ("--to", self.url), ("--port", self.port != DEFAULT_PORT and self.port), ("--host", host)
            ),
        )

    async def run(
        self,
        agent: Agent,
        baseline: Baseline,
        edits: Sequence[Edit],
        answers: FallbackAnswers,
        choice: AnswerChoice,
    ) -> Cassette:
        if not baseline.cassette.inbound:
            raise ReplayError(
                "--to needs the requests that the agent was sent, and this cassette has none. "
                "Record with `replay record --inbound` or `replay proxy --inbound`."
            )
        if reaching := next((edit for edit in edits if edit.needs_own_process), None):
            raise ReplayError(
                f"{reaching.specs[0]} acts on the agent's process. Give its command, in place of --to."
            )
        choice, clock = replace(choice, stand_in=answers.fallback.use_of_stand_in), Clock()
        redactor = Redactor(agent.env, baseline.cassette.salt)
        session = Session(baseline, edits, time.time(), redactor, choice, answers.sources)
        run = _Run(self, session, answers, clock)
        client = Client(run, session, agent.env, clock, None)
        respond = run.guarding(client.watching(run.respond))
        services = Services(respond, Authority.load().server_context, guard=self.access.turned_away)
        with self._listen() as listener, closing(clock), closing(run.waits):
            async with serving(listener, services, lambda: run.stop(Stopped.INTERRUPT)):
                run.waits.limit(agent.timeout or time_limit(baseline, edits))
                outcome = await run.waits.finished(await client.during(listener, run.until_over, False))
                await run.drain()
        if not session.log.count and not edits:
            raise ReplayError(self._unheard(client))
        return replace(session.cassette(outcome), inbound=client.exchanges())

    def _listen(self) -> Listener:
        host = self.access.host
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            with socket.create_server((host, self.port), family=family) as plain:
                return Listener.like(plain)
        except OSError as error:
            raise ReplayError(
                f"cannot listen on {host}:{self.port}, where the agent is to send its requests. If "
                "`replay serve` or `replay proxy` is there, stop it: this command takes its place. "
                "Otherwise give --port."
            ) from error

    def _unheard(self, client: Client) -> str:
        ours = url_of(self.access.host, self.port)
        statuses = ", ".join(
            dict.fromkeys(str(each.response.status or "nothing") for each in client.exchanges())
        )
        return (
            f"the agent at {self.url} answered {statuses} and sent no request to {ours}. It may have used "
            "its real upstreams, so no fault was tried. Start it with base URLs that lead there, or with "
            f"HTTP_PROXY and HTTPS_PROXY set to {ours} and SSL_CERT_FILE or NODE_EXTRA_CA_CERTS to "
            f"{Authority.load().ca_file}."
        )


class _Run:
    """One run. To the recorded clients, it is where the service is."""

    def __init__(self, agent: RunningAgent, session: Session, answers: FallbackAnswers, clock: Clock) -> None:
        self._agent, self._session, self._answers, self._clock = agent, session, answers, clock
        self._address: Address = agent_address(agent.url)
        self._name = _RUN_PREFIX + secrets.token_hex(6)
        self._over: asyncio.Future[Stopped] = asyncio.get_running_loop().create_future()
        self._channels = Channels(clock.now, self.stop, clock.call_later)
        self._peers: set[Peer] = set()
        self._heard = -math.inf
        self.waits = Waits(answers, session, clock, self.stop)

    def guarding(self, respond: Respond) -> Respond:
        access = self._agent.access
        ours = url_of(access.host, self._agent.port)

        def guarded(request: Request, peer: Peer) -> Answer | Awaitable[Answer]:
            url = request.url.removeprefix(ours) if request.url.startswith(f"{ours}/") else request.url
            is_base_url = url.startswith("/")
            if access.turned_away(peer.tunnel_headers) and (
                refusal := access.turned_away(request.headers, not is_base_url)
            ):
                return refusal
            self._heard = self._clock.now()
            name = tags_of(request.headers).name
            if self._over.done() or (name.startswith(_RUN_PREFIX) and name != self._name):
                return _OVER
            self._peers.add(peer)
            return respond(replace(request, url=split_base_url(url)[1] if is_base_url else url), peer)

        return guarded

    def respond(self, request: Request, peer: Peer) -> Answer | Awaitable[Answer]:
        reply = self._session.respond(request, self._clock.now())
        if reply.question and self._answers.fallback.real_model:
            return self.waits.answer(reply.question)
        if reply.stop:
            self.stop(reply.stop)
            return _OVER
        return self._channels.answer(reply)

    async def until_over(self, _: bool) -> Outcome:
        stopped = await self._over
        return Outcome(0, duration=self._clock.now(), stopped=stopped)

    async def drain(self) -> None:
        """The agent cannot be killed, and what it still tries must not reach the next run."""
        if self._over.result() is Stopped.INTERRUPT:
            return
        for peer in self._peers:
            peer.hang_up()
        began = self._heard = self._clock.now()
        patience = (
            _RETRY_SECONDS if self._over.result() is Stopped.TIMEOUT or self._session.edits else _BUSY_SECONDS
        )
        while (left := min(self._heard + patience, began + _LONGEST_DRAIN) - self._clock.now()) > 0:
            await asyncio.sleep(left)

    def reserved(self, port: int) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def is_listening(self, port: int) -> bool:
        if not (connection := await self._connect()):
            raise ReplayError(f"nothing answers at {self._agent.url}. Start the agent, or correct --to.")
        connection.close()
        return True

    async def send(
        self, request: Request, port: int, listener: Listener, now: Callable[[], float]
    ) -> Sending:
        sent = addressed(request, self._address, self._name)
        tls = tls_context("") if self._address.scheme == "https" else None
        self._heard = self._clock.now()
        return Sending(await self._connect(), request, now, sent, tls)

    def is_busy(self, with_servers: bool) -> bool:
        return self._clock.now() - self._heard < _BUSY_SECONDS

    def interrupt(self) -> bool:
        self.stop(Stopped.INTERRUPT)
        return True

    def stop(self, reason: Stopped) -> None:
        if not self._over.done():
            self._over.set_result(reason)

    async def _connect(self) -> socket.socket | None:
        with suppress(OSError):
            place = (self._address.host, self._address.port)
            return await asyncio.to_thread(socket.create_connection, place, _CONNECT_SECONDS)
        return None
