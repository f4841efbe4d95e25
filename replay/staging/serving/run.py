"""One run on a shared server: its cursor, its trace and its verdict."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from replay.judge.result import Result
from replay.judge.table import judge
from replay.judge.verdict import Verdict
from replay.playback.reply import Reply
from replay.runner.proxy.server.channels import Answer, Channels
from replay.runner.proxy.server.connection import Peer
from replay.staging.control.active_faults import ActiveFaults, Armed
from replay.staging.runs import RunState, RunSummary, RunTags, summarise
from replay.staging.serving.recordings import Recording
from replay.staging.serving.session import ServedSession
from replay.trace.build import build_trace
from replay.trace.steps import Trace
from replay.trace.waits import asked_wait
from replay.traffic.cassette import Outcome, Stopped
from replay.traffic.edit import Edit
from replay.traffic.http import Ending, Request, Response

UNFINISHED = "unfinished"
_MOST_UNCOUNTED_REQUESTS = 10_000
_SEEN_IN_TRAFFIC = (Verdict.HARM, Verdict.STORM, Verdict.NEEDS_MODEL)
_FLOODED = Response.of_json(
    400, {"error": "Replay ended this run: it sent far more requests than were recorded."}
)

type _Group = tuple[bool, tuple[Armed, ...]]
"""Whether the cassette's own edits are in it, and its faults."""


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
        verdict = result.verdict if outcome else _from_traffic(result.verdict, summary.state, over)
        return replace(summary, verdict=verdict), result.alignment.run, result

    def _groups(self, faults: Sequence[Armed]) -> dict[_Group, Sequence[Edit]]:
        """Those from the command line build on each other, as in `replay run`. Later ones stand alone."""
        has_own = bool(self.recording.own_edits) and not self._active_faults.stopped
        if not faults and not has_own:
            return {}
        keys = [(has_own, tuple(armed for armed in faults if armed.source == "rules"))]
        keys += [(False, (armed,)) for armed in faults if armed.source != "rules"]
        edits = {key: self.recording.edits(tuple(armed.spec for armed in key[1]), key[0]) for key in keys}
        return {key: made for key, made in edits.items() if made}

    def _armed_of(self, index: int, groups: dict[_Group, Sequence[Edit]]) -> Armed | None:
        key, position = self.session.origin(index)
        for (has_own, faults), edits in groups.items():
            if (has_own, faults) == key:
                own = max((edit.rule + 1 for edit in self.recording.own_edits), default=0) if has_own else 0
                return faults[rule] if (rule := edits[position].rule - own) >= 0 else None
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


def _from_traffic(verdict: Verdict, state: RunState, over: bool) -> str | None:
    """Without the agent's output, nothing tells giving up openly from failing in silence."""
    if verdict in _SEEN_IN_TRAFFIC:
        return verdict
    if state is RunState.COMPLETED and (over or verdict is not Verdict.SILENT):
        return verdict
    return UNFINISHED if over else None
