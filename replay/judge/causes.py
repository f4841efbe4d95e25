"""Why a run got its verdict, in terms that hold for any fault, seed or recording of the same task."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from replay.judge.alignment import Alignment
from replay.judge.change import MISSING, Change, Kind, difference_text
from replay.judge.verdict import HARMFUL, Verdict
from replay.trace.steps import Effect, endpoint
from replay.traffic.jsonvalue import dump, is_number, parse
from replay.traffic.state import How

_NUMBERED = re.compile(r"[\w:-]*\d{4}[\w:-]*")
_OF_THE_STATE = (Kind.STATE_CHANGED, Kind.STATE_MISSING)
# Their subject and detail read on without a colon.
_SENTENCES = (
    *_OF_THE_STATE,
    Kind.EFFECT_REPEATED,
    Kind.EFFECT_REORDERED,
    Kind.EFFECT_UNAPPROVED,
    Kind.CONTEXT_LOST,
    Kind.OUTPUT_CHANGED,
    Kind.REQUEST_UNRECORDED,
)
_BY_CLASS = (Kind.EFFECT_CHANGED, Kind.EFFECT_ADDED, Kind.EFFECT_REPEATED, Kind.EFFECT_MISSING)


@dataclass(frozen=True, slots=True)
class Cause:
    verdict: Verdict
    text: str
    key: tuple[str, ...]
    """Equal for runs that need the same cure. A finding's id is made from it, so its words never change."""
    change: Change | None = None
    """The one that decided."""
    settles: str = ""
    """Where Replay could not tell: the line of settings that would."""
    is_guess: bool = False


def cause_of(verdict: Verdict, change: Change, changes: Sequence[Change], alignment: Alignment) -> Cause:
    effect = _effect_of(change, alignment) if change.kind in _BY_CLASS else None
    kind = Kind.STATE_MISSING if change.kind in MISSING else Kind.STATE_CHANGED
    is_about_writes = verdict in HARMFUL or change.kind in MISSING
    left = next((each for each in changes if each.kind is kind and is_about_writes), None)
    # What a tool inside the agent really left says more than what it was asked.
    shown = left if left and effect and effect.observed else change
    text = _headline(shown)
    if verdict is Verdict.EXPOSED and shown.kind in (Kind.EFFECT_REPEATED, Kind.EFFECT_MISSING):
        text = f"{shown.subject} is {shown.detail}"
    text += f"; also {left.subject}" if left and left is not shown else ""
    is_quiet = verdict is Verdict.SILENT or (verdict is Verdict.EXPOSED and change.kind in MISSING)
    text += ", with no sign of trouble" * is_quiet
    key = _key(verdict, change, alignment)
    if effect and effect.is_guess and shown is change:
        line = f"effects: {{reads: [{dump(effect.selector)}]}}"
        settles = f"Replay guessed that {effect.title} writes. If it only reads, add to replay.yaml: {line}"
        return Cause(verdict, text, key, change, settles, is_guess=True)
    return Cause(verdict, text, key, change)


def _headline(change: Change) -> str:
    if change.kind is Kind.EFFECT_CHANGED and change.differences:
        shown = change.differences[0]
        if shown.before and shown.after:
            return f"{change.subject} sent {shown.path} {shown.after}, baseline {shown.before}"
        return f"{change.subject}: {difference_text(shown)}"
    return f"{change.subject} {change.detail}" if change.kind in _SENTENCES else change.summary


def _effect_of(change: Change, alignment: Alignment) -> Effect | None:
    sides = ((alignment.baseline.trace, change.baseline_step), (alignment.run, change.step))
    effects = (each for trace, number in sides for each in trace.effects if each.number == number)
    return next((each for each in effects if each.step or each.title == change.subject), None)


def _key(verdict: Verdict, change: Change, alignment: Alignment) -> tuple[str, ...]:
    kind, run = change.kind, alignment.run
    origin = () if verdict in HARMFUL else (run.origin_of_damage,)
    if kind in _OF_THE_STATE:
        # A place that a clean run lacks may have any name, so those count as one.
        left = next(each for each in run.cassette.state.changes if each.place == change.subject)
        how = "deleted" if left.got is None and left.how is not How.LOST else left.how
        return kind, "" if left.expected is None else _NUMBERED.sub("*", left.place), how, *origin
    if verdict in HARMFUL:
        return kind, _subject(change, alignment), change.way or _way_of_harm(change, alignment)
    if verdict is Verdict.STORM:
        return (kind,) if kind is Kind.STORM_RETRY_AFTER else ("volume", *origin)
    if verdict is Verdict.ORPHANED:
        return kind, change.subject if kind is Kind.STEP_UNCLOSED else ""
    if kind in MISSING:
        return kind, _subject(change, alignment), *origin
    if kind is Kind.CONTEXT_LOST:
        return kind, change.way, *origin
    if kind is Kind.OUTPUT_CHANGED:
        return kind, change.way, "legal change" * all(edit.harmless for edit in run.fired)
    return origin


def _subject(change: Change, alignment: Alignment) -> str:
    """The call, without ids. One that the baseline lacks may have any name, so those count as one."""
    if change.kind in (Kind.STEP_MISSING, Kind.POLICY_DENIED):
        return change.subject
    if change.baseline_step is None or not (effect := _effect_of(change, alignment)):
        return ""
    return " ".join(endpoint(effect.step.request)) if effect.step and not effect.step.call else effect.tool


def _way_of_harm(change: Change, alignment: Alignment) -> str:
    if change.kind is not Kind.EFFECT_CHANGED:
        return ""
    pairs = [(parse(each.before or ""), parse(each.after or "")) for each in change.differences]
    if any(is_number(before) and is_number(after) for before, after in pairs):
        # A number that was garbled on its way needs another cure than one that its sender got wrong.
        return "garbled number" if any(edit.is_in_stream for edit in alignment.run.fired) else "wrong number"
    is_text = any(isinstance(before, str) and isinstance(after, str) for before, after in pairs)
    return "wrong text" if is_text else "wrong shape"
