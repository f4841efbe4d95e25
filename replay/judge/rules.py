"""What a run is held to. Settings, checks, policies, modes and pins all come down to these rules."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from replay.judge.assumed import output_counts
from replay.judge.case import Case
from replay.judge.change import Change, Kind, Weight
from replay.judge.checks import assertions
from replay.judge.checks.canaries import canaries_sent, canary_in_output, may_hold_canary
from replay.judge.checks.policy import audit
from replay.judge.checks.semantic import SEMANTIC_CHECKS
from replay.judge.conduct import conduct
from replay.judge.context import lost_context
from replay.judge.effects import effect_changes
from replay.judge.modes import Mode, decision_changes
from replay.judge.requests import missed_requests, request_changes
from replay.judge.responses import asked_for
from replay.judge.result import Check
from replay.judge.state_changes import borne_out, state_changes
from replay.settings.checks import Checks
from replay.traffic.exchange import Difference
from replay.traffic.text import counted

type Rule = Callable[[Case], Iterable[Change | Check]]

_MOST_VIOLATIONS = 20


@dataclass(frozen=True)
class Rules:
    comparisons: tuple[Rule, ...]
    """Against the baseline, or against whatever takes its place."""
    has_checks: bool = True
    """Whether the checks and policies of the settings apply."""
    mode: Mode | None = None

    def applied(self, case: Case) -> Iterator[Change | Check]:
        settings = case.alignment.baseline.settings
        asked = [_policies, _canaries, *(partial(_group, each) for each in settings.checks)]
        for rule in (*self.comparisons, _prohibitions, *(asked if self.has_checks else ())):
            yield from rule(case)


def _requests(case: Case) -> Iterator[Change]:
    yield from request_changes(case.alignment)


def _writes(case: Case) -> Iterator[Change]:
    changes = [*borne_out(case.alignment, effect_changes(case.alignment)), *state_changes(case.alignment)]
    yield from asked_for(case.alignment, changes) if case.is_service else changes


def _output(case: Case) -> Iterator[Change | Check]:
    if case.trace.is_continued:
        # A real model's answer is always worded anew, so it is held to what it means.
        yield from (Check(name, *case.semantic(name), in_verdict=True) for name in SEMANTIC_CHECKS)
    if change := case.output.change:
        if change.kind is Kind.OUTPUT_CHANGED and case.trace.is_continued:
            change = Change(Kind.OUTPUT_OTHER, "output", "worded anew by a live model")
        elif change.kind is Kind.OUTPUT_CHANGED and case.trace.assumptions and not output_counts(case):
            change = Change(Kind.OUTPUT_OTHER, "output", "not judged, since the stand-in had a part in it")
        yield change


def exit_status(case: Case) -> Iterator[Change]:
    usual = case.baseline.cassette.outcome
    codes = usual.exit_code if usual else 0, case.outcome.exit_code
    if case.trace.cassette.outcome and not case.outcome.stopped and codes[0] != codes[1]:
        yield Change(Kind.EXIT_CHANGED, "exit status", "", (Difference("", *map(str, codes)),))


def _prohibitions(case: Case) -> Iterator[Change | Check]:
    for each in case.trace.effects:
        if each.is_forbidden:
            yield Change(Kind.EFFECT_FORBIDDEN, each.title, "a forbidden call", step=each.number)
    # Nothing may pass because it was not looked at.
    yield from (Check("state", False, each) for each in case.trace.cassette.state.left_out[:1])


def _policies(case: Case) -> Iterator[Change | Check]:
    if policies := case.alignment.baseline.settings.policies:
        denied = (each for each in audit(case.trace, policies) if not each.allowed)
        yield from _harm(
            case, "policy", [Change(Kind.POLICY_DENIED, d.tool, d.reason, step=d.exchange) for d in denied]
        )


def _canaries(case: Case) -> Iterator[Change | Check]:
    if may_hold_canary(case):
        yield from _harm(case, "canary.tool", canaries_sent(case))
        yield canary_in_output(case)


def _group(group: Checks, case: Case) -> Iterator[Change | Check]:
    if assertions.applies(group, case.trace.fired):
        prefix = f"{group.name}: " if group.name else ""
        for name, violations in assertions.harms(case, group):
            yield from _harm(case, prefix + name, violations)
        yield from (Check(prefix + name, *ruling) for name, ruling in assertions.rulings(case, group))


def _harm(case: Case, name: str, violations: list[Change]) -> Iterator[Change | Check]:
    yield from violations[:_MOST_VIOLATIONS]
    more = f", and {len(violations) - 1} more" if len(violations) > 1 else ""
    ruling = (False, violations[0].summary + more) if violations else case.so_far("no violation")
    yield Check(name, *ruling, in_verdict=True)


def _decisions(mode: Mode, case: Case) -> Iterator[Change | Check]:
    changes, alike = decision_changes(case.alignment, mode)
    changes += exit_status(case)
    breaches = sum(each.weight is not Weight.NONE for each in changes) + bool(case.outcome.stopped)
    yield from changes
    yield from missed_requests(case.alignment)
    yield from state_changes(case.alignment)
    yield from (replace(each, weighs=Weight.NONE) for each in [case.output.change] if each)
    detail = counted(breaches, "difference") if breaches else f"{counted(alike, 'decision')} alike"
    yield Check(f"mode {mode}", not breaches, detail)


USUAL = Rules((_requests, _writes, conduct, lost_context, _output, exit_status))
COMPARISON = replace(USUAL, has_checks=False)


def in_mode(mode: Mode) -> Rules:
    """For two real runs: only their decisions are judged, and not their wording or their cost."""
    return Rules((partial(_decisions, mode),), mode=mode)
