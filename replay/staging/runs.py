"""Which run a request belongs to, and what became of a run."""

import base64
import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple
from urllib.parse import unquote

from replay.cassette.redact.names import is_secret_variable
from replay.settings.prices import Price
from replay.trace.nature import Nature
from replay.trace.steps import Step, Trace
from replay.traffic.conversation import Stop
from replay.traffic.exchange import Label
from replay.traffic.http import Ending, Headers

RUN_HEADER = "Replay-Run"
TASK_HEADER = "Replay-Task"
TENANT_HEADERS = ("Replay-Tenant", "X-Tenant-Id", "X-Tenant")
_RUN, _TASK, *_TENANTS = map(str.lower, (RUN_HEADER, TASK_HEADER, *TENANT_HEADERS))
_TAGGING_HEADERS = frozenset({_RUN, _TASK, *_TENANTS, "traceparent", "proxy-authorization"})
MAX_NAME_LENGTH = 200
MAX_ANSWER_LENGTH = 4000

# Only where a base URL can end: further on, `/run/7` is the upstream's own path.
_BASE_URL_END = re.compile(r"((?:/(?:api|openai|v\d\w*))*)/run/([^/?]+)")
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


class RunTags(NamedTuple):
    """What a request says of its run. Each is a stranger's text, and empty if it was not given."""

    name: str = ""
    task: str = ""
    tenant: str = ""
    traceparent: str = ""

    @property
    def trace_id(self) -> str:
        return self.traceparent[3:35]

    def filled_from(self, other: "RunTags") -> "RunTags":
        """A run keeps the first value that any of its requests gave for each tag."""
        return RunTags(
            self.name or other.name,
            self.task or other.task,
            self.tenant or other.tenant,
            self.traceparent or other.traceparent,
        )


def tags_of(headers: Headers, tunnel_headers: Headers | None = None, base_url_name: str = "") -> RunTags:
    """The header names the run, or else the base URL, or else the proxy user name."""
    said: dict[str, str] = {}
    for name, value in headers.fields:
        if (name := name.lower()) in _TAGGING_HEADERS:
            said[name] = f"{said[name]}, {value}" if said.get(name) else value
    if not (run := said.pop(_RUN, "").strip() or base_url_name):
        tunnel = tunnel_headers.get("proxy-authorization") if tunnel_headers else ""
        logins = filter(None, (said.get("proxy-authorization"), tunnel))
        run = next(filter(None, map(basic_login, logins)), ("", ""))[0]
    if not said:
        return RunTags(_bounded(run))
    traceparent = said.get("traceparent", "").strip().lower()
    return RunTags(
        _bounded(run),
        _bounded(said.get(_TASK, "").strip()),
        _bounded(next(filter(None, map(said.get, _TENANTS)), "").strip()),
        traceparent if _TRACEPARENT.fullmatch(traceparent) else "",
    )


def split_base_url(target: str) -> tuple[str, str]:
    """`/run/a/v1/messages` as `("a", "/v1/messages")`. Only for clients that use Replay as a base URL."""
    found = _BASE_URL_END.match(target)
    if not found:
        return "", target
    rest = found[1] + target[found.end() :]
    return unquote(found[2]), rest if rest.startswith("/") else f"/{rest}"


def basic_login(authorization: str) -> tuple[str, str] | None:
    scheme, _, encoded = authorization.strip().partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        user, _, password = base64.b64decode(encoded).decode("utf-8", "replace").partition(":")
    except ValueError:
        return None
    return user, password


def secret_variables() -> dict[str, str]:
    """For each run's redactor, which would otherwise read the whole environment."""
    return {name: value for name, value in os.environ.items() if is_secret_variable(name) or "://" in value}


def file_stem(name: str) -> str:
    """Safe on every file system, and different for different names, even where letter case is ignored."""
    readable = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60] or "run"
    return f"{readable}-{_digest(name)}"


def _bounded(text: str) -> str:
    return text if len(text) <= MAX_NAME_LENGTH else f"{text[: MAX_NAME_LENGTH - 13]}-{_digest(text)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:12]


class RunState(StrEnum):
    OPEN = "open"
    COMPLETED = "completed"
    FAILED = "failed"
    ORPHANED = "orphaned"
    """It went quiet in mid-task."""


@dataclass(frozen=True, slots=True)
class TrailStep:
    """One place on the way from a fault to its effect."""

    role: str
    """`fault`, `reached`, `effect` or `output`."""
    text: str


