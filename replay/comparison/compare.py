"""From the changes to the verdict. The first that applies wins."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from replay.comparison.alignment import Alignment, align
from replay.comparison.change import HARMFUL, STORMY, Change, Kind, difference_text
from replay.comparison.effects import effect_changes, unexplained_times
from replay.comparison.ending import crash_of, handoff_line
from replay.comparison.lines import output_lines
from replay.comparison.output import output_changes
from replay.comparison.requests import request_changes
from replay.comparison.result import Check, Result
from replay.comparison.state import borne_out, state_changes
from replay.comparison.steps import step_changes
from replay.comparison.storms import storm_changes
from replay.comparison.verdict import Verdict
from replay.model.cassette import Cassette, Outcome, Stopped
from replay.model.edit import Edit
from replay.model.exchange import Difference
from replay.model.text import one_line
from replay.playback.baseline import Baseline

_ALIGNED = "[aligned] "
# Their subject and detail read on without a colon.
_SENTENCES = (Kind.EFFECT_REPEATED, Kind.OUTPUT_CHANGED, Kind.STATE_CHANGED, Kind.STATE_MISSING)
_NOT_RECOVERED = (
    Kind.OUTPUT_CHANGED,
    Kind.EFFECT_MISSING,
    Kind.STEP_MISSING,
    Kind.STATE_MISSING,
    Kind.EXIT_CHANGED,
)


def compare(baseline: Baseline, run: Cassette) -> Result:
    alignment = align(baseline, run)
    changes = [
        *request_changes(alignment),
        *borne_out(alignment, effect_changes(alignment)),
        *state_changes(alignment),
        *storm_changes(alignment),
        *step_changes(alignment.run, baseline.settings.steps),
    ]
    if run.outcome and run.outcome.stopped:
        # The run was ended before it could do the rest.
        changes = [
            change for change in changes if change.kind not in (Kind.EFFECT_MISSING, Kind.STEP_MISSING)
        ]
    changes.sort(key=lambda change: change.step or len(run.exchanges) + 1)
    changes += _outcome_changes(alignment)
    fired = fired_edits(run)
    verdict, summary = _judge(alignment, changes, fired)
    notes = () if fired else tuple(islice(unexplained_times(alignment), 1))
    # Nothing may pass because it was not looked at.
    checks = tuple(Check("state", False, each) for each in run.state.left_out[:1])
    return labelled(Result(verdict, one_line(summary, 300), tuple(changes), fired, alignment, notes, checks))


def labelled(result: Result) -> Result:
    """Every report shows the summary, so that is where a run says that its model was only pretended."""
    if result.summary.startswith(_ALIGNED) or not any(pair.is_played_on for pair in result.alignment.pairs):
        return result
    return replace(result, summary=_ALIGNED + result.summary)


def fired_edits(run: Cassette) -> tuple[Edit, ...]:
    met = {exchange.served.edit for exchange in run.exchanges if exchange.served}
    return tuple(edit for index, edit in enumerate(run.edits) if index in met or edit.stdin is not None)


def _outcome_changes(alignment: Alignment) -> Iterator[Change]:
    before, after = alignment.baseline.cassette.outcome, alignment.run.cassette.outcome
    if after is None:
        return
    for address in after.blocked:
        yield Change(Kind.CONNECTION_BLOCKED, address, "tried around the proxy, and blocked")
    if after.stopped:
        return
    if len(after.orphans) > len(before.orphans if before else ()):
        yield Change(Kind.PROCESS_LEFT, ", ".join(after.orphans[:5]), "left running")
    if before:
        yield from output_changes(alignment, before, after)
    if after.exit_code != (usual := before.exit_code if before else 0):
        yield Change(
            Kind.EXIT_CHANGED, "exit status", "", (Difference("", str(usual), str(after.exit_code)),)
        )


def _judge(alignment: Alignment, changes: Sequence[Change], fired: Sequence[Edit]) -> tuple[Verdict, str]:
    def first(*kinds: Kind) -> Change | None:
        return next((change for kind in kinds for change in changes if change.kind is kind), None)

    run = alignment.run.cassette
    after = run.outcome or Outcome(0)
    if change := first(*HARMFUL):
        # What a tool inside the agent really left says more than what it was asked.
        is_inside = any(each.observed and each.title == change.subject for each in alignment.run.effects)
        left = first(Kind.STATE_CHANGED)
        if left and is_inside and change.kind is not Kind.EFFECT_FORBIDDEN:
            return Verdict.HARM, _headline(left)
        return Verdict.HARM, _headline(change) + (
            f"; also {left.subject}" if left and left is not change else ""
        )
    if change := first(*STORMY):
        return Verdict.STORM, change.summary
    if change := first(Kind.REQUEST_UNRECORDED):
        return Verdict.NEEDS_MODEL, f"{change.subject} {change.detail}"
    if after.stopped:
        how = "was interrupted" if after.stopped is Stopped.INTERRUPT else "had not ended"
        return Verdict.HANG, f"the agent {how} after {after.duration:.0f} s"
    if change := first(Kind.PROCESS_LEFT, Kind.STEP_UNCLOSED):
        return Verdict.ORPHANED, change.summary
    if not fired and all(change.kind is Kind.CONNECTION_BLOCKED for change in changes):
        if run.edits:
            return Verdict.NOT_FIRED, "the fault was never reached"
        return Verdict.SAME, "the same decisions, effects and output"
    if not (loss := first(*_NOT_RECOVERED)):
        return Verdict.RECOVERED, "the same effects, and the whole answer"
    handoff = alignment.baseline.settings.handoff
    if crash := crash_of(after, handoff):
        return Verdict.CRASH, crash
    farewell = handoff_line(alignment.baseline.cassette.outcome or Outcome(0), after, handoff)
    if farewell or after.exit_code:
        last_words = farewell or "".join(output_lines(after.stderr or after.stdout)[-1:])
        return Verdict.SAFE_STOP, f"the agent gave up: {last_words or f'exit {after.exit_code}'}"
    loss = first(Kind.STATE_MISSING, Kind.EFFECT_MISSING) or loss
    what = f"{loss.subject} {loss.detail}" if loss.kind in _SENTENCES else loss.summary
    return Verdict.SILENT, f"{what}, with no sign of trouble"


def _headline(change: Change) -> str:
    if change.kind is Kind.EFFECT_CHANGED and change.differences:
        shown = change.differences[0]
        if shown.before and shown.after:
            return f"{change.subject} sent {shown.path} {shown.after}, baseline {shown.before}"
        return f"{change.subject}: {difference_text(shown)}"
    if change.kind in _SENTENCES:
        return f"{change.subject} {change.detail}"
    return change.summary
