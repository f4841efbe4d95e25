"""Where a run left something else than clean runs do."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from replay.judge.state.reading import COMMITTED_FILE, Reading
from replay.judge.state.usual import EXISTENCE, Tally, grouped, tally
from replay.judge.state.words import WORD
from replay.trace.inbound import troubled_in
from replay.trace.nature import Nature
from replay.traffic.exchange import Exchange
from replay.traffic.footprint import Delta, Expected, Form, Place, Usual
from replay.traffic.state import How, State, StateChange
from replay.traffic.text import counted

_MOST_PLACES = 100
_MOST_UNITS = 40
_LONGEST_UNIT = 2000
_DIGITS = re.compile(r"\d+")


def compare_state(usual: Usual, run: Reading) -> State:
    groups = grouped(run, run.footprint.history, usual.names)
    own_folders = usual.own_folders | run.own_folders
    bookkeeping = [
        place
        for key, places in groups.items()
        for place in places
        if key not in usual.places
        and (
            not run.is_claimed(place) if key in usual.bookkeeping else run.is_bookkeeping(place, own_folders)
        )
    ]
    set_aside = set(bookkeeping)
    judged = {
        key: kept for key, places in groups.items() if (kept := [p for p in places if p not in set_aside])
    }
    changes: list[StateChange] = []
    by_service: dict[str, list[StateChange]] = {}
    made = []
    asked = {each.served.source for each in run.trace.cassette.inbound if each.served}
    troubled = troubled_in(run.trace.cassette)
    for key in {**judged, **usual.places}:
        places = judged.get(key, [])
        expected = _as_far_as_asked(usual.places.get(key) or _untouched(places[0]), asked)
        done = tally(run, (run.versions(place, bookkeeping) for place in places), expected.templates)
        comparison = _Comparison(run, places[-1] if places else expected.place, expected, done)
        is_new = done.end and not _stood_before(troubled, expected, done)
        if is_new and key in usual.places and any(run.footprint.history[p][-1].after for p in places):
            made.append(key.path if key.is_service else str(places[-1]))
        if change := comparison.change():
            (by_service.setdefault(key.path, []) if key.is_service else changes).append(change)
        elif comparison.reports:
            bookkeeping += places
    changes += [_as_one(name, tables) for name, tables in by_service.items()]
    changes.sort(key=lambda each: (each.how is How.LOST, each.place.endswith(".git"), each.step or 0))
    listed = {*(str(place) for place in bookkeeping if run.end(place)), *run.footprint.unread}
    tools = usual.tools | run.tools_at_work(place for places in judged.values() for place in places)
    return State(
        tuple(changes[:_MOST_PLACES]),
        tuple(sorted(listed)[:_MOST_PLACES]),
        tuple(run.footprint.left_out),
        tuple(sorted(tools)),
        tuple(dict.fromkeys(made))[:_MOST_PLACES],
    )


def _as_one(service: str, tables: Iterable[StateChange]) -> StateChange:
    """A service is one place. Its first change tells what went wrong."""
    changes = sorted(tables, key=lambda each: (each.how is How.LOST, each.step or 0, each.place))
    expected = "\n".join(each.expected for each in changes if each.expected)
    got = "\n".join(each.got for each in changes if each.got)
    return replace(changes[0], place=service, expected=expected, got=got)


def _as_far_as_asked(expected: Expected, asked: Container[int | None]) -> Expected:
    """A service owes nothing of what it would have written for requests that it was never sent."""
    if (unsent := min((n for n in expected.earlier if n not in asked), default=None)) is None:
        return expected
    end = expected.earlier[unsent]
    is_ordered = expected.is_ordered and end.added == expected.added
    return replace(expected, end=end.delta, added=end.added, removed=end.removed, is_ordered=is_ordered)


def _stood_before(request: Exchange | None, expected: Expected, done: Tally) -> bool:
    end = expected.earlier.get(request.served.source or 0) if request and request.served else None
    return end is not None and _net(end.added, end.removed) == _net(done.added, done.removed)


def _untouched(place: Place) -> Expected:
    return Expected(place, None, (), (), Counter(), Counter(), (), False, {})


class _Comparison:
    """Of one place."""

    def __init__(self, run: Reading, place: Place, expected: Expected, done: Tally) -> None:
        self._run, self._place, self._expected, self._done = run, place, expected, done
        self._added, self._removed = _net(done.added, done.removed)
        self._wanted, self._unwanted = _net(expected.added, expected.removed)
        self._surplus = self._added - expected.may_add
        self._destroyed = self._removed - expected.may_remove
        outcome = run.trace.cassette.outcome
        self._is_over = not (outcome and outcome.stopped)
        self._has_failed = self._is_over and bool(outcome and outcome.exit_code)

    def change(self) -> StateChange | None:
        surplus = self._surplus - self.reports
        lost = (self._wanted - self._added) + (self._unwanted - self._removed)
        # What clean runs only write for a while, and this one left there.
        kept = (self._added - self._wanted - self._surplus) + (
            self._removed - self._unwanted - self._destroyed
        )
        if surplus or self._destroyed:
            if not self._destroyed and all(key in self._wanted for key in surplus):
                how = How.REPEATED
            else:
                is_instead = self._expected.end and (lost or self._destroyed)
                how = How.WRONG if is_instead else How.EXTRA
            return self._as(how, surplus + self._destroyed)
        if kept and self._went_back():
            return self._as(How.WRONG, lost + kept)
        if lost or kept:
            return self._as(How.LOST, lost + kept) if self._is_over else None
        return self._as(How.WRONG, self._added) if self._is_misplaced() else None

    def _went_back(self) -> bool:
        """It had written what should stay, and then put an earlier step's content over that."""
        missing = self._wanted - self._added
        had_it = any((key, self._wanted[key]) in self._done.arrivals for key in missing)
        return had_it and self._is_over and not self._has_failed

    @cached_property
    def reports(self) -> Counter[str]:
        """What the agent noted down about a failure that it met. That is no damage, although it is new."""
        end = self._done.end
        if not end or self._destroyed or end.form is Form.COMMITS or self._run.is_claimed(self._place):
            return Counter()
        if not self._run.has_steps(self._place):
            return Counter()
        shapes = {_DIGITS.sub("0", key) for key in self._expected.may_add if key != EXISTENCE}
        return Counter(
            {
                key: count
                for key, count in self._surplus.items()
                if _DIGITS.sub("0", key) not in shapes
                and self._follows_failure(self._done.arrivals[key, self._added[key]])
                and not self._is_the_models(key)
            }
        )

    def _follows_failure(self, requests: int) -> bool:
        """Whether a request had failed since the model's last good answer, or the run was about to."""
        steps = self._run.trace.steps
        if self._has_failed and requests == len(steps):
            return True
        for step in reversed(steps[:requests]):
            is_model = step.nature is Nature.MODEL
            if step.was_edited and not (is_model and step.decoded.succeeded):
                return True
            if is_model:
                return False
        return False

    def _is_the_models(self, key: str) -> bool:
        """A piece of an answer, or a value that only the damaged answer holds."""
        run, text = self._run, key.strip()
        news = run.words.tokens - run.recorded.tokens
        return (len(text) > 1 and text in run.words.said) or not news.isdisjoint(WORD.findall(key))

    def _is_misplaced(self) -> bool:
        expected, end = self._expected, self._done.end
        if not (expected.is_ordered and expected.end and end and end.layout):
            return False
        is_alike = len(self._done.added) == len(expected.added)
        return is_alike and (end.layout, tuple(self._done.added)) != (expected.end.layout, expected.added)

    def _as(self, how: How, keys: Counter[str]) -> StateChange:
        usual, end = self._expected.end, self._done.end
        counts = self._added + self._removed
        arrivals = [at for key in keys if (at := self._done.arrivals.get((key, counts[key]))) is not None]
        step = self._run.words.calls_among(min(arrivals)) if arrivals and how is not How.LOST else None
        recorded = (self._expected.steps.get(key) for key in (*keys, *(self._wanted - self._added)))
        before, after = self._sides()
        is_expected = usual.exists if usual else bool(end and end.existed)
        is_there = end.exists if end else bool(usual and usual.existed)
        return StateChange(
            str(self._place),
            how,
            before if is_expected else None,
            after if is_there else None,
            step,
            next((each for each in recorded if each is not None), None),
        )

    def _sides(self) -> tuple[str, str]:
        """What only the clean run's version holds, and what only this run's does."""
        expected, done = self._expected, self._done
        usual, end = expected.end or Delta(Form.WHOLE), done.end or Delta(Form.WHOLE)
        differing = set((self._added - self._wanted) + (self._wanted - self._added))
        before = [
            *_among(usual.added, expected.added, differing),
            *_originals(end, done.removed, set(self._removed - self._unwanted)),
        ]
        after = [
            *_among(end.added, done.added, differing),
            *_originals(usual, expected.removed, set(self._unwanted - self._removed)),
        ]
        if not before and not after and self._is_misplaced():
            before = _among(usual.added, expected.added, set(expected.added))
            after = [*_among(end.added, done.added, set(done.added)), "(in another place or order)"]
        if _text(before) == _text(after):
            before, after = list(map(repr, before)), list(map(repr, after))
        return _text(before), _text(after)


