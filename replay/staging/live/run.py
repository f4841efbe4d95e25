"""A run on live traffic, and what is remembered of it."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from replay.faults.mutation.trigger import Trigger
from replay.judge.checks.policy import Gate
from replay.runner.proxy.recording.capture import Capture, stored_form
from replay.staging.control.active_faults import Armed
from replay.staging.runs import RunSummary, RunTags
from replay.trace.steps import Step
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange, Label, Served
from replay.traffic.http import Ending, Request
from replay.traffic.wire.compression import BodyTooLarge
from replay.traffic.wire.transfer import plain_request


@dataclass(eq=False)
class Call:
    """One request, from its arrival to its end."""

    capture: Capture
    is_inbound: bool = False
    """A request to the agent, not one of the agent's."""
    ending: Ending | None = None
    """None while it is under way."""
    wire: Exchange | None = None
    """All that crossed the wire, once it has ended."""
    answered: Exchange | None = None
    """What the agent got, if Replay answered in the upstream's place."""
    edit: Edit | None = None
    step: Step | None = None
    """The request, classed and tied to its tool, once something has asked for that."""
    key: int | None = None
    """Equal for a request and its retries, once something has asked for that."""
    arrived: float = field(default_factory=time.monotonic)
    size: int = 0
    """The bytes that it holds."""
    run: "LiveRun | None" = None
    """Where it belongs, as far as is known. Later traffic may show that this is another."""

    @property
    def order(self) -> int:
        return round(self.arrived * 1e6)

    @property
    def heard_at(self) -> float:
        return self.capture.heard_at

    def started(self, began: float) -> float:
        return max(0.0, self.arrived - began)

    @cached_property
    def request(self) -> Request:
        sent = self.capture.exchange(Ending.STALL).request
        try:
            return plain_request(sent)
        except BodyTooLarge:
            return sent

    def settle(self, ending: Ending) -> None:
        # Taken now, since an exchange with no response is timed by this moment.
        self.wire = self.capture.exchange(ending)
        self.ending = ending

    def exchange(self) -> Exchange:
        """As the agent has seen it so far, with its secrets."""
        if self.answered:
            return self.answered
        wire = self.wire or self.capture.exchange(Ending.STALL)
        try:
            return stored_form(wire)
        except BodyTooLarge:
            self.capture.too_large = True
            return replace(wire, response=replace(wire.response, chunks=()))


@dataclass(eq=False)
class LiveRun:
    tags: RunTags
    is_named: bool
    """If not, it stands for all of one client's unnamed traffic, which may never end."""
    began: float = field(default_factory=time.monotonic)
    created: float = field(default_factory=time.time)
    last_seen: float = field(default_factory=time.monotonic)
    calls: list[Call] = field(default_factory=list)
    """Those of its current part. A long run is dealt with in parts, so that memory stays flat."""
    size: int = 0
    under_way: int = 0
    ended_calls: int = 0
    parts: int = 0
    earlier: RunSummary | None = None
    """Over the parts that are dealt with."""
    trigger: Trigger | None = None
    first_models: dict[int, str] = field(default_factory=dict)
    """The model to which each question was first put. Any other is a fallback."""
    standing: tuple[Armed, Edit] | None = None
    """An edit that goes on acting on the model's later requests."""
    gate: Gate | None = None
    keys: list[Hashable] = field(default_factory=list)
    """Under which it is open, and then any further ones that have proved to mean it."""

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def cassette(self, calls: Sequence[Call]) -> Cassette:
        """With its secrets. Exchanges that met a fault say so, as in a replayed run."""
        exchanges, edits = [], list[Edit]()
        for number, call in enumerate(calls, 1):
            exchange = replace(call.exchange(), started=call.started(self.began))
            if call.edit:
                served = Served(Label.EXACT, edit=len(edits), committed=call.edit.committed)
                exchange = replace(exchange, served=served)
                edits.append(replace(call.edit, exchange=number, response=exchange.response, asks=None))
            exchanges.append(exchange)
        return Cassette(tuple(exchanges), edits=tuple(edits), created=self.created)
