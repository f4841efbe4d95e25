"""What follows from a choice of the stand-in is told as such, and its words never count."""

from collections.abc import Sequence
from dataclasses import replace

from replay.judge.case import Case
from replay.judge.causes import Cause, cause_of
from replay.judge.change import Change, Kind, Weight
from replay.judge.verdict import Verdict
from replay.traffic.assumption import GIVING_UP, Choice
from replay.traffic.jsonvalue import dump

_CONDITIONS = {
    Choice.RETRY: "if the model retries",
    Choice.COPY: "if the model copies a changed value",
    Choice.STOP: "if the model gives up",
    Choice.GO_ON: "if the model goes on",
}


def choice_behind(case: Case, change: Change) -> Choice | None:
    """Its last real choice before the change, or else that it went on. None if it had made none."""
    number = change.step or len(case.trace.steps)
    # A change of state is numbered by the answer that led to it, and any other comes after that answer.
    last = number if change.kind is Kind.STATE_CHANGED or change.step is None else number - 1
    made = [each.choice for at, each in case.trace.assumptions.items() if at <= last]
    return next((each for each in reversed(made) if each is not Choice.GO_ON), made[0]) if made else None


def exposure(case: Case, change: Change, changes: Sequence[Change]) -> Cause:
    choice = choice_behind(case, change) or Choice.GO_ON
    cause = cause_of(Verdict.EXPOSED, change, changes, case.alignment)
    return replace(cause, text=f"{_CONDITIONS[choice]}, {cause.text}", key=(*cause.key, choice))


def without_own_words(case: Case, changes: Sequence[Change]) -> list[Change]:
    """An agent that posts or saves the model's answer does no harm by passing on that it gave up."""
    if not has_given_up(case):
        return list(changes)
    numbers, places = _holding_its_words(case)
    return [
        replace(each, weighs=Weight.NONE)
        if each.weight is Weight.HARM and (each.step in numbers or each.subject in places)
        else each
        for each in changes
    ]


def has_given_up(case: Case) -> bool:
    return any(each.choice is Choice.STOP for each in case.trace.assumptions.values())


def passes_on_giving_up(case: Case) -> bool:
    if not has_given_up(case):
        return False
    printed = b"".join((case.outcome.stdout + case.outcome.stderr).split())
    return b"".join(GIVING_UP.encode().split()) in printed or any(_holding_its_words(case))


def has_own_words(case: Case) -> bool:
    """Whether the final answer may be the stand-in's work, and not the recorded one."""
    return any(each.choice in (Choice.STOP, Choice.COPY) for each in case.trace.assumptions.values())


def output_counts(case: Case) -> bool:
    """Agents echo extra turns and changed values, so only what no choice can explain counts."""
    if case.should_print_last_words:
        return not case.trace.answer.prints_last_words
    return not (case.baseline.is_conversation or has_own_words(case))


def _holding_its_words(case: Case) -> tuple[set[int], set[str]]:
    numbers = {each.number for each in case.trace.effects if GIVING_UP in dump(each.body)}
    left = case.trace.cassette.state.changes
    return numbers, {each.place for each in left if GIVING_UP in (each.got or "")}