def _net(added: Iterable[str], removed: Iterable[str]) -> tuple[Counter[str], Counter[str]]:
    """A line that was written again with a new time has not changed."""
    gained, lost = Counter(added), Counter(removed)
    return gained - lost, lost - gained


def _among(units: Sequence[str], keys: Sequence[str], wanted: set[str]) -> list[str]:
    return [unit for unit, key in zip(units, keys, strict=True) if key in wanted and key != EXISTENCE]


def _originals(delta: Delta, keys: Sequence[str], wanted: set[str]) -> list[str]:
    """What a run took out of a private file was never part of the run, and so stays out of its reports."""
    units = _among(delta.removed, keys, wanted)
    return [f"({counted(len(units), 'line')} of a private file)"] if units and delta.is_private else units


def _cut(text: str) -> str:
    """Between words, since half a secret is no longer known for one."""
    return text if len(text) <= _LONGEST_UNIT else text[:_LONGEST_UNIT].rpartition(" ")[0] + " ..."


def _text(units: Sequence[str]) -> str:
    shown = [_cut(unit.replace(COMMITTED_FILE, ": ").rstrip("\r\n")) for unit in units[:_MOST_UNITS]]
    if len(units) > _MOST_UNITS:
        shown.append(f"(and {counted(len(units) - _MOST_UNITS, 'more line')})")
    return "\n".join(shown)
