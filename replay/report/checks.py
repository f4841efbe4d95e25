"""Checks and policy decisions, for a terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from replay.judge.checks.policy import Decision
from replay.judge.checks.policy_conflicts import Conflict
from replay.judge.result import Check, Result
from replay.report.terminal import label, labelled, verdict_text, wrapped
from replay.traffic.text import counted, one_line


def check_lines(checks: Sequence[Check]) -> Iterator[Text]:
    for passed, word, style in ((False, "failed", "red"), (None, "unknown", "yellow")):
        for check in checks:
            if check.passed is passed:
                yield from wrapped(label(word), f"{_name(check)}   {check.detail}", style)
    yield from labelled("passed", ", ".join(_name(check) for check in checks if check.passed))


def scored_lines(name: str, result: Result) -> Iterator[Text]:
    yield from wrapped(Text.assemble(verdict_text(result.verdict), "  "), f"{name}: {result.summary}", "bold")
    yield from check_lines(result.checks)


def _name(check: Check) -> str:
    return check.name if check.score is None else f"{check.name} ({check.score:.2g})"


def policy_lines(decisions: Sequence[Decision], conflicts: Sequence[Conflict]) -> Iterator[Text]:
    for decision in decisions:
        word, style = ("allow", "green") if decision.allowed else ("DENY", "bold red")
        lead = Text.assemble(f"{decision.seq:>4}  ", Text(word.ljust(7), style))
        yield from wrapped(lead, f"{one_line(decision.tool)}   {decision.reason}")
    for conflict in conflicts:
        yield from wrapped(Text("Conflict: ", "yellow"), f"{conflict.subject}: {conflict.reason}")
    denied = sum(not decision.allowed for decision in decisions)
    yield Text(f"{counted(len(decisions), 'tool call')}, {denied:,} denied.", "bold")
