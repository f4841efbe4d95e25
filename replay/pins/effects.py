"""A run's writes, held against those that a pin says are right."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from replay.judge.case import Case
from replay.judge.change import Change, Kind
from replay.judge.conduct import conduct
from replay.judge.rules import Rules
from replay.settings.pin import RightEffect
from replay.trace.selector import selects
from replay.trace.steps import Effect
from replay.traffic.jsonvalue import Json, brief


@dataclass(frozen=True)
class Mismatch:
    wrong: tuple[Effect, ...]
    missing: tuple[RightEffect, ...]

    @property
    def changes(self) -> list[Change]:
        wrong = ((each, f"{brief(each.body, 200)} is not among the right effects") for each in self.wrong)
        return [
            *(Change(Kind.EFFECT_ADDED, each.title, detail, step=each.number) for each, detail in wrong),
            *(
                Change(Kind.EFFECT_MISSING, e.call, f"{brief(e.body, 200)} was never done")
                for e in self.missing
            ),
        ]


def incident_rules(right: Sequence[RightEffect]) -> Rules:
    """The right effects take the baseline's place. The agent may say what it likes, but not crash."""

    def effects(case: Case) -> Iterator[Change]:
        yield from mismatch(case.trace.writes, right).changes
        if crash := case.crash:
            yield Change(Kind.EXIT_CHANGED, "exit status", crash.text)

    return Rules((effects, conduct))


def mismatch(writes: Sequence[Effect], right: Sequence[RightEffect]) -> Mismatch:
    """Each right effect accounts for one write."""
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
    is_call = selects([right.call], write)
    return is_call and (not right.body or _holds(write.body, right.body))


def _holds(value: Json, wanted: Json) -> bool:
    if isinstance(value, dict) and isinstance(wanted, dict):
        return all(key in value and _holds(value[key], each) for key, each in wanted.items())
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)
