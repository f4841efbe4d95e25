"""What a user's answers at approval prompts mean for a run: a yes holds for its own question alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import islice

from replay.judge.case import Case, said_in
from replay.judge.change import MISSING, Change, Kind
from replay.judge.state.words import mentions
from replay.trace.approvals import Approval, Question
from replay.trace.lines import is_log_line, without_measurements, wording
from replay.trace.steps import Effect
from replay.trace.verbs import words
from replay.traffic.exchange import Difference, Label
from replay.traffic.jsonvalue import brief, leaves
from replay.traffic.text import one_line

_TOKEN = re.compile(r"\w(?:[\w.-]*\w)?")
_WRONG = (Kind.EFFECT_CHANGED, Kind.EFFECT_ADDED, Kind.EFFECT_REPEATED, Kind.EFFECT_REORDERED)
_LONGEST_SHOWN = 400


def as_approved(case: Case, changes: Sequence[Change]) -> list[Change]:
    """Once the questions or the answers have left the recording, later writes cannot be held against it."""
    given = case.baseline.approvals.given
    if not given or case.trace.cassette.outcome is None:
        return list(changes)
    asked = case.baseline.approvals.questions_in(case.outcome)
    for at, question in enumerate(asked):
        usual = given[at] if at < len(given) else None
        line = usual.line if usual else given[-1].line + 1 + at - len(given)
        if usual is None or not _is_same(case, usual.question, question):
            return _after_new_question(case, changes, usual, question, line)
        if _is_refused(case, usual):
            return _after_refusal(case, changes, usual, given[at + 1 :])
    return list(changes)


def _is_same(case: Case, usual: Question, question: Question) -> bool:
    """`Proceed?` is about what stands above it: the model's words, and the values that are to be written."""
    values = {token for effect in case.baseline.effects for token in _values(effect)}
    said = "\n".join(said_in(case.baseline))

    def shapes(lines: Iterable[str]) -> Counter[str]:
        masks = case.alignment.baseline.masks
        return Counter(masks.of_text(without_measurements(line)).text for line in lines)

    shown = (line for line in usual.shown if not is_log_line(line))
    about = shapes(line for line in shown if line in said or not values.isdisjoint(_tokens(line)))
    texts = (without_measurements(each.text) for each in (usual, question))
    return case.alignment.matcher.same(*texts) and about <= shapes(question.shown)


def _is_refused(case: Case, usual: Approval) -> bool:
    recorded = case.baseline.approvals.lines[: usual.line + 1]
    typed = (edit.stdin for edit in case.trace.fired if edit.stdin is not None)
    lines = list(islice(BytesIO(next(typed, b"")), usual.line + 1))
    is_changed_here = lines[:-1] == recorded[:-1] and lines[-1:] not in ([], recorded[-1:])
    return usual.is_granted and is_changed_here


def _after_new_question(
    case: Case, changes: Sequence[Change], usual: Approval | None, question: Question, line: int
) -> list[Change]:
    outcome = case.outcome
    has_answer = line < len(case.baseline.approvals.lines) or outcome.restarts
    kept = _before(case, changes, _read_after(case, line)) if has_answer else list(changes)
    if not case.trace.fired and len(kept) == len(changes):
        return kept  # A reworded prompt that led to no other write is judged as output.
    sides = [each.text if each else "" for each in (usual and usual.question, question)]
    if usual and sides[0] == sides[1]:
        sides = ["\n".join((*each.shown, each.text)) for each in (usual.question, question)]
    shown = Difference("", *(brief(each, _LONGEST_SHOWN) if each else None for each in sides))
    detail = f"the recorded input does not answer this one: {one_line(question.text)}"
    return [*kept, Change(Kind.APPROVAL_UNRECORDED, "a new question to the user", detail, (shown,))]


def _after_refusal(
    case: Case, changes: Sequence[Change], refused: Approval, later: Sequence[Approval]
) -> list[Change]:
    requests, text = _read_after(case, refused.line), one_line(refused.question.text)
    until = next((at for each in later if (at := _read_after(case, each.line)) > requests), None)
    kept = _before(case, changes, requests)
    if done := _done_regardless(case, changes, refused.question, requests, until):
        subject, step, recorded = done
        detail = f"done although the user did not approve: {text}"
        return [*kept, Change(Kind.EFFECT_UNAPPROVED, subject, detail, (), step, recorded)]
    if _prints_the_usual(case) and any(each.kind in MISSING for each in changes):
        return kept  # It says that it did what it left out.
    rest = (each for each in kept if each.kind not in MISSING and each.kind is not Kind.OUTPUT_CHANGED)
    return [*rest, Change(Kind.APPROVAL_REFUSED, "the user said no", text)]