@dataclass(frozen=True)
class RunSummary:
    name: str
    state: RunState
    started: float
    ended: float
    """In Unix time, like `started`. For an open run, the end of its latest exchange."""
    task: str = ""
    tenant: str = ""
    models: tuple[str, ...] = ()
    """Those that were asked, in order. One that was asked twice in a row stands once."""
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars; None if a model has no known price, or an answer did not state its usage."""
    tool_calls: int = 0
    tool_errors: int = 0
    retries: int = 0
    answer: str = ""
    faults: tuple[str, ...] = ()
    """The spec of each fault that it met, once for each firing."""
    traceparent: str = ""
    verdict: str | None = None
    fails: bool | None = None
    """As the judge has it. None if there is no verdict, or an undecided one."""
    reason: str = ""
    trail: tuple[TrailStep, ...] = ()

    @property
    def duration(self) -> float:
        return self.ended - self.started

    def of_another(self, tags: RunTags, started: float, ended: float) -> "RunSummary":
        """For a run that went the same way. `replace` would take a tenth of a server's time."""
        twin, fields = object.__new__(RunSummary), vars(self).copy()
        fields["name"], fields["task"], fields["tenant"], fields["traceparent"] = tags
        fields["started"], fields["ended"] = started, ended
        object.__setattr__(twin, "__dict__", fields)
        return twin


def summarise(
    tags: RunTags,
    trace: Trace,
    *,
    over: bool,
    verdict: str | None = None,
    prices: Mapping[str, Price] | None = None,
) -> RunSummary:
    """`over` says that no more is expected. A cassette with an outcome is over in any case."""
    cassette, steps = trace.cassette, trace.compared_steps
    tools = [step for step in steps if step.nature in (Nature.READ, Nature.EFFECT)]
    turns = [step.decoded.turn for step in trace.model_steps]
    cost, gap = trace.bill.dollars(prices)
    lengths = [exchange.ended for exchange in cassette.exchanges]
    lengths.append(cassette.outcome.duration if cassette.outcome else 0.0)
    return RunSummary(
        name=tags.name,
        state=_state(trace, over),
        started=cassette.created,
        ended=cassette.created + max(lengths),
        task=tags.task,
        tenant=tags.tenant,
        models=tuple(model for model, _ in groupby(step.decoded.model for step in trace.model_steps)),
        requests=len(steps),
        input_tokens=sum(turn.usage.input_tokens for turn in turns),
        output_tokens=sum(turn.usage.output_tokens for turn in turns),
        cost=None if gap else cost,
        tool_calls=len(tools),
        tool_errors=sum(not step.decoded.succeeded for step in tools),
        retries=trace.retries,
        answer=turns[-1].said[:MAX_ANSWER_LENGTH] if turns else "",
        faults=tuple(spec for step in steps for spec in faults_at(trace, step)),
        traceparent=tags.traceparent,
        verdict=verdict,
    )


def faults_at(trace: Trace, step: Step) -> tuple[str, ...]:
    served = step.decoded.exchange.served
    return () if served is None or served.edit is None else trace.cassette.edits[served.edit].specs


def _state(trace: Trace, over: bool) -> RunState:
    outcome, steps = trace.cassette.outcome, trace.model_steps or trace.compared_steps
    last = steps[-1].decoded if steps else None
    is_closing = last is not None and last.succeeded and last.turn.is_closing
    answered = is_closing and not _is_cut(steps[-1], trace)
    if outcome:
        if outcome.stopped == "timeout":
            return RunState.ORPHANED
        is_clean = outcome.exit_code == 0 and not outcome.stopped
        return RunState.COMPLETED if is_clean and (answered or last is None) else RunState.FAILED
    if answered and (over or trace.model_steps):
        return RunState.COMPLETED
    if not over:
        return RunState.OPEN
    if last is None or (last.succeeded and not is_closing) or last.response.ending is Ending.STALL:
        return RunState.ORPHANED
    return RunState.FAILED


def _is_cut(step: Step, trace: Trace) -> bool:
    """Whether an answer that arrived whole stops short, unless that is how it was recorded."""
    turn, served = step.decoded.turn, step.served
    if step.nature is not Nature.MODEL or (step.label is Label.EXACT and not step.was_edited):
        return False
    if trace.baseline and served and served.source:
        recorded = trace.baseline.step(served.source).decoded.turn
        if (turn.said, turn.stop) == (recorded.said, recorded.stop):
            return False
        if len(turn.said.strip()) < len(recorded.said.strip()) and recorded.said.startswith(turn.said):
            return True
    return turn.stop in (Stop.LENGTH, Stop.REFUSAL) or not (turn.said.strip() or turn.calls)
