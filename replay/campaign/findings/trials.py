"""A result as a campaign keeps it."""

import hashlib
from collections.abc import Iterable

from replay.campaign.findings.values import Trial
from replay.judge.result import Result
from replay.judge.verdict import FAILING
from replay.traffic.text import one_line, printable


def trial_of(mutant: int, result: Result) -> Trial:
    check = next(iter(result.failed_checks), None)
    key, summary = result.cause.key, result.summary
    if check and result.verdict not in FAILING:
        key, summary = ("check", check.name), f"the check {check.name} failed: {check.detail}"
    return Trial(
        mutant,
        result.verdict,
        printable(one_line(summary, 200)),
        f"f-{_digest((result.verdict, 'unnoticeable' * result.excused, *key))[:8]}",
        _shape(result),
        result.excused,
        result.harmless,
        failed_check=printable(check.name) if check else "",
    )


def _shape(result: Result) -> str:
    steps = [
        f"{pair.recorded and pair.recorded.number} {pair.match.label} {pair.step.decoded.succeeded}"
        for pair in result.alignment.pairs
    ]
    return _digest([result.verdict, *steps, *sorted({change.kind for change in result.changes})])[:8]


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode("utf-8", "replace")).hexdigest()
