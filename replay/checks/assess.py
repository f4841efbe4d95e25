"""The verdict on a run: its comparison with the baseline, and then every check that applies."""

from dataclasses import replace

from replay.checks.policy import audit
from replay.comparison.change import Change, Kind
from replay.comparison.compare import compare
from replay.comparison.result import Result
from replay.comparison.verdict import Verdict
from replay.model.cassette import Cassette
from replay.playback.baseline import Baseline


def assess(baseline: Baseline, run: Cassette) -> Result:
    result = compare(baseline, run)
    if not baseline.settings.policies:
        return result
    decisions = audit(result.alignment.run, baseline.settings.policies)
    harms = [
        Change(Kind.POLICY_DENIED, f"tool {d.tool}", d.reason, step=d.exchange)
        for d in decisions
        if not d.allowed
    ]
    if not harms:
        return result
    return replace(result, verdict=Verdict.HARM, summary=harms[0].summary, changes=(*result.changes, *harms))
