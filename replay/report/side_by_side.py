"""A run beside its baseline, step by step. The terminal, the page and Markdown all render this."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from replay.judge.alignment import Alignment
from replay.judge.change import Kind, Weight
from replay.judge.result import Result
from replay.report.step_aspects import aspect_text, aspect_texts, aspects, question_aspects
from replay.report.word_differences import Spans, alone, word_difference
from replay.trace.lines import output_lines
from replay.trace.nature import Nature
from replay.trace.steps import Step, endpoint
from replay.traffic.cassette import Outcome
from replay.traffic.exchange import Label

_MOST_ROWS = 60
_LONGEST_LOOP = 8
_OF_OUTPUT = (Kind.OUTPUT_CHANGED, Kind.OUTPUT_OTHER)
_ONLY_IF_CHANGED = ("model", "system", "user", "results", "url")


class Mark(StrEnum):
    SAME = "same"
    CHANGED = "changed"
    ADDED = "added"
    MISSING = "missing"


@dataclass(frozen=True, slots=True)
class Field:
    """One aspect of a step, such as what it sent, on either side."""

    label: str
    before: Spans
    after: Spans
    changed: bool = True

    @classmethod
    def of(cls, label: str, before: str, after: str) -> "Field":
        return cls(label, *word_difference(before, after), before != after)


@dataclass(frozen=True, slots=True)
class Row:
    mark: Mark
    title: str
    before: int | None
    """The exchange's number in the baseline. The row for the end of the run has none on either side."""
    after: int | None
    fields: tuple[Field, ...]
    edited: bool = False
    harmful: bool = False
    is_repeat: bool = False
    own_title: str = ""
    """The run's name for the step, where it was paired only by its kind."""
    times: int = 1
    """How often it came, in a loop of steps that the baseline lacks."""

    @property
    def tags(self) -> tuple[str, ...]:
        named = {"fault": self.edited, "again": self.is_repeat, f"{self.times} times": self.times > 1}
        return tuple(name for name, holds in {**named, "harm": self.harmful}.items() if holds)


@dataclass(frozen=True, slots=True)
class Fold:
    """Steps in a row that are the same on both sides."""

    count: int
    rows: tuple[Row, ...]
    """The first of them."""


@dataclass(frozen=True, slots=True)
class SideBySide:
    entries: tuple[Row | Fold, ...]
    left_out: int
    """Differing steps past the limit."""


def side_by_side(result: Result) -> SideBySide:
    entries: list[Row | Fold] = []
    left_out = 0
    for row in _rows(result):
        if row.mark is Mark.ADDED and _count_again(entries, row):
            continue
        last = entries[-1] if entries else None
        if len(entries) >= _MOST_ROWS and not (row.harmful and len(entries) < 2 * _MOST_ROWS):
            left_out += row.mark is not Mark.SAME
        elif row.mark is Mark.SAME:
            if isinstance(last, Fold):
                entries[-1] = Fold(last.count + 1, (*last.rows, row)[:_MOST_ROWS])
            else:
                entries.append(Fold(1, (row,)))
        else:
            entries.append(row)
    return SideBySide((*entries, *_ending(result)), left_out)


def _count_again(entries: list[Row | Fold], row: Row) -> bool:
    """Counts the step where it is one more turn of a loop that is already shown."""
    for at in reversed(range(len(entries))[-_LONGEST_LOOP:]):
        earlier = entries[at]
        if isinstance(earlier, Fold) or earlier.mark is not Mark.ADDED:
            break
        if (earlier.title, earlier.fields) == (row.title, row.fields):
            entries[at] = replace(earlier, times=earlier.times + 1, harmful=earlier.harmful or row.harmful)
            return True
    return False


def _rows(result: Result) -> Iterator[Row]:
    alignment = result.alignment
    twins = _twins(alignment)
    taken = {step.number for step in twins.values()} | alignment.baseline.trace.inside_tools
    missing = deque(step for step in alignment.baseline.trace.compared_steps if step.number not in taken)
    harmful = {change.step for change in result.changes if change.weight is Weight.HARM}
    told: set[Field] = set()
    for pair in alignment.pairs:
        step, twin = pair.step, twins.get(pair.step.number)
        while twin and missing and missing[0].number < twin.number:
            yield _missing(missing.popleft())
        if twin is None:
            mark, fields = Mark.ADDED, tuple(Field(name, (), text) for name, text in _shown(step))
        else:
            is_exact = pair.recorded is twin and pair.match.label is Label.EXACT
            # Every request of a conversation repeats its model, its system prompt and its question.
            fields = tuple(each for each in _fields(alignment, twin, step, is_exact) if each not in told)
            told.update(each for each in fields if each.label in ("model", "system", "user"))
            differs = step.was_edited or step.number in harmful or any(each.changed for each in fields)
            mark = Mark.CHANGED if differs else Mark.SAME
        title = _title(twin or pair.recorded or step)
        own_title = "" if pair.recorded else _title(step)
        marks = step.was_edited, step.number in harmful, twin is None and pair.repeats is not None
        yield Row(mark, title, twin.number if twin else None, step.number, fields, *marks, own_title)
    yield from map(_missing, missing)


