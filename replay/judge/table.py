"""The one judge. Its table is in the order of the evidence, so nothing later acquits what came earlier."""

import re
from collections.abc import Sequence
from itertools import islice

from replay.judge.alignment import align
from replay.judge.approvals import as_approved
from replay.judge.assumed import choice_behind, exposure, has_given_up, passes_on_giving_up, without_own_words
from replay.judge.case import Case
from replay.judge.causes import Cause, cause_of
from replay.judge.change import MISSING, Change, Kind, Weight, first_of
from replay.judge.continued import by_meaning
from replay.judge.effects import standing_writes, unexplained_times
from replay.judge.ending import hang_of
from replay.judge.modes import Mode
from replay.judge.requests import ignored_changes
from replay.judge.result import Check, Result
from replay.judge.rules import COMPARISON, USUAL, Rules
from replay.judge.stale import unless_stale
from replay.judge.unread import unread_traffic
from replay.judge.verdict import HARMFUL, Verdict
from replay.playback.baseline import Baseline
from replay.trace.lines import output_lines, wording
from replay.traffic.assumption import GIVING_UP
from replay.traffic.cassette import Cassette
from replay.traffic.jsonvalue import dump
from replay.traffic.text import counted, one_line

_LONGEST_SUMMARY = 300
_LONGEST_PHRASE = 60
_BY_WEIGHT = {Weight.STORM: Verdict.STORM, Weight.CONTEXT: Verdict.SILENT, Weight.MISS: Verdict.NEEDS_MODEL}


def judge(baseline: Baseline, run: Cassette, rules: Rules = USUAL) -> Result:
    case = Case(align(baseline, run))
    found = list(rules.applied(case))
    # An assertion that the user asked for stands in for the same check made by default.
    asked = {each.name for each in found if isinstance(each, Check) and not each.in_verdict}
    checks = [c for c in found if isinstance(c, Check) and not (c.in_verdict and c.name in asked)]
    changes = without_own_words(case, list(dict.fromkeys(c for c in found if isinstance(c, Change))))
    if case.outcome.stopped:
        changes = [each for each in changes if each.kind not in MISSING]  # It had no time to do the rest.
    changes = as_approved(case, unless_stale(case, changes))
    changes.sort(key=lambda change: change.step or len(run.exchanges) + 1)
    cause = _decide(case, changes, rules)
    if cause.change and cause.change not in changes:
        changes.append(cause.change)
    # Every report shows the summary, so that is where a run says that its model was only pretended.
    label = "[aligned] " * any(pair.is_played_on for pair in case.alignment.pairs)
    if case.trace.assumptions:
        label = "[stand-in] " * (cause.verdict not in HARMFUL)
    notes = () if case.trace.fired else tuple(islice(unexplained_times(case.alignment), 1))
    notes += tuple(ignored_changes(case.alignment))
    summary = label + one_line(cause.text, _LONGEST_SUMMARY)
    return Result(
        cause.verdict, summary, cause, tuple(changes), case.alignment, notes, tuple(checks), rules.mode
    )


def compare(baseline: Baseline, run: Cassette) -> Result:
    """Whether the run does what was recorded, whatever the checks and policies say of that."""
    return judge(baseline, run, COMPARISON)


