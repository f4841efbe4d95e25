"""One run on a shared server: its cursor, its trace and its verdict."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from replay.judge.result import Result
from replay.judge.table import judge
from replay.playback.reply import Reply
from replay.runner.proxy.server.channels import Answer, Channels
from replay.runner.proxy.server.connection import Peer
from replay.staging.control.active_faults import ActiveFaults, Armed
from replay.staging.runs import RunSummary, RunTags, summarise
from replay.staging.serving.recordings import Recording
from replay.staging.serving.session import ServedSession
from replay.staging.serving.verdicts import with_verdict
from replay.trace.build import build_trace
from replay.trace.steps import Step, Trace
from replay.trace.waits import asked_wait
from replay.traffic.cassette import Outcome, Stopped
from replay.traffic.edit import Edit
from replay.traffic.exchange import Label, Served
from replay.traffic.http import Ending, Request, Response

_MOST_UNCOUNTED_REQUESTS = 10_000
_FLOODED = Response.of_json(
    400, {"error": "Replay ended this run: it sent far more requests than were recorded."}
)

type _Group = tuple[Armed, ...]


@dataclass(frozen=True, slots=True)
class _Wait:
    """A client that is kept waiting."""

    peer: Peer
    until: float
    is_injected: bool
    armed: Armed | None


class ServedRun:
    def __init__(
        self, tags: RunTags, recording: Recording, session: ServedSession, active_faults: ActiveFaults
    ) -> None:
        self.tags, self.recording, self.session = tags, recording, session
        self.requests = 0
        self.summarised = 0
        """How many of the requests the run log knows of."""
        self.is_placed = False
        """Whether a request has shown that this is the run's recording."""
        self.heard = self._began = time.monotonic()
        self._active_faults = active_faults
        self._channels = Channels(lambda: time.monotonic() - self._began, lambda _: None)
        self._waits: list[_Wait] = []
        self._is_flood = False
        self._answered: set[int] = set()
        """The recorded steps whose answers it got undamaged."""

    def respond(self, request: Request, peer: Peer, faults: Sequence[Armed]) -> Answer:
        now = time.monotonic()
        self.heard = max(self.heard, now)
        if self._is_flood:
            return _FLOODED
        groups = self._groups(faults)
        self.session.allow(groups)
        reply = self.session.respond(request, now - self._began)
        self.requests += 1
        served, armed = self.session.served, None
        if served.edit is not None and (armed := self._armed_of(served.edit, groups)):
            self._active_faults.spend(armed)
        if self.tags.name:
            self._note_answer(served)
            limit = self.session.request_limit + _MOST_UNCOUNTED_REQUESTS
            self._is_flood = reply.stop is Stopped.FLOOD or self.requests > limit
        self._note_wait(reply, peer, armed, now)
        return self._channels.answer(reply)

    def is_over(self, now: float, idle: float) -> bool:
        """Also lets go of the clients that a fault was holding, once that fault is off."""
        for wait in self._waits:
            is_off = self._active_faults.stopped or (
                wait.armed is not None and not self._active_faults.holds(wait.armed)
            )
            if wait.is_injected and is_off and now < wait.until:
                wait.peer.hang_up()
        if self._waits:
            self._waits = [wait for wait in self._waits if wait.peer.is_there and now < wait.until]
            self.heard = max(self.heard, now)
        return now - self.heard >= idle

    def so_far(self, over: bool, outcome: Outcome | None = None) -> tuple[RunSummary, Trace, Result | None]:
        self.summarised = self.requests
        baseline, cassette = self.recording.baseline, self.session.cassette(outcome)
        prices = baseline.settings.prices
        if not self.tags.name:
            # Many clients in one run would look like one agent that pays again and again.
            trace = build_trace(cassette, baseline.settings, baseline.trace)
            ended = self.session.created + min(self.heard, time.monotonic()) - self._began
            summary = summarise(self.tags, trace, over=over, prices=prices)
            return replace(summary, requests=self.requests, ended=ended), trace, None
        result = judge(baseline, cassette)
        summary = summarise(self.tags, result.alignment.run, over=over, prices=prices)
        return with_verdict(summary, result, over), result.alignment.run, result

    def is_followed_by(self, opening: Step) -> bool:
        """For a run that has reached its end: whether a request for this step begins another."""
        trace = self.recording.baseline.trace
        if not any(opening is each for each in trace.steps):
            return True
        is_poll = not trace.model_steps and opening.request.url == self.recording.last_step.request.url
        return opening.number in self._answered and not is_poll

    @property
    def has_reached_its_end(self) -> bool:
        return self.recording.last_step.number in self._answered and not self._is_flood

    def _note_answer(self, served: Served) -> None:
        if served.source is None or served.label is Label.MISS:
            return
        recorded = self.recording.baseline.trace.step(served.source).decoded.response
        got = recorded if served.edit is None else self.session.edits[served.edit].response
        if got is recorded or (got.status, got.ending, got.body) == (
            recorded.status,
            recorded.ending,
            recorded.body,
        ):
            self._answered.add(served.source)

    def _groups(self, faults: Sequence[Armed]) -> dict[_Group, Sequence[Edit]]:
        """Those of the cassette and the command line build on each other, as in `replay run`."""
        if not faults:
            return {}
        keys = [tuple(armed for armed in faults if armed.source != "api")]
        keys += [(armed,) for armed in faults if armed.source == "api"]
        return {key: made for key in keys if (made := self.recording.edits(key))}

    def _armed_of(self, index: int, groups: dict[_Group, Sequence[Edit]]) -> Armed | None:
        key, position = self.session.origin(index)
        for faults, edits in groups.items():
            if faults == key:
                return self.recording.armed_of(edits[position], faults)
        return None

    def _note_wait(self, reply: Reply, peer: Peer, armed: Armed | None, now: float) -> None:
        response = reply.response
        seconds = response.delay + sum(chunk.delay for chunk in response.chunks)
        if reply.dialogue or (response.ending is Ending.STALL and not reply.stays_open):
            seconds = float("inf")
        if seconds:
            self._waits.append(_Wait(peer, now + seconds, self.session.served.edit is not None, armed))
        if not response.accepted:
            self.heard = max(self.heard, now + (asked_wait(response) or 0))
