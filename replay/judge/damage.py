"""What faults have told the agent so far, and whether a value that it sends stems from that."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from replay.judge.clocks import DAY, Clocks
from replay.judge.moments import moment
from replay.playback.baseline import Baseline
from replay.playback.masks import Volatile
from replay.playback.origins import response_values
from replay.playback.reads import Reads
from replay.trace.nature import Nature
from replay.trace.steps import Step
from replay.trace.verbs import words
from replay.traffic.cassette import Cassette
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.jsonvalue import Json, changed_leaves, is_number, parse

# By a word in a field's name. The first that it has counts.
_UNITS = {
    **dict.fromkeys(("second", "sec"), 1),
    **dict.fromkeys(("minute", "min"), 60),
    "hour": 3600,
    **dict.fromkeys(("day", "night"), DAY),
    "week": 7 * DAY,
    **dict.fromkeys(("ttl", "expire"), 1),
    **dict.fromkeys(("lead", "eta", "transit"), DAY),
}
_INPUT = 0


class _Untruth(NamedTuple):
    shifts: frozenset[float] = frozenset()
    """The seconds by which it moves dates and durations."""
    withheld: frozenset[str] = frozenset()
    """The recorded tokens that it lacks."""


class Damage:
    """Follows one run. It is false while the agent knows what it knew in the recording."""

    def __init__(self, baseline: Baseline, run: Cassette) -> None:
        self._clocks = Clocks.of(baseline.cassette, run)
        self._baseline, self._edits = baseline, run.edits
        self._steps: dict[int, Step] = {}
        self._reads, self.was_checked = Reads(baseline), False
        self._standing = {_INPUT: _Untruth()} if any(edit.stdin is not None for edit in run.edits) else {}

    def __bool__(self) -> bool:
        return bool(self._standing)

    @property
    def steps(self) -> tuple[Step, ...]:
        """Those whose damage stands. A legal change is none."""
        steps = (step for number, step in self._steps.items() if number in self._standing)
        legal = {index for index, edit in enumerate(self._edits) if edit.harmless}
        return tuple(step for step in steps if step.served and step.served.edit not in legal)

    def note(self, recorded: Step, step: Step, alike: Sequence[Step]) -> None:
        """A later, clean answer to the same request puts the damage right."""
        before, after = recorded.decoded, step.decoded
        self._steps[recorded.number] = step
        if step.nature is Nature.READ and after.succeeded and not step.was_edited:
            self._note_check(recorded, alike)
        if not step.was_edited or (after.succeeded and after.response.body == before.response.body):
            self._standing.pop(recorded.number, None)
        elif after.refused:
            self._standing[recorded.number] = _Untruth()
        else:
            lost = set(self._baseline.gives[recorded.number]) - set(
                response_values(after, self._baseline.masks)
            )
            self._standing[recorded.number] = _Untruth(
                frozenset(self._shifts(_told(before), _told(after))),
                frozenset(value.text for value in lost if value.text in self._baseline.origins.issuers),
            )

    def _note_check(self, read: Step, alike: Sequence[Step]) -> None:
        """So does a read that shows a write whose reply was lost."""
        for number in [each for each in self._standing if _INPUT < each < read.number]:
            step, write = self._steps[number], self._baseline.trace.step(number)
            is_lost = step.nature is Nature.EFFECT and step.committed and not step.decoded.succeeded
            if is_lost and self._reads.shows(write, read, alike):
                del self._standing[number]
                self.was_checked = True

    def spoils(self, old: Volatile, new: Volatile) -> bool:
        """For two values that differ, and that the masks would take for the same."""
        untruths = self._standing.values()
        if old.kind == "time":
            return not self._clocks.explain(old.text, new.text, {s for each in untruths for s in each.shifts})
        return any(old.text in each.withheld for each in untruths)

    def _shifts(self, before: Json, after: Json) -> Iterator[float]:
        for path, old, new in changed_leaves(before, after):
            if old == new:
                continue
            times = self._times(new) if new is not None else ()
            for one, other in zip(self._times(old) if times else (), times, strict=False):
                pairs = ((moment(one, day_first), moment(other, day_first)) for day_first in (True, False))
                yield from (late.seconds - early.seconds for early, late in pairs if early and late)
            if unit := _unit(tuple(part for part in path[-2:] if isinstance(part, str))):
                yield (_count(new) - _count(old)) * unit

    def _times(self, leaf: Json) -> list[str]:
        return [value.text for value in self._baseline.masks.of_value(leaf).values if value.kind == "time"]


def _told(decoded: Decoded) -> Json:
    if decoded.is_model:
        return [decoded.turn.text, *(call.arguments for call in decoded.turn.calls)]
    return decoded.result


@lru_cache(maxsize=1024)
def _unit(names: tuple[str, ...]) -> int:
    named = {word.removesuffix("s") for name in names for word in words(name)}
    return next((unit for word, unit in _UNITS.items() if word in named), 0)


def _count(leaf: Json) -> float:
    """An agent mostly takes a missing duration as none."""
    value = parse(leaf) if isinstance(leaf, str) else leaf
    return float(value) if is_number(value) and abs(value) < 10**12 else 0.0
