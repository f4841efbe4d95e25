"""What the run did to the world, against what the baseline did."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from replay.judge.alignment import Alignment, Pair
from replay.judge.change import Change, Kind, Way
from replay.judge.clocks import Clocks
from replay.playback.baseline import Baseline
from replay.playback.canonical import arguments_meaning
from replay.playback.differences import differences
from replay.trace.english import names_handoff
from replay.trace.evidence import ids_in
from replay.trace.inbound import troubled_in
from replay.trace.nature import Nature
from replay.trace.selector import selects
from replay.trace.steps import Effect, Trace, endpoint
from replay.trace.writes import resource, undoings
from replay.traffic.exchange import Difference, Label
from replay.traffic.jsonvalue import brief, dump, get_dict
from replay.traffic.text import times

_MAY_BE_CACHED = (
    ". A cached result looks the same: to settle it, put @replay.tool on the function that writes"
)


def effect_changes(alignment: Alignment) -> Iterator[Change]:
    baseline, run = alignment.baseline, alignment.run
    twins = _twins(alignment)
    undone = {
        id(each): write for undo, write in undoings(run) if not twins[id(undo)] for each in (undo, write)
    }
    replaced: set[int | None] = set()
    pairs = {pair.step.number: pair for pair in alignment.pairs}
    for effect in run.effects:
        if write := undone.get(id(effect)):
            if write is not effect:
                yield Change(Kind.EFFECT_UNDONE, write.title, f"undone by {effect.title}", step=effect.number)
        elif not twins[id(effect)] and not effect.is_forbidden:
            change = _unexpected(alignment, effect, pairs[effect.number])
            replaced.add(change.baseline_step)
            yield replace(change, kind=Kind.EFFECT_ALLOWED) if _is_allowed(baseline, effect) else change
    expected: dict[Hashable, list[Effect]] = defaultdict(list)
    done: dict[Hashable, list[Effect]] = defaultdict(list)
    for effect in baseline.trace.effects:
        expected.setdefault(_identity(baseline, effect), [])
    kept = [
        (effect, twin) for effect in run.writes if (twin := twins[id(effect)]) and id(effect) not in undone
    ]
    for effect, twin in kept:
        done[_identity(baseline, twin)].append(effect)
    for effect in baseline.trace.writes:
        expected[_identity(baseline, effect)].append(effect)
    for identity, wanted in expected.items():
        made = done[identity]
        required = [each for each in wanted if each.number not in baseline.trace.inside_tools]
        detail = f"done {times(len(made))}, baseline {times(len(wanted))}" if made else "never done"
        if (
            len(made) > len(wanted)
            and not (wanted and made[0].is_idempotent)
            and not _is_allowed(baseline, made[0])
        ):
            yield _repeated(run, made, twins[id(made[0])] if not wanted else wanted[0], detail)
        elif len(made) < len(required) and not replaced.intersection(effect.number for effect in wanted):
            yield Change(Kind.EFFECT_MISSING, wanted[0].title, detail, baseline_step=wanted[0].number)
    yield from _overwritten(baseline, kept)


def standing_writes(alignment: Alignment) -> str:
    """The first of the baseline's writes that the run made and did not take back."""
    run, twins = alignment.run, _twins(alignment)
    gone = {id(each) for pair in undoings(run) for each in pair}
    since = troubled.started if (troubled := troubled_in(run.cassette)) else -math.inf
    own = (each for each in run.writes if run.step(each.number).decoded.exchange.started >= since)
    kept = (each for each in own if twins[id(each)] and id(each) not in gone)
    sent = (each.title for each in kept if not (each.observed and each.tool in run.cassette.state.tools))
    return next(chain(run.cassette.state.made, sent), "")


def _twins(alignment: Alignment) -> dict[int, Effect | None]:
    """For each of the run's effects, by `id`, the baseline's with the same arguments."""
    pairs = {pair.step.number: pair for pair in alignment.pairs}
    by_number = {effect.number: effect for effect in alignment.baseline.trace.effects if effect.step}
    return {id(each): _twin(alignment, each, pairs[each.number], by_number) for each in alignment.run.effects}


def _repeated(run: Trace, made: Sequence[Effect], wanted: Effect | None, detail: str) -> Change:
    # Where the tool's work shows in the state, `borne_out` leaves no doubt.
    if made[0].observed and made[0].tool not in run.cassette.state.tools:
        has_one_result = all(each.result == made[0].result for each in made)
        detail += ", by what the model was told" + _MAY_BE_CACHED * has_one_result
    way = Way.RETRIED if any(each.step and each.step.was_edited for each in made) else Way.ASKED_AGAIN
    recorded = wanted or made[0]
    return Change(Kind.EFFECT_REPEATED, recorded.title, detail, (), made[-1].number, recorded.number, way)


