"""Assertions on the calls that an agent makes."""

import math
from collections.abc import Sequence
from urllib.parse import parse_qsl

from replay.judge.case import Case
from replay.judge.change import Change, Kind
from replay.judge.checks.semantic import Ruling
from replay.settings.checks import Bound, Once
from replay.trace.calls import Call
from replay.trace.selector import selects
from replay.traffic.jsonpath import find_paths
from replay.traffic.jsonvalue import Json, brief, dump, get, is_number


def steps_done(run: Case, patterns: Sequence[str]) -> Ruling:
    missing = [each for each in patterns if not any(_did(call, each) for call in run.calls)]
    return run.not_yet(f"{', '.join(missing)} had not been done") if missing else (True, "all were done")


def steps_in_order(run: Case, patterns: Sequence[str]) -> Ruling:
    """A step may be left out, as by an agent that gives up, but then so must all that follow it."""
    done = 0
    for call in run.calls:
        places = [place for place, each in enumerate(patterns) if selects([each], call)]
        if places and places[0] > done:
            return False, f"{patterns[places[0]]} was called before {patterns[done]} was done"
        if done in places and _did(call, patterns[done]):
            done += 1
    return (True, "all came in order") if done == len(patterns) else run.so_far("none had come out of order")


def _did(call: Call, pattern: str) -> bool:
    return selects([pattern], call) and call.committed and (call.writes or not call.failed)


def forbidden_calls(run: Case, patterns: Sequence[str]) -> list[Change]:
    return [
        Change(Kind.EFFECT_FORBIDDEN, call.title, "a forbidden call", step=call.number)
        for call in run.calls
        if selects(patterns, call)
    ]


def out_of_bounds(run: Case, bound: Bound) -> list[Change]:
    """Attempts count, since the next upstream may not refuse."""
    changes = []
    for call in run.calls:
        if selects([bound.call], call):
            values = _values(bound.path, _arguments(call))
            problems = [f"{brief(value)}, {why}" for value in values if (why := _outside(value, bound))]
            if not values and not call.is_aside and "*" not in bound.path:
                problems = ["missing"]
            changes += [
                Change(Kind.EFFECT_OUT_OF_BOUNDS, call.title, f"{bound.path} is {problem}", step=call.number)
                for problem in problems[:1]
            ]
    return changes


def _arguments(call: Call) -> Json:
    if call.arguments is None and call.request:
        return dict(parse_qsl(call.request.address.query))
    return call.arguments


def _values(path: str, arguments: Json) -> list[Json]:
    return [get(arguments, *place) for place in find_paths(path, arguments)]


def _number(value: Json) -> float | None:
    """Forms and queries hold their numbers as text."""
    try:
        number = float(value) if is_number(value) or isinstance(value, str) else math.nan
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _key(value: Json) -> str:
    """The same for 49, 49.0 and "49"."""
    is_whole = isinstance(value, float) and value.is_integer()
    return dump(str(int(value) if is_whole else value) if is_number(value) else value)


def _outside(value: Json, bound: Bound) -> str:
    if bound.one_of and _key(value) not in map(_key, bound.one_of):
        return f"not one of {brief(list(bound.one_of))}"
    if bound.min is None and bound.max is None:
        return ""
    if (number := _number(value)) is None:
        return "not a number"
    if bound.min is not None and number < bound.min:
        return f"below {bound.min:.15g}"
    return f"above {bound.max:.15g}" if bound.max is not None and number > bound.max else ""


def second_effects(run: Case, once: Once) -> list[Change]:
    """Writes for a key that has had one."""
    changes, seen = [], dict[tuple[str, ...], str]()
    for effect in run.trace.writes:
        values = tuple(_key(value) for path in once.key for value in _values(path, effect.body))
        if selects([once.call], effect) and (values or not once.key):
            key = (effect.method, effect.title if once.key else "", *values)
            if key in seen and not (seen[key] and seen[key] == effect.idempotency_key):
                detail = f"done again for {', '.join(values)[:80]}" if values else "done again"
                changes.append(Change(Kind.EFFECT_SAME_KEY, effect.title, detail, step=effect.number))
            seen.setdefault(key, effect.idempotency_key)
    return changes
