"""A run's writes, held against those that a pin says are right."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from replay.model.jsonvalue import Json, brief
from replay.settings.pin import RightEffect
from replay.trace.nature import names_call
from replay.trace.steps import Effect


@dataclass(frozen=True)
class Mismatch:
    wrong: tuple[Effect, ...]
    missing: tuple[RightEffect, ...]

    @property
    def lines(self) -> list[str]:
        return [
            *(f"{each.title} {brief(each.body, 200)} is not among the right effects" for each in self.wrong),
            *(f"{each.call} {brief(each.body, 200)} was never done" for each in self.missing),
        ]


def mismatch(attempts: Iterable[Effect], right: Sequence[RightEffect]) -> Mismatch:
    """Each right effect accounts for one write. Repeats under one idempotency key are one write."""
    done: dict[object, Effect] = {}
    for index, effect in enumerate(attempts):
        if effect.committed:
            is_repeatable = effect.idempotency_key or effect.is_idempotent
            same = (effect.method, effect.url, effect.tool, effect.idempotency_key, repr(effect.body))
            done.setdefault(same if is_repeatable else index, effect)
    writes = list(done.values())
    fitting = [[at for at, each in enumerate(right) if _fits(write, each)] for write in writes]
    holders: dict[int, int] = {}

    def place(write: int, tried: set[int]) -> bool:
        """A loose entry must not take the only write that a strict one fits, so writes may be moved."""
        for at in sorted(fitting[write], key=holders.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in holders or place(holders[at], tried):
                    holders[at] = write
                    return True
        return False

    wrong = tuple(write for number, write in enumerate(writes) if not place(number, set()))
    return Mismatch(wrong, tuple(each for at, each in enumerate(right) if at not in holders))


def _fits(write: Effect, right: RightEffect) -> bool:
    is_call = names_call([right.call], write.tool, write.request)
    return is_call and (not right.body or _holds(write.body, right.body))


def _holds(value: Json, wanted: Json) -> bool:
    if isinstance(value, dict) and isinstance(wanted, dict):
        return all(key in value and _holds(value[key], each) for key, each in wanted.items())
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)