def _overwritten(baseline: Baseline, kept: Sequence[tuple[Effect, Effect]]) -> Iterator[Change]:
    """The last write to a resource wins, so one that comes late takes back what should have stayed."""
    last = {_setting(each): each for each in baseline.trace.writes}
    made: dict[Hashable, list[tuple[Effect, Effect]]] = defaultdict(list)
    for effect, twin in kept:
        made[_setting(twin)].append((effect, twin))
    usual = Counter(map(_setting, baseline.trace.writes))
    for place, writes in made.items():
        (effect, twin), right = writes[-1], last.get(place)
        if (
            place
            and right
            and len(writes) >= usual[place]
            and _identity(baseline, twin) != _identity(baseline, right)
        ):
            detail = f"ends with {brief(effect.body)}, baseline {brief(right.body)}"
            yield Change(Kind.EFFECT_REORDERED, effect.title, detail, (), effect.number, right.number)


def _setting(effect: Effect) -> Hashable:
    """Two PATCHes get in each other's way only if they set the same fields. Others need the same ids."""
    if effect.method == "PATCH":
        return effect.url, *sorted(get_dict(effect.body))
    return resource(effect) if effect.method in ("PUT", "DELETE") or ids_in(effect.body) else None


def unexplained_times(alignment: Alignment) -> Iterator[str]:
    """With no fault to blame, such a time may as well come from a rule or a file that Replay cannot see."""
    baseline = alignment.baseline
    clocks = Clocks.of(baseline.cassette, alignment.run.cassette)
    for pair in alignment.pairs:
        if pair.step.nature is Nature.EFFECT and pair.recorded and pair.match.label is Label.EXACT:
            recorded = baseline.forms[pair.recorded.number].whole.values
            for old, new in zip(recorded, pair.match.form.whole.values, strict=True):
                if old.kind == "time" and old != new and not clocks.explain(old.text, new.text):
                    yield (
                        f"{pair.step.title} sent {new.text}, baseline {old.text}, which the clock does not "
                        "explain. After a fault that is harm: if it may vary, mask it in replay.yaml."
                    )


def _identity(baseline: Baseline, effect: Effect) -> Hashable:
    """Equal for two recorded effects that differ only in what the agent made up."""
    if effect.step:
        return baseline.identity(effect.step)
    text, values = baseline.masks.of_value(arguments_meaning(effect.body, baseline.masks))
    return effect.tool, text, baseline.origins.data_among(values)


def _twin(alignment: Alignment, effect: Effect, pair: Pair, by_number: dict[int, Effect]) -> Effect | None:
    if effect.step:
        recorded = pair.match.step if pair.match.label is Label.EXACT else None
        return by_number.get(recorded.number) if recorded else None
    masks = alignment.baseline.masks
    arguments = arguments_meaning(effect.body, masks)
    kin = _observed_kin(alignment, effect)
    return next(
        (each for each in kin if alignment.matcher.same(arguments_meaning(each.body, masks), arguments)), None
    )


def _observed_kin(alignment: Alignment, effect: Effect) -> list[Effect]:
    """The baseline's calls of the same tool, the nearest in the conversation first."""
    kin = [each for each in alignment.baseline.trace.effects if each.observed and each.tool == effect.tool]
    return sorted(kin, key=lambda each: (each.body != effect.body, abs(each.number - effect.number)))


def _unexpected(alignment: Alignment, effect: Effect, pair: Pair) -> Change:
    if effect.step and pair.recorded:
        shown = tuple(map(_within_body, pair.match.differences))
        return Change(Kind.EFFECT_CHANGED, effect.title, "", shown, effect.number, pair.recorded.number)
    if effect.observed and (kin := _observed_kin(alignment, effect)):
        shown = differences(kin[0].body, effect.body, alignment.matcher.same)
        return Change(Kind.EFFECT_CHANGED, effect.title, "", shown, effect.number, kin[0].number)
    detail = "a write that the baseline lacks"
    if _may_hand_off(effect) and not _is_allowed(alignment.baseline, effect):
        pattern = dump(effect.selector)
        detail += f". If it hands the task to a person, add {pattern} to effects.allowed in replay.yaml"
    elif effect.body:
        detail += f": {brief(effect.body, 80)}"
    return Change(Kind.EFFECT_ADDED, effect.title, detail, step=effect.number)


def _may_hand_off(effect: Effect) -> bool:
    address = effect.request.address.netloc + endpoint(effect.request)[1] if effect.request else ""
    return any(map(names_handoff, (effect.tool, address)))


def _within_body(difference: Difference) -> Difference:
    return replace(difference, path=difference.path.removeprefix("body.").rpartition("arguments.")[2])


def _is_allowed(baseline: Baseline, effect: Effect) -> bool:
    return selects(baseline.settings.effects.allowed, effect)
