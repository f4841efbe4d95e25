"""What the run did to the world, against what the baseline did."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from replay.comparison.alignment import Alignment, Pair
from replay.comparison.change import Change, Kind
from replay.comparison.clocks import Clocks
from replay.model.exchange import Difference, Label
from replay.model.jsonvalue import brief, dump
from replay.model.text import times
from replay.playback.baseline import Baseline
from replay.playback.canonical import arguments_meaning
from replay.playback.differences import differences
from replay.trace.nature import Nature, names_call
from replay.trace.steps import Effect, endpoint
from replay.trace.verbs import words

_MAY_BE_CACHED = (
    ". A cached result looks the same: to settle it, put @replay.tool on the function that writes"
)
_HANDOFF_NAME = re.compile(
    r"\b(ticket|escalat\w+|hand ?(off|over)|human|incident|alert|notify|notification|support|case|slack"
    r"|pagerduty|zendesk|freshdesk|jira)s?\b|\bissues?$|\bfor review\b"
)


def effect_changes(alignment: Alignment) -> Iterator[Change]:
    baseline, rules = alignment.baseline, alignment.baseline.settings.effects
    pairs = {pair.step.number: pair for pair in alignment.pairs}
    expected: dict[Hashable, list[Effect]] = defaultdict(list)
    for effect in baseline.trace.effects:
        expected[_identity(baseline, effect)].append(effect)
    by_number = {effect.number: effect for effect in baseline.trace.effects if effect.step}
    done: dict[Hashable, list[Effect]] = defaultdict(list)
    replaced: set[int | None] = set()
    for effect in alignment.run.effects:
        twin = _twin(alignment, effect, pairs[effect.number], by_number)
        if twin:
            done[_identity(baseline, twin)].append(effect)
        if names_call(rules.forbidden, effect.tool, effect.request):
            yield Change(Kind.EFFECT_FORBIDDEN, effect.title, "a forbidden call", step=effect.number)
        elif not twin:
            change = _unexpected(alignment, effect, pairs[effect.number])
            replaced.add(change.baseline_step)
            yield replace(change, kind=Kind.EFFECT_ALLOWED) if _is_allowed(baseline, effect) else change
    for identity, wanted in expected.items():
        count, recorded = _times_done(done[identity]), _times_done(wanted)
        required = _times_done(each for each in wanted if each.number not in baseline.trace.inside_tools)
        if count > recorded and not _is_allowed(baseline, wanted[0]):
            detail = f"done {times(count)}, baseline {times(recorded)}"
            if wanted[0].observed:
                detail += ", by what the model was told" + _MAY_BE_CACHED * _has_one_result(done[identity])
            yield Change(
                Kind.EFFECT_REPEATED, wanted[0].title, detail, (), done[identity][-1].number, wanted[0].number
            )
        elif count < required and not replaced.intersection(effect.number for effect in wanted):
            detail = f"done {times(count)}, baseline {times(recorded)}" if count else "never done"
            yield Change(Kind.EFFECT_MISSING, wanted[0].title, detail, baseline_step=wanted[0].number)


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
    """The baseline's effect with the same arguments."""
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
    return any(_HANDOFF_NAME.search(" ".join(words(name))) for name in (effect.tool, address))


def _has_one_result(repeats: Sequence[Effect]) -> bool:
    return all(each.result == repeats[0].result for each in repeats)


def _within_body(difference: Difference) -> Difference:
    return replace(difference, path=difference.path.removeprefix("body.").rpartition("arguments.")[2])


def _is_allowed(baseline: Baseline, effect: Effect) -> bool:
    return names_call(baseline.settings.effects.allowed, effect.tool, effect.request)


def _times_done(attempts: Iterable[Effect]) -> int:
    """Repeats under one idempotency key count once, as do those of an idempotent write."""
    committed = [effect for effect in attempts if effect.committed]
    if committed and committed[0].is_idempotent:
        return 1
    return len({effect.idempotency_key or index for index, effect in enumerate(committed)})
