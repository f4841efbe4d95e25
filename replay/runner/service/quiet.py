"""Whether a service has work under way, for which no client is waiting."""

import asyncio
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from replay.runner.clock import Clock
from replay.runner.proxy.server.connection import Peer
from replay.trace.inbound import Visit
from replay.trace.nature import Nature
from replay.trace.steps import Trace
from replay.trace.waits import asked_wait
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange
from replay.traffic.http import Ending

PATIENCE = 5.0
"""Seconds for which a service may sleep before work that is due, beyond what the recording shows."""
_LONGEST_PAUSE = 60.0
_LONGEST_IDLE = 2.0
_STILL_LOOKS, _BUSY_INTERVAL, _STILL_INTERVAL = 4, 0.004, 0.001
_POLL = 0.25


@dataclass(frozen=True)
class _Due:
    """A recorded call that is yet to be made, or to be made again."""

    pause: float
    failed_at: float | None = None


class Work:
    """A sleeping service shows no sign of what it will do. The recording tells what to wait for."""

    def __init__(
        self, trace: Trace, visits: Collection[Visit], is_busy: Callable[[bool], bool], clock: Clock
    ) -> None:
        self._is_busy, self._clock = is_busy, clock
        self._recorded = _pauses(trace)
        self._due = dict(self._recorded)
        self._behind = _behind_responses(trace, visits) | trace.answer.background
        self._held: dict[Peer, float] = {}
        """Until when a fault keeps each caller waiting."""
        self._waiting = 0
        self._latest = 0.0
        self._called = asyncio.Event()

    def note(self, call: Exchange, edit: Edit | None, peer: Peer) -> None:
        """Takes each of the service's own requests as it is answered."""
        now, response = self._clock.now(), call.response
        source = call.served.source if call.served else None
        wait = response.delay + sum(chunk.delay for chunk in response.chunks)
        self._held.pop(peer, None)
        if edit and (wait or response.ending is Ending.STALL):
            self._held[peer] = math.inf if response.ending is Ending.STALL else now + wait
        earlier = self._due.pop(source, None) if source else None
        if source and edit and edit.noticeable and not edit.client:
            # A retry may come after a longer pause than the last.
            pause = 2 * (now - earlier.failed_at) if earlier and earlier.failed_at is not None else 0.0
            self._due[source] = _Due(pause + (asked_wait(response) or 0), now)
        if earlier or edit:
            self._latest = now
            self._called.set()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For as long as a call has no answer yet."""
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1

    def expect(self, calls: Collection[int]) -> None:
        """No response will tell when these are done."""
        self._behind |= frozenset(calls)

    def expect_again(self, calls: Collection[int]) -> None:
        """A request that comes twice may set its background work going twice."""
        self._due.update({number: each for number, each in self._recorded.items() if number in calls})

    def asked(self) -> None:
        self._latest = self._clock.now()

    async def until_still(self) -> None:
        """Until no thread of the service's, or of a database in its world, is at work."""
        looks = 0
        with self._clock.held():
            # Asking the servers is dear, and once will do: one that comes to rest has woken its caller.
            while (looks := 0 if self._is_busy(looks == 1) else looks + 1) < _STILL_LOOKS:
                await asyncio.sleep(_STILL_INTERVAL if looks else _BUSY_INTERVAL)

    async def until_quiet(self, before: int, only_retries: bool = False) -> None:
        """And until it has made the background calls with lower numbers, or has let their time pass."""
        while True:
            self._called.clear()
            await self.until_still()
            if self._called.is_set():
                continue
            now = self._clock.now()
            self._held = {peer: end for peer, end in self._held.items() if peer.is_there and end > now}
            if self._held or self._waiting:
                await self._pause(_POLL)
                self._latest = self._clock.now()
                continue
            due = {
                number: each
                for number, each in self._due.items()
                if number < before
                and number in self._behind
                and (each.failed_at is not None or not only_retries)
            }
            pause = min(max((each.pause for each in due.values()), default=0.0), _LONGEST_PAUSE)
            if not due or (left := self._latest + pause + PATIENCE - now) <= 0:
                self._behind -= due.keys()
                return
            await self._pause(left)

    async def _pause(self, seconds: float) -> None:
        waits: list[asyncio.Future[Any]] = [
            self._clock.sleep(seconds),
            asyncio.ensure_future(self._called.wait()),
        ]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in waits:
                each.cancel()


def idle_before(recording: Cassette, moment: float | None) -> float:
    """For how long the recorded service had shown no sign of work then, or by its end. Up to a limit."""
    if moment is None:
        moment = recording.outcome.duration if recording.outcome else math.inf
    ends = (each.ended for each in (*recording.exchanges, *recording.inbound) if each.started < moment)
    return min(max(0.0, moment - max(ends, default=moment)), _LONGEST_IDLE)


def _pauses(trace: Trace) -> dict[int, _Due]:
    """The calls that matter, each with the time for which nothing had happened before it."""
    cassette, due, latest = trace.cassette, {}, 0.0
    steps = (each for each in trace.steps if each.nature in (Nature.MODEL, Nature.EFFECT))
    calls = [(each.decoded.exchange, each.number) for each in steps if each.number not in trace.inside_tools]
    asked = [(each, 0) for each in cassette.inbound if each.request.method != "GET"]
    for exchange, number in sorted([*calls, *asked], key=lambda pair: pair[0].started):
        if number:
            due[number] = _Due(max(0.0, exchange.started - latest))
        latest = max(latest, exchange.ended if number else exchange.started)
    return due


def _behind_responses(trace: Trace, visits: Collection[Visit]) -> frozenset[int]:
    """The recorded calls for which no response had waited."""
    behind, covered = set(range(1, len(trace.steps) + 1)), 0.0
    for visit in visits:
        ended = visit.exchange.ended if visit.exchange.response.ending is Ending.COMPLETE else 0.0
        for number in visit.calls:
            call = trace.cassette.exchange(number)
            if call.answered <= max(covered, ended):
                behind.discard(number)
        covered = covered if visit.is_read else max(covered, ended)
    return frozenset(behind)
