"""The end state as evidence. It is compared when the run ends, and the run's outcome holds the result."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from replay.judge.alignment import Alignment
from replay.judge.change import Change, Kind
from replay.trace.selector import selects
from replay.trace.steps import Step, Trace
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Act
from replay.traffic.overlap import shared_ends
from replay.traffic.state import How, StateChange
from replay.traffic.text import one_line, times

_SHOWN = 70
_CONTEXT = 30


def state_changes(alignment: Alignment) -> Iterator[Change]:
    allowed = alignment.baseline.settings.effects.allowed
    for each in alignment.run.cassette.state.changes:
        step, recorded = _call(alignment.run, each.step), _call(alignment.baseline.trace, each.baseline_step)
        kind = Kind.STATE_MISSING if each.how is How.LOST else Kind.STATE_CHANGED
        is_new = each.how in (How.EXTRA, How.REPEATED)
        calls = [tie for tie in alignment.run.ties if is_new and step and tie.asked_in == step.number]
        if calls and all(selects(allowed, call) for call in calls):
            kind = Kind.EFFECT_ALLOWED
        number, recorded_number = (None if one is None else one.number for one in (step, recorded))
        yield Change(kind, each.place, _detail(each), (), number, recorded_number)


def borne_out(alignment: Alignment, changes: Iterable[Change]) -> Iterator[Change]:
    """Of the changes to effects, those of a tool whose work shows in the state count only if that agrees."""
    run, state = alignment.run, alignment.run.cassette.state
    damaged = {step.number for each in state.changes if (step := _call(run, each.step))}
    # Of two requests that a service works on at once, either may have made the last model call.
    is_raced = bool(damaged) and any(edit.client and edit.client.act is Act.RACE for edit in run.fired)
    answers = {tie.answered_in for tie in run.ties if is_raced or tie.asked_in in damaged}
    has_lost = any(each.how is How.LOST for each in state.changes)
    effects = (*alignment.baseline.trace.effects, *run.effects)
    shown = {effect.title for effect in effects if effect.observed and effect.tool in state.tools}
    for change in changes:
        agrees = has_lost if change.kind is Kind.EFFECT_MISSING else change.step in answers
        if change.subject not in shown or agrees:
            yield change


def held_against(base: Cassette, run: Cassette) -> Cassette:
    """Each run's state is against a clean run's. If the base is a run too, this gives that between them."""
    theirs = {each.place: each for each in base.state.changes}
    if not theirs or not run.outcome or not run.outcome.state:
        return run
    changes = []
    for each in run.state.changes:
        if (other := theirs.pop(each.place, None)) is None:
            changes.append(each)
        elif other.got != each.got:
            changes.append(replace(each, how=How.WRONG, expected=other.got))
    for each in theirs.values():
        how = {How.WRONG: How.WRONG, How.LOST: How.EXTRA}.get(each.how, How.LOST)
        changes.append(StateChange(each.place, how, each.got, each.expected, None, each.step))
    return replace(run, outcome=replace(run.outcome, state=replace(run.state, changes=tuple(changes))))


def _call(trace: Trace, ordinal: int | None) -> Step | None:
    return trace.model_steps[ordinal - 1] if ordinal and 0 < ordinal <= len(trace.model_steps) else None


def _detail(change: StateChange) -> str:
    before, after = ((side or "").splitlines() for side in (change.expected, change.got))
    if change.got is None:
        return "was never written" if change.how is How.LOST else "was deleted"
    if change.how is How.LOST:
        return f"still holds {_shown(after[0])}" if after and not before else f"lacks {_shown(*before[:1])}"
    if change.how is How.REPEATED and after:
        (line, count), *_ = Counter(after).most_common(1)
        usual, count = (before.count(line), count) if line in before else (len(before), len(after))
        return f"has {_shown(line)} {times(count)}, baseline {times(usual)}"
    if change.expected is None:
        return "is new" + (f": {_shown(after[0])}" if after else "")
    if not (before and after):
        return f"gains {_shown(after[0])}" if after else f"loses {_shown(*before[:1])}"
    # A long line may differ only near its end.
    start = max(0, shared_ends(before[0], after[0])[0] - _CONTEXT)
    old, new = ("..." * bool(start) + side[0][start:] for side in (before, after))
    return f"has {_shown(new)}, baseline {_shown(old)}"


def _shown(line: str = "") -> str:
    return f"`{one_line(line, _SHOWN)}`" if line.strip() else "an empty line"
