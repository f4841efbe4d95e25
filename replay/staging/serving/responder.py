"""Where every request to a shared server arrives: its run is found, answered, and in the end judged."""

import os
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.faults.mutation.spec import Spec
from replay.judge.result import Result
from replay.runner.proxy.server.channels import Answer
from replay.runner.proxy.server.connection import Peer
from replay.staging.control.access import Access
from replay.staging.control.active_faults import ActiveFaults, Armed
from replay.staging.control.messages import FaultOrder
from replay.staging.control.registry import StopMark
from replay.staging.control.runlog import RunLog
from replay.staging.hosts import Hosts
from replay.staging.open_runs import OpenRuns
from replay.staging.outbound import Address
from replay.staging.runs import RunSummary, RunTags, secret_variables, split_base_url, tags_of
from replay.staging.serving.driven import BEGIN_PATH, END_PATH, Beginning, End, read_beginning, read_end
from replay.staging.serving.keys import Ids, RequestKeys
from replay.staging.serving.recordings import MISSES, Recording, check_fault, nearest
from replay.staging.serving.run import ServedRun
from replay.staging.serving.session import ServedSession
from replay.trace.steps import Step, Trace
from replay.traffic.cassette import Outcome
from replay.traffic.http import Request, Response
from replay.traffic.text import one_line

MAX_OPEN_RUNS = 2000
# In a row they take half the time that each would between two requests.
_ENDED_AT_ONCE = 32
_REQUESTS_TO_A_REDACTOR = _REQUESTS_TO_A_CACHE = 1000


@dataclass(frozen=True)
class ServePlan:
    access: Access
    files: Sequence[str] = ()
    faults: Sequence[str] = ()
    paced: bool = False
    idle: float = 30
    seed: int = 0
    config: str | None = None
    control_port: int = 0
    otlp: str | None = None


