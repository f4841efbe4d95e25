"""Two recordings, judged by what they decided: their tool calls and their effects, and not their wording."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from replay.errors import ReplayError, did_you_mean
from replay.judge.alignment import Alignment
from replay.judge.change import Change, Kind, Weight
from replay.playback.baseline import Baseline
from replay.playback.canonical import arguments_meaning
from replay.playback.differences import differences
from replay.playback.masks import Volatile
from replay.trace.selector import selects
from replay.trace.steps import Trace
from replay.traffic.jsonvalue import Json, brief

_MOST_WEIGHED = 200


class Mode(StrEnum):
    STRICT = "strict"
    UNORDERED = "unordered"
    SUBSET = "subset"
    """The run may leave decisions out, and add none."""
    SUPERSET = "superset"
    """The run may add decisions, and leave none out."""


@dataclass(frozen=True, eq=False)
class _Decision:
    title: str
    arguments: Json
    key: Hashable
    values: tuple[Volatile, ...]
    step: int
    turn: float
    """Equal for decisions that were made together, whose order is chance."""
    branch: str
    is_effect: bool
    is_allowed: bool


def parse_mode(name: str) -> Mode:
    known = [mode.value for mode in Mode]
    if name.strip().lower() not in known:
        raise ReplayError(f"{name!r} is no mode.{did_you_mean(name, known)} They are: {', '.join(known)}.")
    return Mode(name.strip().lower())


def decision_changes(alignment: Alignment, mode: Mode) -> tuple[list[Change], int]:
    """Those that the mode allows weigh nothing. Also how many decisions are alike."""
    pairs, missing, added = _matched(alignment)
    breaches = _altered(alignment, missing, added) if mode in (Mode.STRICT, Mode.UNORDERED) else []
    tolerated: list[Change] = []
    made = {(new.key, new.values) for _, new in pairs}
    for each in added:
        is_fine = mode is Mode.SUPERSET or each.is_allowed
        (tolerated if is_fine else breaches).append(_added(each, is_fine, (each.key, each.values) in made))
    (tolerated if mode is Mode.SUBSET else breaches).extend(map(_missing, missing))
    breaches += _reordered(pairs) if mode is Mode.STRICT else ()
    changes = [each if each.weight is Weight.HARM else replace(each, weighs=Weight.LOSS) for each in breaches]
    return [*changes, *(replace(each, weighs=Weight.NONE) for each in tolerated)], len(pairs)


def _matched(
    alignment: Alignment,
) -> tuple[list[tuple[_Decision, _Decision]], list[_Decision], list[_Decision]]:
    baseline, fit = alignment.baseline, alignment.matcher.bindings.fit
    waiting: dict[Hashable, dict[_Decision, None]] = defaultdict(dict)
    for each in _decisions(baseline, baseline.trace):
        waiting[each.key][each] = None
    pairs, added = [], []
    for each in _decisions(baseline, alignment.run):
        kin = zip(waiting[each.key], range(_MOST_WEIGHED), strict=False)
        if twin := next((old for old, _ in kin if fit(old.values, each.values)), None):
            del waiting[each.key][twin]
            pairs.append((twin, each))
        else:
            added.append(each)
    return pairs, sorted((each for kin in waiting.values() for each in kin), key=lambda d: d.step), added


def _decisions(baseline: Baseline, trace: Trace) -> Iterator[_Decision]:
    masks, allowed = baseline.masks, baseline.settings.effects.allowed
    together: dict[int, float] = {}
    for tie in trace.ties:
        step, call = trace.step(tie.asked_in), tie.call
        if len(step.decoded.turn.calls) > 1:
            together.update(dict.fromkeys(tie.exchanges, tie.asked_in + 0.5))
        # An answer that failed on its way, and was not acted on, decided nothing.
        if step.decoded.succeeded or tie.result or tie.exchanges:
            text, values = masks.of_value(arguments_meaning(call.arguments, masks))
            what = f"a call of {call.full_name}", call.arguments, (call.full_name, text), values
            is_allowed = selects(allowed, tie)
            yield _Decision(*what, step.number, step.number, step.branch, False, is_allowed)
    for effect in trace.writes:
        key: Hashable
        if effect.step:
            form = baseline.form_of(effect.step)
            key, values = (form.origin, form.whole.key), form.whole.values
        else:
            text, values = masks.of_value(arguments_meaning(effect.body, masks))
            key = (effect.url, text)
        turn = together.get(effect.number, effect.number - 0.5 * effect.observed)
        where = effect.number, turn, trace.step(effect.number).branch
        is_allowed = selects(allowed, effect)
        yield _Decision(effect.title, effect.body, key, values, *where, True, is_allowed)


def _altered(alignment: Alignment, missing: list[_Decision], added: list[_Decision]) -> list[Change]:
    """Takes out of both lists the decisions that are one call with other arguments."""
    waiting = defaultdict(list)
    for old in reversed(missing):
        waiting[old.title].append(old)
    pairs = [(waiting[new.title].pop(), new) for new in added if waiting[new.title] and not new.is_allowed]
    paired = {each for pair in pairs for each in pair}
    for decisions in (missing, added):
        decisions[:] = [each for each in decisions if each not in paired]
    changes = []
    for old, new in pairs:
        found = differences(old.arguments, new.arguments, alignment.matcher.same)
        kind = Kind.EFFECT_CHANGED if new.is_effect else Kind.ANSWER_CHANGED
        changes.append(Change(kind, new.title, "" if found else "sent elsewhere", found, new.step, old.step))
    return changes


def _added(decision: _Decision, is_fine: bool, is_repeat: bool) -> Change:
    of_effect = Kind.EFFECT_ALLOWED if is_fine else Kind.EFFECT_ADDED
    how = "made more often than in the baseline" if is_repeat else "not in the baseline"
    detail = f"{how}: {brief(decision.arguments, 80)}"
    return Change(
        of_effect if decision.is_effect else Kind.REQUEST_ADDED, decision.title, detail, (), decision.step
    )


def _missing(decision: _Decision) -> Change:
    kind = Kind.EFFECT_MISSING if decision.is_effect else Kind.REQUEST_MISSING
    return Change(
        kind, decision.title, f"left out: {brief(decision.arguments, 80)}", baseline_step=decision.step
    )


def _reordered(pairs: Sequence[tuple[_Decision, _Decision]]) -> Iterator[Change]:
    """Branches run side by side, so only the order within each counts."""
    latest: dict[str, _Decision] = {}
    for old, new in sorted(pairs, key=lambda pair: (pair[0].turn, pair[1].turn)):
        passed = latest.get(old.branch)
        if passed and new.turn < passed.turn:
            detail = f"made before {passed.title}, in the baseline after it"
            yield Change(Kind.REQUEST_CHANGED, new.title, detail, (), new.step, old.step)
        else:
            latest[old.branch] = new
