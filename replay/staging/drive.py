"""Sends recorded requests to an agent's service, at a rate and a concurrency."""

import itertools
import math
import os
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from replay.cassette.redact.placeholders import PLACEHOLDER
from replay.cassette.writer import digest
from replay.errors import ReplayError
from replay.judge.responses import has_failed
from replay.playback.inbound import Following
from replay.runner.http_client import NoAnswer, TimedOut, Unsendable, send
from replay.runner.service.quiet import PATIENCE
from replay.staging.driven_runs import Judged, Server
from replay.staging.outbound import Address, addressed, agent_address
from replay.store.cassettes import INBOUND, load
from replay.trace.inbound import Visit, visits_in
from replay.trace.responses import gist
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange, Label, Served
from replay.traffic.http import Ending, Headers, Response
from replay.traffic.jsonvalue import Json
from replay.traffic.limits import MAX_BODY_BYTES
from replay.traffic.wire.compression import BodyTooLarge
from replay.traffic.wire.transfer import plain_response

_POLL_SECONDS = 0.05
_NO_STATUS: dict[type[Exception], str] = {TimedOut: "timeout", Unsendable: "unsendable"}


@dataclass(frozen=True)
class Load:
    url: str
    rate: float = 1.0
    """Runs begun in a second."""
    concurrency: int = 4
    count: int | None = None
    duration: float | None = None
    """With neither this nor a count, each recorded run is sent once."""
    headers: Headers = field(default_factory=Headers)
    timeout: float = 120.0


@dataclass
class Tally:
    runs: int = 0
    duration: float = 0.0
    outcomes: Counter[str] = field(default_factory=Counter)
    """By status, or by what happened in place of a whole response."""
    latencies: list[float] = field(default_factory=list)
    judged: list[Judged] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def verdicts(self) -> Counter[str]:
        return Counter(each.verdict for each in self.judged)

    @property
    def failures(self) -> int:
        return sum(count for outcome, count in self.outcomes.items() if outcome[0] not in "123")

    def percentile(self, share: float) -> float:
        ordered = sorted(self.latencies) or [0.0]
        return round(ordered[math.ceil(share * len(ordered)) - 1], 4)

    def to_json(self) -> Json:
        return {
            "runs": self.runs,
            "requests": self.outcomes.total(),
            "failures": self.failures,
            "outcomes": dict(sorted(self.outcomes.items())),
            "duration": round(self.duration, 3),
            "p50_duration": self.percentile(0.5),
            "p95_duration": self.percentile(0.95),
            "verdicts": dict(self.verdicts.most_common()),
            "results": [asdict(each) for each in self.judged],
            "notes": list(self.notes),
        }


@dataclass(frozen=True)
class Script:
    """The requests of one recorded run, which are sent in order."""

    recording: Cassette
    """Without the agent's own exchanges."""
    digest: str


def load_scripts(paths: Iterable[str]) -> list[Script]:
    scripts = [_script(file) for path in map(Path, paths) for file in _inbound_files(path)]
    if not any(each.recording.inbound for each in scripts):
        raise ReplayError(
            "there are no requests to send. Record some with `replay record --inbound` or `replay proxy`."
        )
    return [each for each in scripts if each.recording.inbound]


def _script(file: Path) -> Script:
    cassette, above = load(file), file.resolve().parent.parent / file.name
    if not cassette.inbound and file.resolve().parent.name == INBOUND and above.is_file():
        cassette = replace(load(above), inbound=cassette.exchanges)
    return Script(
        replace(cassette, exchanges=(), inbound=cassette.inbound or cassette.exchanges), digest(cassette)
    )


def _inbound_files(path: Path) -> list[Path]:
    """Never the agent's own requests, which would repeat its effects."""
    if not path.is_dir():
        return [path]
    if path.resolve().name == INBOUND:
        return sorted(path.glob("*.cassette"))
    apart = {each.name: each for each in path.glob(f"{INBOUND}/*.cassette")}
    whole = (each for each in path.glob("*.cassette") if each.name not in apart and load(each).inbound)
    return sorted([*apart.values(), *whole], key=lambda each: each.name)


