"""Every tool call of a run in one list, whether Replay intercepted it or only observed it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from replay.trace.build import is_flagged_failure, parsed_result, says_not_done
from replay.trace.english import DECLINED, ERROR_TEXT
from replay.trace.nature import TOKEN_GRANT, Nature
from replay.trace.steps import Step, Trace
from replay.trace.ties import Tie
from replay.traffic.conversation import Item
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, dump


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    """Its name, or `METHOD /path` for a request that no named tool made."""
    arguments: Json = None
    result: Json = None
    writes: bool = False
    failed: bool = False
    """As the agent saw it."""
    committed: bool = True
    """Whether the work was done, whatever the agent saw."""
    number: int = 0
    """Its exchange or, if it was only observed, the model request that carried its result."""
    request: Request | None = None
    is_aside: bool = False
    """A further request of a call that is listed already, such as a tool's audit entry."""
    status: int | None = None
    title: str = ""
    operation: str = ""
    branch: str = ""

    @property
    def nature(self) -> Nature:
        return Nature.EFFECT if self.writes else Nature.READ


def tool_calls(trace: Trace) -> list[Call]:
    """In order. A retry is a call of its own; a call that the agent declined to run is none."""
    asides = {number for tie in trace.ties for number in _asides(trace, tie)}
    model_hosts = {step.request.address.netloc for step in trace.model_steps}
    sent = [
        _sent(step, step.number in asides)
        for step in trace.steps
        if step.nature is Nature.EFFECT
        or (step.nature is Nature.READ and not _is_plumbing(step, model_hosts))
    ]
    return sorted([*sent, *_observed(trace)], key=lambda call: call.number)


def _is_plumbing(step: Step, model_hosts: set[str]) -> bool:
    if step.classed == TOKEN_GRANT:
        return True
    is_models_own = re.search(r"/(models|embeddings|count_tokens|api/(tags|show|embed))\b", step.request.path)
    return bool(not step.tool and is_models_own and step.request.address.netloc in model_hosts)


def _asides(trace: Trace, tie: Tie) -> list[int]:
    steps = [step for step in map(trace.step, tie.exchanges) if not step.call]
    if not steps or (tie.result and not trace.tools[tie.call.name].intercepted):
        return [step.number for step in steps]
    main = max(steps, key=lambda step: (tie.exchanges[step.number], step.nature is Nature.EFFECT))
    line = (main.request.method, main.request.url)
    return [
        step.number
        for step in steps
        if step.tool == main.tool and (step.request.method, step.request.url) != line
    ]


def _sent(step: Step, is_aside: bool) -> Call:
    return Call(
        step.tool or step.title,
        step.arguments,
        step.decoded.result,
        writes=step.nature is Nature.EFFECT,
        # Replay's own refusal of an unrecorded read says nothing about the tool.
        failed=not step.decoded.succeeded and not step.missed,
        committed=step.committed,
        number=step.number,
        request=step.request,
        is_aside=is_aside,
        status=step.decoded.response.status,
        title=step.title,
        operation=step.operation,
        branch=step.branch,
    )


def _observed(trace: Trace) -> Iterator[Call]:
    for tie in trace.ties:
        use = trace.tools[tie.call.name]
        if use.intercepted or not tie.result:
            continue
        value, writes = parsed_result(tie.result), tie.nature is Nature.EFFECT
        failed = says_not_done(tie.result) if writes else _is_error(tie.result, value)
        is_declined = DECLINED.search((value if isinstance(value, str) else dump(value))[:300])
        if not (is_declined and (failed or (isinstance(value, str) and len(value) < 200))):
            yield Call(
                tie.call.name,
                tie.call.arguments,
                value,
                writes,
                failed,
                not failed,
                tie.answered_in,
                title=f"tool {tie.call.name}",
                branch=tie.branch,
            )


def _is_error(result: Item, value: Json) -> bool:
    """Stricter than for a write, since what a tool reads may well be about errors."""
    return is_flagged_failure(result, value) or bool(isinstance(value, str) and ERROR_TEXT.match(value))
