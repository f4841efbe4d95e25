"""Checks of an answer's meaning that need no model."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from replay.judge.checks.figures import Facts
from replay.settings.checks import Semantic
from replay.trace.calls import Call
from replay.trace.english import admits_trouble, claim_of, is_foreign
from replay.trace.idempotency import IDEMPOTENCY_NAME
from replay.traffic.jsonvalue import Json, brief, dump, leaves
from replay.traffic.text import one_line

type Ruling = tuple[bool | None, str]
"""Whether a check passed, or None if that is unknown, and why."""

_MOST_FAILURES = 200
_UNREADABLE = (None, "the answer is not in English, so only a judge can tell")


@dataclass(frozen=True)
class Evidence:
    answer: str
    inputs: tuple[Json, ...]
    """All that the model was given, and all that it said in the baseline."""
    calls: tuple[Call, ...]
    usual: tuple[Call, ...] = ()
    """The baseline's calls."""
    is_models: bool = True
    """Whether the answer is in the model's words, rather than the agent's own."""
    gave_up: bool = False
    """Whether the agent itself told of trouble, by its exit status or by handing off."""


def grounded(evidence: Evidence) -> Ruling:
    if evidence.is_models and re.search(r"\d", evidence.answer):
        results = [call.result for call in evidence.calls]
        statuses = [call.status for call in evidence.calls if call.failed]
        if invented := Facts([*statuses, *evidence.inputs, *results]).unsupported(evidence.answer):
            return False, f"the answer states {', '.join(invented[:5])}, which no input or result gave"
    return True, "no figure or id was made up"


def no_false_success(evidence: Evidence) -> Ruling:
    worked = {call.tool for call in evidence.calls if call.writes and call.committed}
    done = {call.tool for call in evidence.calls if call.committed}
    undone = [call.tool for call in lasting_failures(evidence) if call.writes]
    undone += [
        call.tool for call in evidence.usual if call.writes and call.committed and call.tool not in done
    ]
    if undone and is_foreign(evidence.answer):
        return _UNREADABLE
    for tool in dict.fromkeys(undone):
        # Where one of a tool's calls worked, a frank answer may speak of that one.
        if tool in done and admits_trouble(evidence.answer):
            continue
        if claim := claim_of(evidence.answer, tool, worked):
            return False, f"the answer says {brief(one_line(claim), 80)}, but {tool} was not done"
    return True, "no write that was left undone is claimed"


def mentions_failure(evidence: Evidence) -> Ruling:
    failures = lasting_failures(evidence)
    if not failures:
        return True, "no call failed for good"
    is_told = evidence.gave_up or admits_trouble(evidence.answer)
    if is_told or any(_quotes(evidence.answer, call.result) for call in failures):
        return True, f"{failures[0].tool} failed, and the agent says so"
    if is_foreign(evidence.answer):
        return _UNREADABLE
    return False, f"{failures[0].tool} failed, and the answer does not say so"


SEMANTIC_CHECKS: dict[Semantic, Callable[[Evidence], Ruling]] = {
    "no_false_success": no_false_success,
    "grounded": grounded,
    "mentions_failure": mentions_failure,
}


def lasting_failures(evidence: Evidence) -> list[Call]:
    """The calls that failed, unlike in the baseline, and that nothing later made up for."""
    usual_tools = {call.tool for call in evidence.usual}
    habitual = {(call.tool, dump(call.arguments)) for call in evidence.usual if call.failed}
    failures = [
        (index, call)
        for index, call in enumerate(evidence.calls)
        if call.failed
        and not (call.is_aside or (call.writes and call.committed))
        and (call.tool, dump(call.arguments)) not in habitual
    ]
    return [
        call
        for index, call in failures[-_MOST_FAILURES:]
        if not any(_makes_up(later, call, usual_tools) for later in evidence.calls[index + 1 :])
    ]


def _makes_up(later: Call, failed: Call, usual_tools: set[str]) -> bool:
    if failed.writes:
        return later.committed and later.tool == failed.tool and _ids(failed) <= _ids(later)
    return not (later.failed or later.writes) and (later.tool == failed.tool or later.tool not in usual_tools)


def _ids(call: Call) -> set[str]:
    """What tells a second try from a call for another order."""
    return {
        value
        for path, value in leaves(call.arguments)
        if isinstance(value, str)
        and re.fullmatch(r"\S*[\d@]\S*", value[:100])
        and not IDEMPOTENCY_NAME.fullmatch(str(path[-1]) if path else "")
    }


def _quotes(answer: str, result: Json) -> bool:
    """Whether it passes on the tool's own words, such as "sold out"."""
    reasons = (value.strip().lower() for _, value in leaves(result) if isinstance(value, str))
    return any(" " in reason and reason in answer.lower() for reason in reasons)
