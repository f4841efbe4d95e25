"""Stands for a service's recorded clients through one run, and ends the service when they are done."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace

from replay.errors import ReplayError
from replay.judge.responses import has_failed
from replay.playback.inbound import Following, lacking_secrets
from replay.playback.session import Session
from replay.runner.clock import Clock, Listener
from replay.runner.proxy.server.channels import Answer
from replay.runner.proxy.server.connection import Peer
from replay.runner.service import ports
from replay.runner.service.host import Host
from replay.runner.service.looks import Looks
from replay.runner.service.quiet import PATIENCE, Work, idle_before
from replay.runner.service.sending import Sending
from replay.trace.inbound import Visit, visits_in
from replay.trace.responses import gist, response_lines
from replay.trace.volatile import VOLATILE
from replay.traffic.cassette import Outcome, Stopped
from replay.traffic.edit import Act, ClientAct
from replay.traffic.exchange import Difference, Exchange, Label, Served
from replay.traffic.http import Ending, Request

type Respond = Callable[[Request, Peer], Answer | Awaitable[Answer]]

_SHORTEST_POLL, _LONGEST_POLL = 0.005, 0.25
_TURNED_AWAY = (401, 403)
_SWITCHING_PROTOCOLS = 101


@dataclass(eq=False)
class _Sent:
    visit: Visit
    sending: Sending
    edit: int | None = None
    followed: tuple[Difference, ...] = ()

    def exchange(self) -> Exchange:
        served = Served(Label.EXACT, self.visit.number, self.followed, self.edit)
        return replace(self.sending.exchange(), served=served)

    @property
    def has_failed(self) -> bool:
        return has_failed(self.visit.exchange.response, self.sending.exchange().response)


class Client:
    """Requests go one at a time, each once the service is quiet, so that every run has the same order.

    One that was still open in the recording when the next came may stay open here too.
    """

    def __init__(
        self,
        host: Host,
        session: Session,
        env: Mapping[str, str],
        clock: Clock,
        looks: Looks | None,
    ) -> None:
        self._host, self._session, self._clock = host, session, clock
        self._looks = looks
        recording = session.baseline.cassette
        self._visits = visits_in(recording)
        self._port = ports.port_of(recording.inbound[0].request)
        self._following = Following(recording, env)
        self._work = Work(session.baseline.trace, self._visits, host.is_busy, clock)
        self._acts = {edit.client: index for index, edit in enumerate(session.edits) if edit.client}
        self._coming = self._order()
        self._sent: list[_Sent] = []
        self._open: list[_Sent] = []
        self._has_listened = self._has_left = self._is_ending = False
        if sockets := [
            each for each in self._visits if each.exchange.response.status == _SWITCHING_PROTOCOLS
        ]:
            raise ReplayError(
                f"the service was sent a WebSocket, {sockets[0].title}, and Replay sends only HTTP requests. "
                "Record a conversation without it."
            )

    def watching(self, respond: Respond) -> Respond:
        """For the service's own requests."""

        def watched(request: Request, peer: Peer) -> Answer | Awaitable[Answer]:
            answer, log = respond(request, peer), self._session.log
            served = (call := log[log.count]).served
            edit = self._session.edits[served.edit] if served and served.edit is not None else None
            self._work.note(call, edit, peer)
            act = edit.client if edit and edit.client in self._acts else None
            return self._answered(answer, act) if act or isinstance(answer, Awaitable) else answer

        return watched

    async def during(
        self, listener: Listener, start: Callable[[bool], Awaitable[Outcome]], is_restart: bool
    ) -> Outcome:
        """A service that Replay ends has ended well, whatever it makes of the signal."""
        self._listener, self._has_listened, self._is_ending = listener, False, False
        if is_restart:
            # Its clients try again what the end of the last process cut off.
            cut = [each for each in self._sent if each.sending.exchange().response.ending is Ending.RESET]
            self._sent, self._open = [each for each in self._sent if each not in cut], []
            self._coming[:0] = [(each.visit, each.edit) for each in cut]
        async with self._host.reserved(self._port):
            driving = asyncio.create_task(self._drive())
            driving.add_done_callback(self._fail)
            try:
                outcome = await start(is_restart)
                if not outcome.stopped and self._open:
                    await asyncio.wait([each.sending.done for each in self._open], timeout=PATIENCE)
            finally:
                tasks = [driving, *(each.sending.done for each in self._sent)]
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
        if not driving.cancelled():
            driving.result()
        self._check(outcome)
        if self._is_ending and outcome.stopped in (None, Stopped.INTERRUPT):
            return replace(outcome, exit_code=0, stopped=None)
        return outcome

    def exchanges(self) -> tuple[Exchange, ...]:
        """Redacted."""
        return tuple(self._session.redactor.exchange(each.exchange()) for each in self._sent)

    def _fail(self, driving: asyncio.Task[None]) -> None:
        if not driving.cancelled() and driving.exception():
            self._host.stop(Stopped.INTERRUPT)

    def _check(self, outcome: Outcome) -> None:
        """With no fault to blame, these say nothing of the agent."""
        calls = self._session.log.exchanges()
        if any(each.served and each.served.edit is not None for each in calls):
            return
        if not self._has_listened and outcome.stopped in (None, Stopped.TIMEOUT):
            raise ports.not_started(self._port, self._session.redactor.outcome(outcome))
        for each in self._sent:
            sent = each.sending.exchange()
            if (
                sent.response.status in _TURNED_AWAY
                and each.has_failed
                and (names := lacking_secrets(sent.request))
            ):
                raise ReplayError(
                    f"the service answered {each.visit.title} with {sent.response.status}, and the cassette "
                    f"does not hold that request's secrets. Set {' and '.join(names)} to what the service "
                    "takes in their place; `replay show` tells where each stands."
                )

    async def _drive(self) -> None:
        await self._until_listening()
        while await self._settled(self._coming[0][0] if self._coming else None) and self._coming:
            visit, edit = self._coming[0]
            if self._looks:
                self._looks.before(visit.number)
            sent = await self._send(visit, edit)
            del self._coming[0]
            if visit.polls:
                sent = await self._poll(sent)
            elif visit.is_read and not visit.calls:
                sent = await self._read_again(sent)
            if (repeat := self._acts.pop(ClientAct(Act.REPEAT, visit.number), None)) is not None:
                await self._until_ended(sent)
                await self._work.until_quiet(visit.calls.stop, sent.has_failed)
                self._work.expect_again(visit.calls)
                await self._until_ended(await self._send(visit, repeat, sent.sending.exchange().request))
        await self._linger()
        await self._end()

    def _order(self) -> list[tuple[Visit, int | None]]:
        order: list[tuple[Visit, int | None]] = [(visit, None) for visit in self._visits]
        for at, visit in enumerate(self._visits[:-1]):
            if (index := self._acts.get(ClientAct(Act.SWAP, visit.number))) is not None:
                order[at : at + 2] = (order[at + 1][0], index), (order[at][0], index)
        return order

    async def _settled(self, coming: Visit | None) -> bool:
        """Waits for all that was over when this request was recorded. False if a client has given up."""
        moment = coming.exchange.started if coming else math.inf
        over = [e for e in self._open if e.visit.exchange.ended <= moment or e.edit is not None]
        for sent in over:
            if sent.visit.exchange.response.ending is not Ending.STALL:
                await self._until_ended(sent)
        early = self._refused_as_early()
        copies = [e for e in self._sent if e is not early and (e.edit is not None or e.sending.done.done())]
        answered = {each.visit.number for each in copies if not each.has_failed}
        has_given_up = self._has_left or any(each.visit.number not in answered for each in copies)
        made = max((each.visit.calls.stop for each in self._sent), default=self._visits[0].calls.start)
        await self._work.until_quiet(made, only_retries=has_given_up and not self._has_left)
        for sent in over:
            sent.sending.done.cancel()
            await self._until_ended(sent)
        if early and early is not self._sent[-1] and not has_given_up:
            await self._send(early.visit, early.edit)
            return await self._settled(coming)
        return not has_given_up

    def _refused_as_early(self) -> _Sent | None:
        """A request that overtook another may rightly be turned away. Its sender then tries once more."""
        swapped = [each for each in self._sent if self._act_of(each) is Act.SWAP]
        return swapped[0] if 0 < len(swapped) <= 2 and swapped[0].has_failed else None

    def _act_of(self, sent: _Sent) -> Act | None:
        client = None if sent.edit is None else self._session.edits[sent.edit].client
        return client.act if client else None

    async def _send(self, visit: Visit, edit: int | None = None, request: Request | None = None) -> _Sent:
        request = request or self._following.request(visit.exchange.request)
        # Before the service can pass a secret of its client's on.
        self._session.redactor.request(request)
        with self._clock.held():
            sent = _Sent(
                visit, await self._host.send(request, self._port, self._listener, self._clock.now), edit
            )
            self._sent.append(sent)
            self._open.append(sent)
            self._work.asked()
        return sent

    async def _until_ended(self, sent: _Sent) -> None:
        await asyncio.wait([sent.sending.done])
        if sent in self._open:
            self._open.remove(sent)
            is_second = self._act_of(sent) in (Act.REPEAT, Act.RACE)
            if not is_second:
                sent.followed = self._following.note(sent.visit.number, sent.sending.exchange().response)

    async def _poll(self, sent: _Sent) -> _Sent:
        """Asks again for as long as the answer is one with which the recorded client had gone on asking."""
        visit = sent.visit
        waiting = set(map(gist, visit.polls)) - {gist(visit.exchange)}
        began = self._clock.now()
        patience = visit.exchange.started - visit.polls[0].started + PATIENCE
        while waiting and visit.exchange.response.ending is not Ending.STALL:
            await self._until_ended(sent)
            if gist(sent.exchange()) not in waiting or self._clock.now() - began > patience:
                break
            await self._pause(began)
            self._sent.remove(sent)
            sent = await self._send(visit, sent.edit)
        return sent

    async def _read_again(self, sent: _Sent) -> _Sent:
        """The recorded client was slower, so it may have read what a timer of the service's had yet to do."""
        visit = sent.visit
        idle = idle_before(self._session.baseline.cassette, visit.exchange.started)
        if not idle or visit.exchange.response.ending is not Ending.COMPLETE:
            return sent
        if self._coming and self._coming[0][0].exchange.started < visit.exchange.ended:
            return sent  # A later request may be what ends it.
        await self._until_ended(sent)
        if _steady(sent.exchange()) == _steady(visit.exchange):
            return sent
        await self._rest(idle)
        self._sent.remove(sent)
        return await self._send(visit, sent.edit)

    async def _linger(self) -> None:
        """A write on a timer shows in no recording. Clean runs find out whether there is one to wait for."""
        recording = self._session.baseline.cassette
        if self._looks or (recording.usual and recording.usual.writes_late):
            with self._looks.late() if self._looks else nullcontext():
                await self._rest(idle_before(recording, None))

    async def _rest(self, seconds: float) -> None:
        await self._clock.sleep(seconds)
        await self._work.until_still()

    async def _answered(self, answer: Answer | Awaitable[Answer], act: ClientAct | None) -> Answer:
        """The service gets its answer only once it has seen what its client does meanwhile."""
        with self._work.waiting():
            sent = next((each for each in self._open if act and each.visit.number == act.request), None)
            if act and sent and not sent.sending.done.done():
                index = self._acts.pop(act)
                if act.act is Act.HANG_UP:
                    sent.edit, self._has_left = index, True
                    self._work.expect(sent.visit.calls)
                    sent.sending.done.cancel()
                else:
                    await self._send(sent.visit, index, sent.sending.exchange().request)
                await self._work.until_still()
            return await answer if isinstance(answer, Awaitable) else answer

    async def _until_listening(self) -> None:
        began = self._clock.now()
        while not self._has_listened:
            await self._pause(began)
            with self._clock.held():
                self._has_listened = await self._host.is_listening(self._port)

    async def _pause(self, since: float) -> None:
        await self._clock.sleep(min(max((self._clock.now() - since) / 25, _SHORTEST_POLL), _LONGEST_POLL))

    async def _end(self) -> None:
        for sent in self._open:
            sent.sending.done.cancel()
        self._is_ending = self._host.interrupt()
        if self._is_ending:
            await self._clock.sleep(PATIENCE)
            self._host.stop(Stopped.INTERRUPT)


def _steady(exchange: Exchange) -> tuple[object, ...]:
    return exchange.response.status, *(VOLATILE.sub("", line) for line in response_lines(exchange))
