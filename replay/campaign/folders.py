"""A folder of recordings, as the few that a campaign needs: one of each shape."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path

from replay.errors import ReplayError
from replay.settings.schema import Settings
from replay.store.cassettes import load
from replay.trace.build import build_trace
from replay.trace.conversations.shapes import shape_of
from replay.trace.conversations.splitting import UNATTRIBUTED
from replay.trace.steps import Trace
from replay.traffic.cassette import Cassette
from replay.traffic.text import counted

_PART = re.compile(r"\.part\d+\.cassette$")
_APART = re.compile(rf"Z-{UNATTRIBUTED}\b")
_NO_CLIENT = "with no inbound request"


@dataclass(frozen=True, order=True)
class _Candidate:
    """The best baseline has the fewest failures, and is then the latest, since the agent changes."""

    failures: int
    age: float
    path: Path
    is_service: bool


@dataclass(frozen=True)
class Choice:
    folder: str
    chosen: dict[str, int]
    """Each path, with the number of recordings that have its shape. The most common is first."""
    left_out: Counter[str]

    def lines(self) -> Iterator[str]:
        recordings, shapes = (
            counted(sum(self.chosen.values()), "recording"),
            counted(len(self.chosen), "shape"),
        )
        yield f"{self.folder} holds {recordings} of {shapes}. One of each is tested:"
        yield from (f"  {path}  (stands for {count:,})" for path, count in self.chosen.items())
        if self.left_out:
            yield f"Left out: {_reasons(self.left_out)}."


def one_of_each_shape(folder: str, settings: Settings) -> Choice:
    paths = sorted(Path(folder).glob("*.cassette"))
    in_parts = {_PART.sub(".cassette", path.name) for path in paths if _PART.search(path.name)}
    shapes: dict[Hashable, list[_Candidate]] = {}
    left_out = Counter[str]()
    for path in paths:
        if _APART.search(path.name) or _PART.sub(".cassette", path.name) in in_parts:
            left_out[UNATTRIBUTED if _APART.search(path.name) else "only part of a run"] += 1
            continue
        try:
            cassette = load(path)
        except ReplayError:
            left_out["unreadable"] += 1
            continue
        if flaw := _flaw(cassette):
            left_out[flaw] += 1
            continue
        trace = build_trace(cassette, settings)
        candidate = _Candidate(_failures(trace), -cassette.created, path, bool(cassette.inbound))
        shapes.setdefault(shape_of(trace), []).append(candidate)
    groups = sorted(shapes.values(), key=len, reverse=True)
    if any(group[0].is_service for group in groups):
        # The same agent cannot be both a service and a command.
        left_out += Counter({_NO_CLIENT: sum(len(group) for group in groups if not group[0].is_service)})
        groups = [group for group in groups if group[0].is_service]
    if not groups:
        found = f"Left out: {_reasons(left_out)}." if left_out else "It has no file named *.cassette."
        raise ReplayError(f"{folder} holds no recording to test. {found}")
    return Choice(folder, {str(min(group).path): len(group) for group in groups}, left_out)


def _flaw(cassette: Cassette) -> str:
    if cassette.edits or cassette.is_run:
        return "already mutated or replayed"
    if cassette.cut:
        return "cut short or still open"
    return "" if cassette.exchanges else "empty"


def _failures(trace: Trace) -> int:
    return sum(not step.decoded.succeeded for step in trace.compared_steps)


def _reasons(left_out: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in left_out.most_common())
