"""A run on live traffic, and what is remembered of it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from replay.faults.mutation.trigger import Trigger
from replay.judge.checks.policy import Gate
from replay.staging.control.active_faults import Armed
from replay.staging.live.calls import Call
from replay.staging.runs import RunSummary, RunTags
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Edit
from replay.traffic.exchange import Label, Served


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

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def cassette(self, calls: Sequence[Call]) -> Cassette:
        """With its secrets. Exchanges that met a fault say so, as in a replayed run."""
        exchanges, edits = [], list[Edit]()
        for number, call in enumerate(calls, 1):
            exchange = call.exchange()
            if call.edit:
                served = Served(Label.EXACT, edit=len(edits), committed=call.edit.committed)
                exchange = replace(exchange, served=served)
                edits.append(replace(call.edit, exchange=number, response=exchange.response, asks=None))
            exchanges.append(exchange)
        return Cassette(tuple(exchanges), edits=tuple(edits), created=self.created)
