"""When an edit fires. One trigger keeps the counts of one run."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from random import Random
from typing import Protocol

from replay.traffic.edit import Schedule


class Scheduled(Protocol):
    @property
    def rule(self) -> int: ...
    @property
    def schedule(self) -> Schedule: ...
    @property
    def seed(self) -> int: ...


class Trigger:
    def __init__(self, everything: Iterable[Scheduled]) -> None:
        self._unfired_stages = {each.schedule.stage for each in everything}
        self._requests: Counter[int] = Counter()
        self._attempts: Counter[Hashable] = Counter()
        self._firings: Counter[tuple[int, Hashable]] = Counter()
        self._first_fired: dict[int, float] = {}

    def choose(self, candidates: Sequence[Scheduled], exchange: Hashable, now: float) -> int | None:
        """Counts one request for the exchange, and gives the index of the first candidate that fires."""
        self._attempts[exchange] += 1
        self._requests.update({candidate.rule for candidate in candidates})
        for index, candidate in sorted(enumerate(candidates), key=lambda pair: pair[1].schedule.stage):
            if self._is_due(candidate, exchange, now):
                self._firings[candidate.rule, exchange] += 1
                self._first_fired.setdefault(candidate.rule, now)
                self._unfired_stages.discard(candidate.schedule.stage)
                return index
        return None

    def _is_due(self, candidate: Scheduled, exchange: Hashable, now: float) -> bool:
        rule, schedule = candidate.rule, candidate.schedule
        is_over = (
            schedule.duration is not None and now >= self._first_fired.get(rule, now) + schedule.duration
        )
        # The draw leaves out the rule's number, so that a spec fires alike alone and among others.
        draw = f"{candidate.seed}:{exchange}:{self._attempts[exchange]}:{schedule.p}"
        return (
            (schedule.times is None or self._firings[rule, exchange] < schedule.times)
            and self._requests[rule] > schedule.after
            and schedule.nth in (None, self._requests[rule])
            and now >= schedule.start
            and not is_over
            and all(stage >= schedule.stage for stage in self._unfired_stages)
            and (schedule.p >= 1 or Random(draw).random() < schedule.p)
        )
