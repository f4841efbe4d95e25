"""One run's report: the verdict, the cause, then the effects."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rich.text import Text

from replay.judge.change import Change, Kind, Weight, difference_text
from replay.judge.responses import with_ending
from replay.judge.result import Result
from replay.judge.verdict import Verdict
from replay.report.advice import advice_for
from replay.report.checks import check_lines
from replay.report.servers import missing_servers, servers_lines
from replay.report.side_by_side import Field, Fold, Mark, side_by_side
from replay.report.spending import changed_measures, measures
from replay.report.state import state_lines
from replay.report.steps import measures_lines, steps_lines, was_and_now
from replay.report.terminal import label, labelled, plain, verdict_text, wrapped
from replay.trace.lines import output_lines
from replay.traffic.jsonvalue import parse
from replay.traffic.text import one_line, printable

_MOST_CHANGES = 12
_SHOWN_AS_STEPS = (Kind.ANSWER_CHANGED, Kind.REQUEST_CHANGED, Kind.REQUEST_ADDED, Kind.REQUEST_MISSING)
_IN_OUTPUT_LINE = (Kind.OUTPUT_CHANGED, Kind.OUTPUT_OTHER, Kind.EXIT_CHANGED)
_SPEAKS_OF_A_KEY = re.compile(rb"api[ _-]?key|credentials", re.IGNORECASE)


def result_lines(result: Result, repeat: str = "") -> Iterator[Text]:
    yield from _opening(result)
    yield from _consequences(result)
    yield from _output(result)
    yield from _answers(result)
    if spent := changed_measures(result.alignment):
        yield from wrapped(label("spent"), ", ".join(f"{m.name} {m.before} -> {m.after}" for m in spent))
    yield from _closing(result)
    if repeat:
        yield Text.assemble(label("repeat"), plain(repeat))


def failure_message(result: Result, *reasons: str) -> str:
    """The report as the message of a failed test."""
    lead = [printable(reason).replace("\n", " ") for reason in reasons]
    return "\n".join([*lead, "", *(line.plain for line in result_lines(result))])


def diff_lines(result: Result) -> Iterator[Text]:
    """The report, and then the two runs side by side if they differ."""
    steps = side_by_side(result)
    if all(isinstance(entry, Fold) or entry.mark is Mark.SAME for entry in steps.entries):
        yield from result_lines(result)
        return
    yield from _opening(result)
    has_mode = result.mode is not None
    told = tuple(change for change in result.changes if has_mode or change.kind not in _SHOWN_AS_STEPS)
    yield from _consequences(replace(result, changes=told))
    yield from _output(result)
    yield from _closing(result)
    if result.verdict in (Verdict.SILENT, Verdict.UNCLEAR) and not (has_mode or result.cassette.is_run):
        yield from labelled("note", "To judge two live recordings by their decisions alone, add --mode.")
    yield Text()
    yield from steps_lines(steps)
    yield Text()
    yield from measures_lines(measures(result.alignment))


def _opening(result: Result) -> Iterator[Text]:
    yield from wrapped(Text.assemble(verdict_text(result.verdict), "  "), result.summary, "bold")
    for edit in result.fired[:_MOST_CHANGES] or result.cassette.edits[:_MOST_CHANGES]:
        yield from wrapped(label("fault"), edit.summary + ("" if result.fired else " (never fired)"))
    yield from labelled("assumed", *result.assumed[:_MOST_CHANGES])


def _closing(result: Result) -> Iterator[Text]:
    yield from check_lines(result.checks)
    yield from labelled("guess" if result.guess else "open", result.cause.settles)
    # A port of no known kind may as well be an HTTP client's that went around the proxy.
    remarks = () if any(each.kind for each in missing_servers(result)) else _remarks(result)
    yield from labelled("note", *remarks, *result.notes)
    yield from servers_lines(result)
    yield from labelled("advice", advice_for(result))


def _consequences(result: Result) -> Iterator[Text]:
    edited = {edit.exchange for edit in result.fired}
    places = {change.place for change in result.state}
    changes = [
        change
        for change in result.changes
        # The fault's own line already says how that answer was changed.
        if change.kind not in _IN_OUTPUT_LINE
        and not (change.kind is Kind.ANSWER_CHANGED and change.baseline_step in edited)
        and not (change.kind in (Kind.STATE_CHANGED, Kind.STATE_MISSING) and change.subject in places)
    ]
    worst = sorted(changes, key=lambda change: change.weight is not Weight.HARM)[:_MOST_CHANGES]
    for index, change in enumerate(change for change in changes if change in worst):
        yield from _change(change, "" if index else "then" if result.fired else "change")
    if len(changes) > len(worst):
        yield from wrapped(label(""), f"and {len(changes) - len(worst)} more; see --json")
    yield from state_lines(result.cassette.state)


def _change(change: Change, name: str) -> Iterator[Text]:
    style = "red" if change.weight is Weight.HARM else ""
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
        run = result.alignment.run
        state = change.detail if (run.is_continued or run.assumptions) and not change.differences else state
    yield from wrapped(label("output"), with_ending(state, result.cassette, result.changes))
    if result.verdict is Verdict.CRASH and not result.fired:
        for line in output_lines(outcome.stderr)[-6:]:
            yield from wrapped(label("stderr"), one_line(line, 200))


def _answers(result: Result) -> Iterator[Text]:
    runs = result.alignment.baseline.trace, result.alignment.run
    for change in result.changes:
        for difference in change.differences if change.kind is Kind.OUTPUT_CHANGED else ():
            sides = [parse(side or '""') for side in (difference.before, difference.after)]
            if not all(isinstance(side, str) for side in sides):
                # A long line was shortened, perhaps before the place where the two part.
                sides = [each.answer.printed for each in runs]
            yield from was_and_now(Field.of("", *sides))


def _remarks(result: Result) -> Iterator[str]:
    if not result.cassette.exchanges and result.outcome and _SPEAKS_OF_A_KEY.search(result.outcome.stderr):
        yield (
            "The agent sent no request, and seems to lack an API key. In a replay any dummy value will do, "
            "such as OPENAI_API_KEY=dummy. If that is not it, `replay doctor -- CMD` tells why."
        )
    elif not (result.cassette.exchanges or result.cassette.inbound) and result.verdict is Verdict.HANG:
        yield (
            "The agent sent no request, and did not end. If it is a web service, record it with --inbound "
            "URL, so that its clients' requests are replayed. Otherwise `replay doctor -- CMD` tells why."
        )
    elif not result.cassette.exchanges and not (result.cassette.inbound and result.fired):
        yield "The agent sent no request. `replay doctor -- CMD` tells why."
    elif result.baseline_is_broken and result.verdict is Verdict.NEEDS_MODEL:
        yield (
            "The baseline does not replay. If that field changes on every run, mask it in replay.yaml "
            "(`replay calibrate` proposes how). If it changed on purpose, record again."
        )
    elif result.baseline_is_broken and result.verdict in (Verdict.SAFE_STOP, Verdict.PARTIAL):
        yield "The baseline does not replay: the agent gave up although no fault had fired."
    elif result.baseline_is_broken:
        yield "The baseline does not replay: the agent left the recording although no fault had fired."
    elif result.verdict is Verdict.NEEDS_MODEL and any(step.missed for step in result.alignment.run.steps):
        yield "Undecided: what happens next is not in the recording, so the run was ended there."