class Responder:
    """For one thread, apart from `log`, `active_faults` and `notices`."""

    def __init__(self, recordings: Sequence[Recording], faults: Sequence[Spec], plan: ServePlan) -> None:
        self.url, self.access = "", plan.access
        self.on_finish: Callable[[RunSummary, Trace], None] | None = None
        self.log, self.notices = RunLog(), deque[str](maxlen=20)
        identity = "\n".join(["serve", *sorted(os.path.realpath(each.name) for each in recordings)])
        self.active_faults = ActiveFaults(StopMark(identity), partial(_admit, recordings))
        for spec in faults:
            check_fault(recordings, spec)
        self.active_faults.set_rules((FaultOrder.unlimited(str(each)), each) for each in faults)
        for recording in recordings:
            orders = recording.own_orders().items()
            recording.own_faults = {self.active_faults.add_stored(order): rule for rule, order in orders}
        self._recordings, self._plan = list(recordings), plan
        self._secrets = secret_variables()
        self._runs = OpenRuns[ServedRun](MAX_OPEN_RUNS, self._close, at_once=_ENDED_AT_ONCE)
        """By name. Unnamed clients have one for each recording."""
        self._too_many = f"More than {MAX_OPEN_RUNS:,} runs were open, so the quietest were ended early."
        self._crowd: ServedRun | None = None
        baselines = [each.baseline for each in recordings]
        self._keys = RequestKeys(baselines, self._secrets.values())
        self._placings: dict[Hashable, object] = {}
        # Whether such a time may differ depends on the day.
        self._has_given_times = any(value.kind == "time" for each in baselines for value in each.own_inputs)
        self._matched = 0
        self._alone = ""
        """The run, if it is still open, to which unnamed requests belong."""

    def respond(self, request: Request, peer: Peer) -> Answer:
        if self.url and request.url.startswith(f"{self.url}/"):
            # The client has this server as its base URL and as its proxy.
            request = replace(request, url=request.url.removeprefix(self.url))
        is_base_url, name = request.url.startswith("/"), ""
        if self.access.turned_away(peer.tunnel_headers) and (
            refusal := self.access.turned_away(request.headers, not is_base_url)
        ):
            return refusal
        if is_base_url and "/run/" in request.url:
            name, url = split_base_url(request.url)
            request = replace(request, url=url)
        tags = tags_of(request.headers, peer.tunnel_headers, name)
        if request.method == "POST" and request.url in (BEGIN_PATH, END_PATH):
            return self._told(tags, request)
        if self._alone and not tags.name and (alone := self._runs.get(self._alone)):
            tags, alone.unnamed = tags._replace(name=self._alone), alone.unnamed + 1
        if faults := self.active_faults.active():
            faults = [each for each in faults if _reaches(each, tags, request, self._runs.get(tags.name))]
        if tags.name:
            return self._match(self._named(tags, request), request, peer, faults)
        return self._answer_crowd(request, peer, faults)

    def sweep(self) -> None:
        """To be called a few times a second."""
        now = time.monotonic()
        self._runs.end(lambda run: run.is_over(now, self._plan.idle))

    def refresh(self) -> None:
        """Brings the open runs in the log up to date."""
        for run in self._runs.all():
            if run.summarised < run.requests and (summary := run.summary(over=False)).requests:
                self.log.update(summary)

    def close(self) -> None:
        self._runs.end()

    def _named(self, tags: RunTags, request: Request) -> ServedRun:
        run = self._runs.get(tags.name)
        if run and run.is_driven:
            return self._runs.heard(tags.name, run)
        if run and run.has_reached_its_end and self._begins_anew(run, request):
            self._close(self._runs.pop(tags.name))
            run = None
        if run is None or not run.is_placed:
            recording, fits = self._nearest(request, run)
            if run and fits and run.recording is not recording:
                self._close(self._runs.pop(tags.name))
                run = None
            run = run or self._open(tags, recording)
            run.is_placed = fits
        run.tags = run.tags if run.tags is tags else run.tags.filled_from(tags)
        return self._runs.heard(tags.name, run)

    def _begins_anew(self, run: ServedRun, request: Request) -> bool:
        recording, _ = self._nearest(request, run)
        opening = self._once(self._opening, request, recording)
        return opening is not None and run.is_followed_by(opening)

    def _opening(self, request: Request, recording: Recording) -> Step | None:
        return recording.opening(self._redactor(recording).request(request), time.time())

    def _answer_crowd(self, request: Request, peer: Peer, faults: Sequence[Armed]) -> Answer:
        recording, _ = self._nearest(request, self._crowd)
        run = self._runs.get(recording) or self._open(RunTags(), recording)
        self._crowd = self._runs.heard(recording, run)
        if not run.requests % _REQUESTS_TO_A_REDACTOR:
            # A redactor remembers every secret that it has met.
            run.session.redactor = self._redactor(recording)
        return self._match(run, request, peer, faults)

    def _match(self, run: ServedRun, request: Request, peer: Peer, faults: Sequence[Armed]) -> Answer:
        self._matched += 1
        if not self._matched % _REQUESTS_TO_A_CACHE:
            self._placings.clear()
            for recording in self._recordings:
                recording.baseline.forget_requests()
        return run.respond(request, peer, faults)

    def _nearest(self, request: Request, run: ServedRun | None) -> tuple[Recording, bool]:
        """Of those that fit equally well, the one in use comes first."""
        if len(self._recordings) == 1:
            return self._recordings[0], True
        return self._once(self._weigh, request, run.recording if run else self._recordings[0])

    def _once[T](self, place: Callable[[Request, Recording], T], request: Request, recording: Recording) -> T:
        """Many runs begin with the same request."""
        ids: Ids = {}
        if (key := self._keys.of(request, ids)) is None or self._has_given_times:
            return place(request, recording)
        if (place, key, recording) not in self._placings:
            # Its ids may count, unless a run has shown that it gets the recorded answer whatever they are.
            if ids and not any(key in each.courses.start.next for each in self._recordings):
                return place(request, recording)
            self._placings[place, key, recording] = place(request, recording)
        return cast(T, self._placings[place, key, recording])

    def _weigh(self, request: Request, first: Recording) -> tuple[Recording, bool]:
        ordered = sorted(self._recordings, key=lambda each: each is not first)
        found = []
        # Recordings without personal data share the empty salt, and so one redaction.
        for salt in dict.fromkeys(each.baseline.cassette.salt for each in ordered):
            alike = [each for each in ordered if each.baseline.cassette.salt == salt]
            found.append(nearest(alike, self._redactor(alike[0]).request(request), time.time()))
        distance, recording = min(found, key=lambda pair: pair[0])
        return recording, distance < MISSES

    def _redactor(self, recording: Recording) -> Redactor:
        return Redactor(self._secrets, recording.baseline.cassette.salt)

    def _open(self, tags: RunTags, recording: Recording) -> ServedRun:
        if self._too_many not in self.notices and self._runs.is_full:
            self.notices.append(self._too_many)
        return ServedRun(tags, recording, self._new_session, self._keys, self.active_faults)

    def _new_session(self, run: ServedRun) -> ServedSession:
        redactor = self._redactor(run.recording)
        return ServedSession(run.recording, run.tags.name, run.created, redactor, self._plan.paced)

    def _close(self, run: ServedRun) -> None:
        """For a run whose result nobody waits for."""
        if self.on_finish:
            self._finish(run)
        elif (summary := run.summary(over=True)).requests:
            self.log.finish(summary)

    def _finish(self, run: ServedRun, outcome: Outcome | None = None) -> tuple[RunSummary, Result | None]:
        summary, trace, result = run.so_far(over=True, outcome=outcome)
        if trace.compared_steps:
            self.log.finish(summary)
            if self.on_finish:
                self.on_finish(summary, trace)
        return summary, result

    def _told(self, tags: RunTags, request: Request) -> Response:
        try:
            if request.url == BEGIN_PATH:
                return self._begin(tags, read_beginning(request))
            return self._end(tags.name, read_end(request))
        except ReplayError as error:
            return Response.of_json(400, {"error": str(error)})

    def _begin(self, tags: RunTags, beginning: Beginning) -> Response:
        recording = next((e for e in self._recordings if e.baseline.digest == beginning.cassette), None)
        if not (recording and tags.name) or self._runs.get(tags.name):
            return Response.of_json(404, {"error": "Name a new run, and a recording that is served here."})
        self._runs.heard(tags.name, self._open(tags, recording)).is_driven = True
        self._alone = tags.name if beginning.alone else self._alone
        return Response.of_json(200, {"cassette": recording.name})

    def _end(self, name: str, end: End) -> Response:
        if not (run := self._runs.get(name)):
            return Response.of_json(404, {"error": f"No run named {one_line(name)!r} is open."})
        if end.is_driven and run.may_go_on():
            return Response.of_json(202, {})
        self._runs.pop(name)
        run.inbound = tuple(map(run.session.redactor.exchange, end.inbound))
        outcome = end.outcome and replace(end.outcome, duration=time.time() - run.session.created)
        summary, result = self._finish(run, outcome)
        document = result.to_json() if result else {}
        if result:
            document |= {"verdict": summary.verdict, "summary": summary.reason, "fails": summary.fails}
        return Response.of_json(
            200,
            {
                **document,
                "cassette": run.recording.name,
                "requests": summary.requests,
                "unnamed": run.unnamed,
            },
        )


def _admit(recordings: Sequence[Recording], spec: Spec, order: FaultOrder) -> None:
    Hosts.of(order.hosts)
    check_fault(recordings, spec)


def _reaches(armed: Armed, tags: RunTags, request: Request, run: ServedRun | None) -> bool:
    """A client that uses the server as its base URL names no host, and so meets every fault."""
    order = armed.order
    if order.hosts and (to := Address.of(request.url)) and not Hosts.of(order.hosts).names(to.host, to.port):
        return False
    return order.scope.takes(run.tags.filled_from(tags) if run else tags, request.headers)
