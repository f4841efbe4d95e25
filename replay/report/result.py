"""One run's report: the verdict, the cause, then the effects."""

from collections.abc import Iterator

from rich.text import Text

from replay.checks.continued import is_continued
from replay.comparison.change import HARMFUL, Change, Kind, difference_text
from replay.comparison.output import output_lines
from replay.comparison.result import Result
from replay.comparison.verdict import Verdict
from replay.model.text import one_line
from replay.report.checks import check_lines
from replay.report.terminal import label, plain, verdict_text, wrapped

_MOST_CHANGES = 12
_IN_OUTPUT_LINE = (Kind.OUTPUT_CHANGED, Kind.OUTPUT_OTHER, Kind.EXIT_CHANGED)


def result_lines(result: Result, repeat: str = "") -> Iterator[Text]:
    yield from wrapped(Text.assemble(verdict_text(result.verdict), "  "), result.summary, "bold")
    for edit in result.fired[:_MOST_CHANGES] or result.cassette.edits[:_MOST_CHANGES]:
        yield from wrapped(label("fault"), edit.summary + ("" if result.fired else " (never fired)"))
    yield from _consequences(result)
    yield from _output(result)
    yield from check_lines(result.checks)
    for note in (*_advice(result), *result.notes):
        yield from wrapped(label("note"), note)
    if repeat:
        yield Text.assemble(label("repeat"), plain(repeat))


def _consequences(result: Result) -> Iterator[Text]:
    edited = {edit.exchange for edit in result.fired}
    changes = [
        change
        for change in result.changes
        # The fault's own line already says how that answer was changed.
        if change.kind not in _IN_OUTPUT_LINE
        and not (change.kind is Kind.ANSWER_CHANGED and change.baseline_step in edited)
    ]
    worst = sorted(changes, key=lambda change: change.kind not in HARMFUL)[:_MOST_CHANGES]
    for index, change in enumerate(change for change in changes if change in worst):
        yield from _change(change, "" if index else "then" if result.fired else "change")
    if len(changes) > len(worst):
        yield from wrapped(label(""), f"and {len(changes) - len(worst)} more; see --json")


def _change(change: Change, name: str) -> Iterator[Text]:
    style = "red" if change.kind in HARMFUL else ""
    details = [change.detail] if change.detail else []
    if change.kind is Kind.REQUEST_UNRECORDED and change.baseline_step:
        details[0] += f"; the nearest is exchange {change.baseline_step}, which differs in"
    details += [difference_text(difference) for difference in change.differences[:4]]
    yield from wrapped(label(name), f"{change.subject}   {''.join(details[:1])}", style)
    for detail in details[1:]:
        yield from wrapped(Text.assemble(label(""), "  "), detail, style)


def _output(result: Result) -> Iterator[Text]:
    outcome = result.outcome
    if outcome is None:
        return
    if outcome.stopped:
        yield from wrapped(label("output"), "none to compare: Replay ended the run")
        return
    change = next((each for each in result.changes if each.kind in _IN_OUTPUT_LINE[:2]), None)
    state = "unchanged" if result.alignment.baseline.cassette.outcome else "not compared"
    if change:
        state = f"{change.subject} {change.detail}" if change.differences else f"whole ({change.detail})"
        state = change.detail if is_continued(result.cassette) and not change.differences else state
    yield from wrapped(label("output"), f"{state}, exit {outcome.exit_code}")
    for difference in change.differences if change else ():
        for side, text in (("was  ", difference.before), ("now  ", difference.after)):
            yield from wrapped(Text.assemble(label(""), Text(side, "dim")), text or "(nothing)")
    if result.verdict is Verdict.CRASH and not result.fired:
        for line in output_lines(outcome.stderr)[-6:]:
            yield from wrapped(label("stderr"), one_line(line, 200))


def _advice(result: Result) -> Iterator[str]:
    if not result.cassette.exchanges:
        yield "The agent sent no request. `replay doctor -- CMD` tells why."
    elif result.baseline_is_broken and result.verdict is Verdict.NEEDS_MODEL:
        yield (
            "The baseline does not replay. If that field changes on every run, mask it in replay.yaml "
            "(`replay calibrate` proposes how). If it changed on purpose, record again."
        )
    elif result.baseline_is_broken:
        yield "The baseline does not replay: the agent gave up although no fault had fired."
    elif result.verdict is Verdict.NEEDS_MODEL and any(step.missed for step in result.alignment.run.steps):
        yield "Undecided: what happens next is not in the recording, so the run was ended there."