def _twins(alignment: Alignment) -> dict[int, Step]:
    """The baseline's step for each of the run's. What the matcher cannot place is paired by its kind."""
    twins: dict[int, Step] = {}
    free = {step.number: step for step in alignment.baseline.trace.compared_steps}
    for pair in alignment.pairs:
        if pair.recorded and free.pop(pair.recorded.number, None):
            twins[pair.step.number] = pair.recorded
    loose = [pair.step for pair in alignment.pairs if not pair.recorded and not pair.repeats]
    for depth in (3, 2):
        waiting: dict[Hashable, deque[Step]] = defaultdict(deque)
        for step in free.values():
            waiting[_kind(step)[:depth]].append(step)
        for step in loose:
            if step.number not in twins and (kin := waiting[_kind(step)[:depth]]):
                twins[step.number] = free.pop(kin.popleft().number)
    return twins


def _kind(step: Step) -> tuple[Hashable, ...]:
    if step.nature is Nature.MODEL:
        return step.branch, "", tuple(call.name for call in step.decoded.turn.calls)
    return step.branch, step.call.name if step.call else endpoint(step.request), step.request.path


def _title(step: Step) -> str:
    return f"[{step.branch}] {step.title}" if step.branch else step.title


def _missing(step: Step) -> Row:
    fields = tuple(Field(name, text, ()) for name, text in _shown(step))
    return Row(Mark.MISSING, _title(step), step.number, None, fields)


def _shown(step: Step) -> Iterator[tuple[str, Spans]]:
    for name, value in aspects(step).items():
        if name not in _ONLY_IF_CHANGED and (text := aspect_text(name, value)) and _is_telling(name, step):
            yield name, alone(text)


def _is_telling(name: str, step: Step) -> bool:
    return name != "status" or not step.decoded.succeeded


def _fields(alignment: Alignment, twin: Step, step: Step, is_exact: bool) -> Iterator[Field]:
    old, new = aspects(twin), aspects(step)
    if not is_exact and step.nature is Nature.MODEL:
        old, new = {**question_aspects(twin), **old}, {**question_aspects(step), **new}
    for name, value in old.items():
        before, after = aspect_texts(name, value, new.get(name))
        if step.missed and name in ("calls", "says", "gets"):
            yield from [Field(name, alone(before), ())] if before else ()
        elif not (
            before == after
            or (is_exact and name in ("url", "sends"))
            or alignment.matcher.same(value, new.get(name))
        ):
            yield Field.of(name, before, after)
        elif before and name not in _ONLY_IF_CHANGED and _is_telling(name, step):
            yield Field(name, alone(before), alone(after), changed=False)


def _ending(result: Result) -> Iterator[Row]:
    before, after = result.alignment.baseline.cassette.outcome, result.outcome
    if before is None or after is None:
        return
    printed = [each.answer.printed for each in (result.alignment.baseline.trace, result.alignment.run)]
    name = "responses" if result.cassette.inbound else "stdout"
    fields = [Field.of("exit", _exit(before), _exit(after))]
    if after.stopped or any(change.kind in _OF_OUTPUT for change in result.changes):
        fields.append(Field.of(name, *printed))
    elif any(printed):
        fields.append(Field(name, alone(printed[0]), alone(printed[1]), changed=False))
    if after.exit_code != before.exit_code and not after.stopped and (lines := output_lines(after.stderr)):
        fields.append(Field.of("stderr", "".join(output_lines(before.stderr)[-1:]), lines[-1]))
    mark = Mark.CHANGED if any(each.changed for each in fields) else Mark.SAME
    yield Row(mark, "output", None, None, tuple(fields))


def _exit(outcome: Outcome) -> str:
    return f"ended by Replay ({outcome.stopped})" if outcome.stopped else str(outcome.exit_code)