def drive(scripts: Sequence[Script], plan: Load, server: Server | None = None) -> Tally:
    """A run that has to wait for room begins late, and the later ones do not bunch up to catch up."""
    address = agent_address(plan.url)
    tally, lock, room = Tally(), threading.Lock(), threading.Semaphore(plan.concurrency)
    batch, began = secrets.token_hex(3), time.monotonic()
    end, due = began + (plan.duration or math.inf), began

    def count(outcome: str, seconds: float) -> None:
        with lock:
            tally.outcomes[outcome] += 1
            tally.latencies.append(seconds)

    def play(script: Script, name: str) -> None:
        try:
            playing = _Run(script, name, address, plan, count).play
            if server:
                server.judge(name, script.digest, playing)
            else:
                playing()
        finally:
            room.release()

    runs = plan.count or (None if plan.duration else len(scripts))
    with ThreadPoolExecutor(plan.concurrency) as pool:
        for script in itertools.islice(itertools.cycle(scripts), runs):
            room.acquire()
            if (due := max(due, time.monotonic())) >= end:
                break
            time.sleep(max(0.0, due - time.monotonic()))
            tally.runs += 1
            pool.submit(play, script, f"drive-{batch}-{tally.runs}")
            due += 1 / plan.rate
    tally.duration = time.monotonic() - began
    if server:
        tally.judged, tally.notes = server.judged, list(server.notes)
    return tally


class _Run:
    def __init__(
        self, script: Script, name: str, address: Address, plan: Load, count: Callable[[str, float], None]
    ) -> None:
        self._recording, self._name, self._address = script.recording, name, address
        self._plan, self._count = plan, count
        self._following = Following(script.recording, os.environ)

    def play(self) -> list[Exchange]:
        """Gives the exchanges that are the agent's answer, up to the first that failed."""
        self._began = time.monotonic()
        visits = {visit.number: visit for visit in visits_in(self._recording)}
        answers, has_given_up = [], False
        for number in range(1, len(self._recording.inbound) + 1):
            got = self._send(number)
            if (visit := visits.get(number)) and not has_given_up:
                answers.append(got := self._polled(visit, got))
                has_given_up = has_failed(visit.exchange.response, got.response)
        return answers

    def _polled(self, visit: Visit, got: Exchange) -> Exchange:
        """Asks again for as long as the answer is one with which the recorded client had gone on asking."""
        waiting = set(map(gist, visit.polls)) - {gist(visit.exchange)}
        waited = visit.exchange.started - (*visit.polls, visit.exchange)[0].started
        deadline = time.monotonic() + min(waited + PATIENCE, self._plan.timeout)
        while waiting and gist(got) in waiting and time.monotonic() < deadline:
            time.sleep(max(_POLL_SECONDS, waited / len(visit.polls)))
            got = self._send(visit.number)
        return got

    def _send(self, number: int) -> Exchange:
        recorded, plan, sent = self._recording.inbound[number - 1].request, self._plan, time.monotonic()
        request = addressed(self._following.request(recorded), self._address, self._name)
        kept = request.headers.without(*(name for name, _ in plan.headers))
        fields = [*(each for each in kept if not PLACEHOLDER.search(each[1])), *plan.headers]
        try:
            got = send(replace(request, headers=Headers.of(fields)), plan.timeout, MAX_BODY_BYTES)
            outcome, response = str(got.status), plain_response(got, request.method)
        except (NoAnswer, BodyTooLarge) as error:
            outcome = _NO_STATUS.get(type(error), "no answer")
            response = Response(0, ending=Ending.STALL if isinstance(error, TimedOut) else Ending.RESET)
        self._count(outcome, seconds := time.monotonic() - sent)
        served = Served(Label.EXACT, number, self._following.note(number, response))
        return Exchange(recorded, replace(response, at=seconds), sent - self._began, served=served)
