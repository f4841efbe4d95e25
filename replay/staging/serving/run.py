"""One run on a shared server: its cursor, its trace and its verdict."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from replay.judge.result import Result
from replay.judge.table import judge
from replay.judge.verdict import CLEAN
from replay.playback.reply import Reply
from replay.runner.proxy.server.channels import Answer, Channels
from replay.runner.proxy.server.connection import Peer
from replay.runner.service.quiet import PATIENCE
from replay.staging.control.active_faults import ActiveFaults, Armed
from replay.staging.runs import RunSummary, RunTags, summarise
from replay.staging.serving.courses import Course, Courses
from replay.staging.serving.keys import Ids, RequestKeys
from replay.staging.serving.recordings import Recording
from replay.staging.serving.session import ServedSession
from replay.staging.serving.verdicts import UNFINISHED, with_verdict
from replay.trace.build import build_trace
from replay.trace.steps import Step, Trace
from replay.trace.waits import asked_wait
from replay.traffic.cassette import Outcome, Stopped
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange, Label, Served
from replay.traffic.http import Ending, Request, Response

_MOST_UNCOUNTED_REQUESTS = 10_000
_QUOTING_NOTHING = (None, UNFINISHED, *CLEAN)
_LAST_WORK_SECONDS, _LONGEST_DRIVEN_QUIET = 0.15, 300.0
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
    requests = 0
    summarised = 0
    """How many of the requests the run log knows of."""
    is_placed = False
    """Whether a request has shown that this is the run's recording."""
    is_driven = False
    """Whether its client has said that it begins, and will say when it ends."""
    unnamed = 0
    """How many of its requests did not name it."""
    inbound: tuple[Exchange, ...] = ()
    _session: ServedSession | None = None
    _answered = 0
    """A bit for each recorded step whose answer it got undamaged."""
    _is_flood = False

    def __init__(
        self,
        tags: RunTags,
        recording: Recording,
        new_session: Callable[["ServedRun"], ServedSession],
        keys: RequestKeys,
        active_faults: ActiveFaults,
    ) -> None:
        self.tags, self.recording, self.created = tags, recording, time.time()
        self.heard = self._began = time.monotonic()
        self._new_session, self._keys, self._active_faults = new_session, keys, active_faults
        self._courses = recording.courses if tags.name else Courses()
        self._course: Course | None = self._courses.start
        """None once it has gone a way that others cannot follow."""
        self._ids: Ids = {}
        self._put_off: list[tuple[Request, float]] = []
        """The requests that were answered from a course, before it had a session."""
        self._waits: list[_Wait] = []

    @property
    def session(self) -> ServedSession:
        """Made when it is first needed, and then told all that the run has sent."""
        if self._session is None:
            self._session = self._new_session(self)
            for request, at in self._put_off:
                self._session.respond(request, at)
            self._put_off.clear()
        return self._session

    @cached_property
    def _channels(self) -> Channels:
        began = self._began
        return Channels(lambda: time.monotonic() - began, lambda _: None)

    def respond(self, request: Request, peer: Peer, faults: Sequence[Armed]) -> Answer:
        now = time.monotonic()
        if now > self.heard:
            self.heard = now
        if self._is_flood:
            return _FLOODED
        if not self.tags.name:
            return self._answer_crowd(request, peer, faults, now)
        course, self._course = self._course, None
        key = self._keys.of(request, self._ids) if course and not faults else None
        if course and key and self._session is None and (known := course.next.get(key)):
            self._put_off.append((request, now - self._began))
            self._course, self._answered, self.requests = known, known.answered, self.requests + 1
            return known.response
        reply = self._work_out(request, peer, faults, now)
        if course and key and self._is_repeatable(request, reply):
            self._course = self._courses.add(course, key, Course(reply.response, self._answered))
        return self._channels.answer(reply)

    def _answer_crowd(self, request: Request, peer: Peer, faults: Sequence[Armed], now: float) -> Answer:
        """Each request stands alone. Past the end of its cursor, it gets the last answer for good."""
        start, key = self._courses.start, None if faults else self._keys.of(request, {})
        if key and (known := start.next.get(key)):
            self.requests += 1
            return known.response
        reply = self._work_out(request, peer, faults, now)
        if faults:
            self._courses.forget()
        elif key and self.session.served.beyond and self._is_repeatable(request, reply):
            self._courses.add(start, key, Course(reply.response))
        return self._channels.answer(reply)

    def _is_repeatable(self, request: Request, reply: Reply) -> bool:
        session = self.session
        return session.is_repeatable(reply) and self._keys.has_ids_in_clear(
            request, session.log[reply.number].request
        )

    def _work_out(self, request: Request, peer: Peer, faults: Sequence[Armed], now: float) -> Reply:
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
        return reply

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
        return now - self.heard >= (max(idle, _LONGEST_DRIVEN_QUIET) if self.is_driven else idle)

    def may_go_on(self) -> bool:
        """For a service whose clients have their answers: whether it may have work left in the background."""
        quiet = time.monotonic() - self.heard
        return not self._is_flood and quiet < (_LAST_WORK_SECONDS if self.has_reached_its_end else PATIENCE)

    def summary(self, over: bool) -> RunSummary:
        """That of `so_far`, for which only the first run on a course has to be judged."""
        if not (self.tags.name and self._course and self.requests):
            return self.so_far(over)[0]
        if (known := self._course.summaries.get(over)) is None or self._session:
            summary = self.so_far(over)[0]
            settings = self.recording.baseline.settings
            # Checks may look at times, and they and a failure's reason at the ids themselves.
            if summary.verdict in _QUOTING_NOTHING and not (
                summary.trail or settings.checks or settings.policies
            ):
                self._course.summaries[over] = summary
            return summary
        self.summarised = self.requests
        return known.of_another(self.tags, self.created, self.created + self._put_off[-1][1])

    def so_far(self, over: bool, outcome: Outcome | None = None) -> tuple[RunSummary, Trace, Result | None]:
        self.summarised = self.requests
        baseline = self.recording.baseline
        cassette = replace(self.session.cassette(outcome), inbound=self.inbound)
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
        return self._has_had(opening) and not is_poll

    @property
    def has_reached_its_end(self) -> bool:
        return self._has_had(self.recording.last_step) and not self._is_flood

    def _has_had(self, step: Step) -> bool:
        return bool(self._answered >> step.number & 1)

    def _note_answer(self, served: Served) -> None:
        if served.source is None or served.label is Label.MISS:
            return
        if served.edit is None or self._is_as_recorded(
            served.source, self.session.edits[served.edit].response
        ):
            self._answered |= 1 << served.source

    def _is_as_recorded(self, source: int, got: Response) -> bool:
        recorded = self.recording.baseline.trace.step(source).decoded.response
        return (got.status, got.ending, got.body) == (recorded.status, recorded.ending, recorded.body)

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
