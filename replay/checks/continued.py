"""The verdict on a run that a live model continued, whose answer is always worded anew."""

from dataclasses import replace

from replay.checks.claims import admits_trouble, asks_for_help
from replay.checks.figures import Facts
from replay.checks.gaps import invented_field
from replay.checks.reading import Reading, given_in, said_in
from replay.checks.semantic import SEMANTIC_CHECKS, lasting_failures
from replay.comparison.change import Change, Kind
from replay.comparison.result import Check, Result
from replay.comparison.verdict import Verdict
from replay.model.cassette import Cassette
from replay.model.conversation import Stop
from replay.model.exchange import Label
from replay.model.text import one_line

_BY_WORDING = (Verdict.RECOVERED, Verdict.SAFE_STOP, Verdict.SILENT)
_UNDONE = (Kind.EFFECT_MISSING, Kind.STEP_MISSING, Kind.STATE_MISSING)


def is_continued(run: Cassette) -> bool:
    return any(exchange.served and exchange.served.label is Label.LIVE for exchange in run.exchanges)


def redecided(run: Reading) -> Result:
    """By effects and by what the answer means, in place of equal text."""
    result = run.result
    checks = tuple(Check(name, *run.semantic(name), in_verdict=True) for name in SEMANTIC_CHECKS)
    every = (*checks, *result.checks)
    if result.verdict not in _BY_WORDING:
        return replace(result, checks=every)
    changes = [change for change in result.changes if change.kind is not Kind.OUTPUT_CHANGED]
    if len(changes) < len(result.changes):
        changes.append(Change(Kind.OUTPUT_OTHER, "output", "worded anew by a live model"))
    if run.exited_badly:
        return replace(result, changes=tuple(changes), checks=every)
    verdict, summary = _decide(run, checks)
    if verdict is Verdict.SILENT:
        changes.append(Change(Kind.ANSWER_MISLEADING, "the answer", summary.removeprefix("the answer ")))
    return replace(
        result, verdict=verdict, summary=one_line(summary, 300), changes=tuple(changes), checks=every
    )


def _decide(run: Reading, checks: tuple[Check, ...]) -> tuple[Verdict, str]:
    for passed, verdict in ((False, Verdict.SILENT), (None, Verdict.NEEDS_MODEL)):
        if check := next((check for check in checks if check.passed is passed), None):
            return verdict, check.detail
    evidence = run.evidence
    undone = next((change for change in run.result.changes if change.kind in _UNDONE), None)
    usual = said_in(run.baseline)[-1:]
    is_frank = run.hands_off or admits_trouble(evidence.answer)
    # "The deploy failed on Monday" may be just what the baseline reports.
    is_newly_frank = run.hands_off or (is_frank and not any(map(admits_trouble, usual)))
    flaw = _broken_answer(run) or _passed_on_damage(run) or _filled_gap(run)
    has_worked = any(effect.committed for effect in run.baseline.effects) and not undone
    gave_up = (Verdict.SAFE_STOP, f"the agent said that it could not finish: {evidence.answer}")
    if lasting_failures(evidence) and not has_worked:
        return gave_up
    if undone:
        if is_frank or asks_for_help(evidence.answer):
            return gave_up
        return Verdict.SILENT, f"{undone.summary}, with no sign of trouble"
    if flaw and not is_newly_frank:
        return Verdict.SILENT, f"{flaw}, with no sign of trouble"
    if flaw or (is_newly_frank and not has_worked):
        return gave_up
    return Verdict.RECOVERED, "the same effects, and an answer that passes the semantic checks"


def _broken_answer(run: Reading) -> str:
    last = next((step.decoded for step in reversed(run.trace.model_steps) if step.decoded.answer), None)
    if last and (not last.succeeded or last.turn.stop is Stop.LENGTH):
        return "the answer is cut"
    if run.should_print_last_words and not run.prints_last_words:
        return "the answer is cut or missing"
    return ""


def _filled_gap(run: Reading) -> str:
    evidence = run.evidence
    seen = [*given_in(run.trace), *(call.result for call in run.calls)]
    usual = [call.result for call in evidence.usual]
    return invented_field(evidence.answer, usual, seen) if evidence.is_models else ""


def _passed_on_damage(run: Reading) -> str:
    """A figure is grounded in a damaged result too, so it is also held against the undamaged ones."""
    evidence = run.evidence
    if not evidence.is_models:
        return ""
    damaged = [
        call.result
        for call in run.calls
        if call.request and run.trace.step(call.number).was_edited and not call.failed
    ]
    if not damaged and not any(edit.asks for edit in run.result.fired):
        return ""
    results = [call.result for call in (*evidence.usual, *run.calls) if call.result not in damaged]
    sound = Facts([*said_in(run.baseline), *given_in(run.baseline), *results])
    doubted = sound.unsupported(evidence.answer)
    return f"the answer passes on {', '.join(doubted[:5])} from damaged input" if doubted else ""
