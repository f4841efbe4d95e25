"""Sends recorded requests to an agent's service, at a rate and a concurrency."""

import itertools
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from replay.cassette.redact.placeholders import PLACEHOLDER
from replay.errors import ReplayError
from replay.runner.http_client import NoAnswer, TimedOut, Unsendable, send
from replay.staging.live.archive import INBOUND
from replay.staging.outbound import Address
from replay.staging.runs import RUN_HEADER
from replay.store.cassettes import load
from replay.traffic.http import TRANSFER_HEADERS, Headers, Request
from replay.traffic.jsonvalue import Json

type Script = Sequence[Request]
"""The requests of one recorded run, which are sent in order."""

# These tie a request to the recorded run, host or trace.
_STALE_HEADERS = ("host", "expect", "traceparent", "tracestate", RUN_HEADER, *TRANSFER_HEADERS)
_NO_STATUS = {TimedOut: "timeout", Unsendable: "unsendable", NoAnswer: "no answer"}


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
        }


def load_scripts(paths: Iterable[str]) -> list[Script]:
    files = [file for path in map(Path, paths) for file in _inbound_files(path)]
    scripts: list[Script] = [[each.request for each in load(file).exchanges] for file in files]
    if not any(scripts):
        raise ReplayError(
            "there are no requests to send. Record some with `replay proxy --record --inbound`."
        )
    return [script for script in scripts if script]


def _inbound_files(path: Path) -> list[Path]:
    """Never the agent's own requests, which lie one folder up and would repeat its effects."""
    if not path.is_dir():
        return [path]
    return sorted((path if path.resolve().name == INBOUND else path / INBOUND).glob("*.cassette"))


def drive(scripts: Sequence[Script], plan: Load) -> Tally:
    """A run that has to wait for room begins late, and the later ones do not bunch up to catch up."""
    if not (address := Address.of(plan.url)):
        raise ReplayError(
            f"{plan.url!r} is not the agent's address. Write one such as http://127.0.0.1:9000."
        )
    tally, lock, room = Tally(), threading.Lock(), threading.Semaphore(plan.concurrency)
    batch, began = secrets.token_hex(3), time.monotonic()
    end, due = began + (plan.duration or math.inf), began

    def play(script: Script, name: str) -> None:
        try:
            for request in script:
                sent = time.monotonic()
                outcome = _outcome(request, name, address, plan)
                seconds = time.monotonic() - sent
                with lock:
                    tally.outcomes[outcome] += 1
                    tally.latencies.append(seconds)
        finally:
            room.release()

    count = plan.count or (None if plan.duration else len(scripts))
    with ThreadPoolExecutor(plan.concurrency) as pool:
        for script in itertools.islice(itertools.cycle(scripts), count):
            room.acquire()
            if (due := max(due, time.monotonic())) >= end:
                break
            time.sleep(max(0.0, due - time.monotonic()))
            tally.runs += 1
            pool.submit(play, script, f"drive-{batch}-{tally.runs}")
            due += 1 / plan.rate
    tally.duration = time.monotonic() - began
    return tally


def _outcome(request: Request, name: str, address: Address, plan: Load) -> str:
    kept = request.headers.without(*_STALE_HEADERS, *(name for name, _ in plan.headers))
    fields = [*(each for each in kept if not PLACEHOLDER.search(each[1])), *plan.headers, (RUN_HEADER, name)]
    query = f"?{request.address.query}" if request.address.query else ""
    # Always a path, so that a cassette cannot choose the host.
    path = f"{address.path}/{request.path.lstrip('/')}{query}"
    target = quote(path, "%/?&=+:,;@!$'()*[]~", errors="replace")
    url = f"{address.scheme}://{address.authority}{target}"
    try:
        return str(send(Request(request.method, url, Headers.of(fields), request.body), plan.timeout).status)
    except NoAnswer as error:
        return _NO_STATUS[type(error)]
