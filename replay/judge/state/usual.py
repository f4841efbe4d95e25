"""What two clean runs teach: the expected end, what varies in it, and what is only bookkeeping."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from replay.judge.state.keys import templates_for
from replay.judge.state.reading import Reading
from replay.traffic.footprint import Delta, End, Expected, Form, Place, Usual, Version

EXISTENCE = "\0"
"""The unit that a new place gains and a deleted one loses, so that an empty file counts too."""

type Templates = Sequence[re.Pattern[str]]


@dataclass
class Tally:
    """The keys of what one run did to one place, or to several whose names differ only by noise."""

    end: Delta | None = None
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    ever_added: Counter[str] = field(default_factory=Counter)
    ever_removed: Counter[str] = field(default_factory=Counter)
    arrivals: dict[tuple[str, int], int] = field(default_factory=dict)
    """After how many requests a key was first there, added or removed, so many times."""


def units(delta: Delta) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those added and those removed."""
    gained, lost = delta.exists and not delta.existed, delta.existed and not delta.exists
    return (EXISTENCE,) * gained + delta.added, (EXISTENCE,) * lost + delta.removed


def tally(run: Reading, histories: Iterable[Sequence[Version]], templates: Templates) -> Tally:
    total, keys = Tally(), dict[str, str]()

    def keyed(side: Iterable[str]) -> list[str]:
        return [keys.get(unit) or keys.setdefault(unit, run.keys.of(unit, templates)) for unit in side]

    for versions in histories:
        ever: tuple[Counter[str], Counter[str]] = Counter(), Counter()
        earlier = Counter(total.added + total.removed)
        added: list[str] = []
        removed: list[str] = []
        for after, delta in versions:
            added, removed = map(keyed, units(delta)) if delta else ([], [])
            for most, side in zip(ever, (added, removed), strict=True):
                for key, count in (Counter(side) - most).items():
                    for nth in range(most[key] + 1, most[key] + count + 1):
                        total.arrivals.setdefault((key, earlier[key] + nth), after)
                    most[key] += count
        total.ever_added += ever[0]
        total.ever_removed += ever[1]
        if end := versions[-1].delta:
            total.added += added
            total.removed += removed
            total.end = _joined(total.end, end)
    return total


def _joined(first: Delta | None, second: Delta) -> Delta:
    """With the units that stand for existence spelled out, so that units and keys line up."""
    added, removed = units(second)
    if first is None:
        return replace(second, added=added, removed=removed)
    return replace(first, added=first.added + added, removed=first.removed + removed, layout="")


def grouped(run: Reading, places: Iterable[Place], names: Templates) -> dict[Place, list[Place]]:
    groups: dict[Place, list[Place]] = {}
    for place in places:
        groups.setdefault(place._replace(path=run.keys.of(place.path, names)), []).append(place)
    return groups


def learn(first: Reading, second: Reading) -> Usual:
    runs = (first, second)
    paths = [dict.fromkeys(run.keys.of(place.path) for place in run.footprint.history) for run in runs]
    names = templates_for(*map(list, paths))
    groups = [grouped(run, run.footprint.history, names) for run in runs]
    own_folders = first.own_folders | second.own_folders
    bookkeeping = {
        key
        for run, group in zip(runs, groups, strict=True)
        for key, places in group.items()
        if any(run.is_bookkeeping(place, own_folders) for place in places)
    }
    expected: dict[Place, Expected] = {}
    # Commits come last, since they may hold files that turn out to be bookkeeping.
    for key in sorted({**groups[0], **groups[1]}, key=lambda key: key.path.endswith(".git")):
        if key in bookkeeping:
            continue
        members = [group.get(key, []) for group in groups]
        histories = [
            [
                run.versions(place, [each for k in bookkeeping for each in group.get(k, ())])
                for place in places
            ]
            for run, group, places in zip(runs, groups, members, strict=True)
        ]
        place = (members[0] or members[1])[0]
        learned, varies = _expected(runs, histories, place)
        if varies and not first.is_claimed(place) and not (learned.end and learned.end.form is Form.COMMITS):
            bookkeeping.add(key)
        else:
            earlier = _earlier_ends(first, members[0], histories[0], learned.templates)
            expected[key] = replace(learned, earlier=earlier)
    tools = [
        run.tools_at_work(place for key in expected for place in group.get(key, ()))
        for run, group in zip(runs, groups, strict=True)
    ]
    is_late = any(key in expected for run in runs for key in grouped(run, run.footprint.late, names))
    return Usual(expected, frozenset(bookkeeping), own_folders, names, tools[0] & tools[1], is_late)


def _earlier_ends(
    run: Reading, places: Sequence[Place], histories: Sequence[Sequence[Version]], templates: Templates
) -> dict[int, End]:
    @cache
    def end_at(counts: tuple[int, ...]) -> End:
        done = tally(
            run, (each[n - 1 : n] for each, n in zip(histories, counts, strict=True) if n), templates
        )
        return End(done.end, tuple(done.added), tuple(done.removed))

    visits = run.footprint.visits.items()
    return {number: end_at(tuple(counts.get(each, 0) for each in places)) for number, counts in visits}


def _expected(
    runs: Sequence[Reading], histories: Sequence[Sequence[Sequence[Version]]], place: Place
) -> tuple[Expected, bool]:
    """Also whether the runs still differ once their noise is taken out."""
    plain = [tally(run, each, ()) for run, each in zip(runs, histories, strict=True)]
    templates = templates_for(*(list(each.ever_added.elements()) for each in plain))
    one, other = plain
    if templates:
        one, other = (tally(run, each, templates) for run, each in zip(runs, histories, strict=True))
    varies = (Counter(one.added), Counter(one.removed)) != (Counter(other.added), Counter(other.removed))
    # Then a run must do what the lesser did, and may do what either did.
    least = min(one, other, key=lambda each: len(each.added) + len(each.removed))
    layouts = {each.end.layout if each.end else "" for each in (one, other)}
    steps = {}
    for (key, _), after in one.arrivals.items():
        step = runs[0].words.step_before(after)
        source = step.served.source if step and step.served else None
        steps[key] = runs[0].recorded.calls_among(source or 0)
    expected = Expected(
        place,
        least.end,
        tuple(least.added),
        tuple(least.removed),
        one.ever_added | other.ever_added,
        one.ever_removed | other.ever_removed,
        templates,
        one.added == other.added and len(layouts) == 1 and "" not in layouts,
        steps,
    )
    return expected, varies
