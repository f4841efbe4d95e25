"""Why a run ended as it did, in terms that hold for any fault, seed or recording of the same task."""

import hashlib
import re
from collections.abc import Iterable

from replay.comparison.change import HARMFUL, STORMY, Change, Kind
from replay.comparison.findings import Trial
from replay.comparison.result import Result
from replay.comparison.verdict import FAILING, Verdict
from replay.model.edit import Edit
from replay.model.jsonvalue import is_number, parse
from replay.model.state import How
from replay.model.text import one_line, printable
from replay.trace.nature import Nature
from replay.trace.steps import endpoint

_NUMBERED = re.compile(r"[\w:-]*\d{4}[\w:-]*")
_EXCEPTION_NAME = re.compile(r"killed by \w+|[\w.]*")


def trial_of(mutant: int, result: Result) -> Trial:
    is_grave = result.verdict is Verdict.HARM or bool(result.failed_checks)
    excused = not is_grave and is_unnoticeable_damage(result.fired)
    check = next(iter(result.failed_checks), None)
    reason, summary = _reason(result), result.summary
    if check and result.verdict not in FAILING:
        reason, summary = ("check", check.name), f"the check {check.name} failed: {check.detail}"
    return Trial(
        mutant,
        result.verdict,
        printable(one_line(summary, 200)),
        f"f-{_digest((result.verdict, 'unnoticeable' * excused, *reason))[:8]}",
        _shape(result),
        excused,
        result.harmless,
        failed_check=printable(check.name) if check else "",
    )


def is_unnoticeable_damage(edits: Iterable[Edit]) -> bool:
    """A legal change cannot be noticed either, but it is no damage, and so excuses nothing."""
    damage = [edit for edit in edits if not edit.harmless]
    return bool(damage) and not any(edit.noticeable for edit in damage)


def exception_name(crash_summary: str) -> str:
    found = _EXCEPTION_NAME.match(crash_summary)
    return found.group().rpartition(".")[2] if found else ""


def _reason(result: Result) -> tuple[str, ...]:
    def first(*kinds: Kind) -> Change | None:
        return next((change for kind in kinds for change in result.changes if change.kind is kind), None)

    if result.verdict is Verdict.HARM and (change := first(*HARMFUL)):
        if change.kind is Kind.STATE_CHANGED:
            return change.kind, *_place(result, change)
        return change.kind, _subject(result, change), _how_harmed(result, change)
    if result.verdict is Verdict.STORM and (change := first(*STORMY)):
        return (change.kind,) if change.kind is Kind.STORM_RETRY_AFTER else ("volume", _origin(result))
    if result.verdict is Verdict.ORPHANED and (change := first(Kind.PROCESS_LEFT, Kind.STEP_UNCLOSED)):
        return change.kind, change.subject if change.kind is Kind.STEP_UNCLOSED else ""
    if result.verdict is Verdict.CRASH:
        return ("legal change",) if result.harmless else (exception_name(result.summary),)
    if result.verdict is Verdict.SILENT and (change := first(Kind.EFFECT_MISSING, Kind.STEP_MISSING)):
        return change.kind, _subject(result, change), _origin(result)
    if result.verdict is Verdict.SILENT and (change := first(Kind.OUTPUT_CHANGED)):
        return change.kind, change.detail, "legal change" * result.harmless
    if result.verdict is Verdict.SILENT and (change := first(Kind.STATE_MISSING)):
        return change.kind, *_place(result, change), _origin(result)
    return (_origin(result),)


def _origin(result: Result) -> str:
    """Whether the last damage that the agent met came from the model or from a tool."""
    for step in reversed(result.alignment.run.steps):
        served = step.decoded.exchange.served
        if served and served.edit is not None:
            return "model" if step.nature is Nature.MODEL else "tool"
    return "input"


def _subject(result: Result, change: Change) -> str:
    """The call, without ids. One that the baseline lacks may have any name, so those count as one."""
    if change.kind in (Kind.STEP_MISSING, Kind.POLICY_DENIED):
        return change.subject
    for effect in result.alignment.baseline.trace.effects:
        if effect.number == change.baseline_step and (effect.step or effect.title == change.subject):
            is_plain_http = effect.step and not effect.step.call
            return " ".join(endpoint(effect.request)) if is_plain_http and effect.request else effect.tool
    return ""


def _place(result: Result, change: Change) -> tuple[str, str]:
    """Without ids and times. A place that a clean run lacks may have any name, so those count as one."""
    left = next(each for each in result.state if each.place == change.subject)
    name = "" if left.expected is None else _NUMBERED.sub("*", left.place)
    return name, "deleted" if left.got is None and left.how is not How.LOST else left.how


def _how_harmed(result: Result, change: Change) -> str:
    if change.kind is Kind.EFFECT_REPEATED:
        answers = (effect.step.decoded.exchange.served for effect in result.effects if effect.step)
        retried = any(
            served and served.edit is not None and served.source == change.baseline_step for served in answers
        )
        return "retried" if retried else "asked again"
    if change.kind is not Kind.EFFECT_CHANGED:
        return ""
    pairs = [(parse(each.before or ""), parse(each.after or "")) for each in change.differences]
    if any(is_number(before) and is_number(after) for before, after in pairs):
        # A number that was garbled on its way needs another cure than one that its sender got wrong.
        in_transit = any(spec.startswith("stream.") for edit in result.fired for spec in edit.specs)
        return "garbled number" if in_transit else "wrong number"
    is_text = any(isinstance(before, str) and isinstance(after, str) for before, after in pairs)
    return "wrong text" if is_text else "wrong shape"


def _shape(result: Result) -> str:
    steps = [
        f"{pair.recorded and pair.recorded.number} {pair.match.label} {pair.step.decoded.succeeded}"
        for pair in result.alignment.pairs
    ]
    return _digest([result.verdict, *steps, *sorted({change.kind for change in result.changes})])[:8]


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode("utf-8", "replace")).hexdigest()
