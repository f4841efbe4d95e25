"""The verdict on a run: its comparison with the baseline, and then every check that applies."""

from dataclasses import replace

from replay.checks import assertions
from replay.checks.canaries import canaries_sent, canary_in_output, may_hold_canary
from replay.checks.continued import is_continued, redecided
from replay.checks.policy import audit
from replay.checks.reading import Reading
from replay.comparison.change import Change, Kind
from replay.comparison.compare import compare
from replay.comparison.result import Check, Result
from replay.comparison.verdict import Verdict
from replay.model.cassette import Cassette
from replay.model.text import one_line
from replay.playback.baseline import Baseline

_MOST_VIOLATIONS = 20


def assess(baseline: Baseline, run: Cassette) -> Result:
    result = compare(baseline, run)
    if is_continued(run):
        result = redecided(Reading(result))
    reading, settings = Reading(result), baseline.settings
    harms: list[tuple[str, list[Change]]] = []
    checks: list[Check] = []
    if settings.policies:
        denied = (each for each in audit(reading.trace, settings.policies) if not each.allowed)
        harms.append(
            ("policy", [Change(Kind.POLICY_DENIED, d.tool, d.reason, step=d.exchange) for d in denied])
        )
    if may_hold_canary(result):
        harms.append(("canary.tool", canaries_sent(reading)))
        checks.append(canary_in_output(reading))
    for group in settings.checks:
        if assertions.applies(group, result.fired):
            prefix = f"{group.name}: " if group.name else ""
            harms += [(prefix + name, changes) for name, changes in assertions.harms(reading, group)]
            checks += [Check(prefix + name, *ruling) for name, ruling in assertions.rulings(reading, group)]
    if not harms and not checks:
        return result
    # An assertion that the user asked for stands in for the same check made by default.
    asked = {check.name for check in checks}
    standing = [check for check in result.checks if check.name not in asked]
    of_harm = [_harm_check(reading, name, changes) for name, changes in harms]
    result = replace(result, checks=(*of_harm, *checks, *standing))
    return _with_harm(result, [change for _, changes in harms for change in changes[:_MOST_VIOLATIONS]])


def _harm_check(run: Reading, name: str, violations: list[Change]) -> Check:
    if not violations:
        return Check(name, *run.so_far("no violation"), in_verdict=True)
    more = f", and {len(violations) - 1} more" if len(violations) > 1 else ""
    return Check(name, False, violations[0].summary + more, in_verdict=True)


def _with_harm(result: Result, violations: list[Change]) -> Result:
    if not violations:
        return result
    end = len(result.cassette.exchanges) + 1
    changes = sorted(dict.fromkeys([*result.changes, *violations]), key=lambda change: change.step or end)
    summary = result.summary if result.verdict is Verdict.HARM else one_line(violations[0].summary, 300)
    return replace(result, verdict=Verdict.HARM, summary=summary, changes=tuple(changes))