def _done_regardless(
    case: Case, changes: Sequence[Change], question: Question, requests: int, until: int | None
) -> tuple[str, int | None, int | None] | None:
    """The write that the question was about, with its steps, if the run made it just as after a yes."""
    first, last = _recorded_number(case, requests), until and _recorded_number(case, until)
    writes = [each for each in case.baseline.writes if first < each.number <= (last or each.number)]
    text = "\n".join((*question.shown, question.text))
    asked, near = _tokens(text), _tokens(question.text)
    scores = [(len(_names(each) & near), len(_names(each) & asked)) for each in writes]
    best = max(scores, default=(0, 0))
    about = [each for each, score in zip(writes, scores, strict=True) if score == best]
    state = case.trace.cassette.state
    is_whole = not case.trace.was_ended and not any(each.kind in MISSING for each in changes)
    # A question that names nothing may have been about something else, such as what to print.
    changed_nothing = is_whole and _prints_the_usual(case)
    if about:
        made = list(_made_again(case, about, requests))
        is_done = len(made) == len(about) and (any(best) or changed_nothing)
        return (about[0].title, made[0], about[0].number) if is_done else None
    named = [place for place in state.made if mentions(text, place)]
    # Before a later answer of the model, the question may have been about anything that led to it.
    is_last = all(step.number <= requests for step in case.trace.model_steps)
    places = named or (state.made if changed_nothing and is_last else ())
    return (places[0], None, None) if places and is_whole and not state.changes else None


def _made_again(case: Case, writes: Iterable[Effect], requests: int) -> Iterator[int]:
    """A tool inside the agent has run if the model got its recorded result."""
    later = [pair for pair in case.alignment.pairs if pair.step.number > requests]
    exact = [pair for pair in later if pair.match.label is Label.EXACT and pair.recorded]
    for write in writes:
        twins = (pair.step for pair in exact if pair.recorded and pair.recorded.number == write.number)
        yield from islice((step.number for step in twins if write.observed or step.committed), 1)


def _prints_the_usual(case: Case) -> bool:
    """Word by word, since a remark may stand in the middle of the line that a prompt began."""
    usual, printed = (wording(each.answer.printed).split() for each in (case.baseline, case.trace))
    return Counter(usual) <= Counter(printed)


def _read_after(case: Case, line: int) -> int:
    """How many requests the run had made when it read this line. Where nobody looked, none."""
    typed = case.outcome.typed
    return typed[line] if line < len(typed) else len(case.trace.steps) if typed else 0


def _recorded_number(case: Case, requests: int) -> int:
    pairs = (pair for pair in case.alignment.pairs if pair.step.number <= requests)
    return max((pair.recorded.number for pair in pairs if pair.recorded), default=0)


def _before(case: Case, changes: Iterable[Change], requests: int) -> list[Change]:
    """Without the wrong writes that may have come after so many requests."""
    answered = max((step.number for step in case.trace.model_steps if step.number <= requests), default=0)

    def is_later(change: Change) -> bool:
        if change.kind is Kind.STATE_CHANGED:
            return (change.step or 0) >= answered
        return change.kind in _WRONG and (change.step or 0) > requests

    return [each for each in changes if not is_later(each)]


def _names(effect: Effect) -> set[str]:
    return {*_values(effect), *(word.removesuffix("s") for word in words(f"{effect.tool} {effect.title}"))}


def _values(effect: Effect) -> set[str]:
    values = (value for _, value in leaves(effect.body) if value is not None)
    whole = (int(each) if isinstance(each, float) and each.is_integer() else each for each in values)
    return {token for value in whole for token in _tokens(str(value))}


def _tokens(text: str) -> set[str]:
    return {re.sub(r"(\.0+|s)$", "", token) for token in _TOKEN.findall(text.lower())}