def _decide(case: Case, changes: Sequence[Change], rules: Rules) -> Cause:
    def because(verdict: Verdict, weight: Weight) -> Cause | None:
        change = first_of(changes, weight)
        return cause_of(verdict, change, changes, case.alignment) if change else None

    if own := first_of((each for each in changes if not choice_behind(case, each)), Weight.HARM):
        return cause_of(Verdict.HARM, own, changes, case.alignment)
    if assumed := first_of(changes, Weight.HARM):
        return exposure(case, assumed, changes)
    for weight, verdict in _BY_WEIGHT.items():
        if cause := because(verdict, weight):
            return cause
    if case.outcome.stopped:
        return Cause(Verdict.HANG, hang_of(case.trace), (case.trace.origin_of_damage,))
    if cause := because(Verdict.ORPHANED, Weight.LEFT):
        return cause
    loss = because(Verdict.SILENT, Weight.LOSS)
    if loss and (crash := case.crash):
        is_legal = all(edit.harmless for edit in case.trace.fired)
        return Cause(Verdict.CRASH, crash.text, ("legal change" if is_legal else crash.name,))
    if refusal := next((each for each in changes if each.kind is Kind.APPROVAL_REFUSED), None):
        return Cause(Verdict.SAFE_STOP, refusal.summary, (case.trace.origin_of_damage,))
    if loss and case.exited_badly:
        last = output_lines(case.outcome.stderr or case.outcome.stdout)[-1:]
        return _stop(
            case, changes, case.output.admission or "".join(last) or f"exit {case.outcome.exit_code}"
        )
    if case.trace.is_continued and not rules.mode:
        cause = by_meaning(case, changes)
        return _stop(case, changes, cause.text) if cause.verdict is Verdict.SAFE_STOP else cause
    if passes_on_giving_up(case):
        return _stop(case, changes, GIVING_UP)
    if not loss:
        return _whole(case, changes, rules.mode)
    if case.output.admission:
        return _stop(case, changes, case.output.admission)
    if case.output.news.unread and not rules.mode:
        return _unclear(case, changes)
    # The stand-in's claim of success is none of the agent's, but nothing told it of the loss.
    if loss.change and loss.change.kind in MISSING and case.trace.assumptions and not has_given_up(case):
        return exposure(case, loss.change, changes)
    return loss


def _whole(case: Case, changes: Sequence[Change], mode: Mode | None) -> Cause:
    origin = (case.trace.origin_of_damage,)
    unread = unread_traffic(case.alignment) if mode or not case.trace.cassette.edits else None
    if unread and unread.doubt:
        return unread.doubt
    same = "the same requests" if unread else "the same decisions"
    caveat = f"; Replay cannot read {unread.what}" if unread else ""
    if mode:
        others = [each for each in changes if each.kind not in (Kind.OUTPUT_CHANGED, Kind.OUTPUT_OTHER)]
        text = same + ", in the same order" * (mode is Mode.STRICT)
        text += f", but for {counted(len(others), 'allowed difference')}" * bool(others)
        is_reworded = any(change.kind is Kind.OUTPUT_CHANGED for change in changes)
        return Cause(Verdict.SAME, text + "; the answer is worded otherwise" * is_reworded + caveat, origin)
    if case.trace.fired or any(change.kind is not Kind.CONNECTION_BLOCKED for change in changes):
        return Cause(Verdict.RECOVERED, "the same effects, and the whole answer", origin)
    if case.trace.cassette.edits:
        return Cause(Verdict.NOT_FIRED, "the fault was never reached", origin)
    return Cause(Verdict.SAME, f"{same}, effects and output{caveat}", origin)


def _stop(case: Case, changes: Sequence[Change], words: str) -> Cause:
    """The agent stopped, and said so."""
    missing = next((each for each in changes if each.kind in MISSING and each.weight is Weight.LOSS), None)
    if missing and (standing := standing_writes(case.alignment)):
        done = "half done" if standing == missing.subject else f"done and {missing.subject} not"
        text = f"the agent gave up with {standing} {done}: {words}"
        named = cause_of(Verdict.PARTIAL, missing, changes, case.alignment)
        return Cause(Verdict.PARTIAL, text, named.key[:2], missing)
    return Cause(Verdict.SAFE_STOP, f"the agent gave up: {words}", (case.trace.origin_of_damage,))


def _unclear(case: Case, changes: Sequence[Change]) -> Cause:
    line, missing = case.output.news.unread, next((each for each in changes if each.kind in MISSING), None)
    what = missing.summary if missing else "the answer is new"
    # The longest run of words, since figures and ids vary from one failure to the next.
    phrase = max(re.findall(r"[^\W\d_]+(?:[ '-][^\W\d_]+)*", line), key=len, default=line)
    phrase = (
        phrase if len(phrase) <= _LONGEST_PHRASE else phrase[:_LONGEST_PHRASE].rpartition(" ")[0] or phrase
    )
    settles = f"If that is how it gives up, add to replay.yaml: handoff: {dump(phrase)}"
    return Cause(Verdict.UNCLEAR, f"{what}, and the agent says: {line}", (wording(phrase),), missing, settles)
