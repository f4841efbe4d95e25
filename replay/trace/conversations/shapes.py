"""What a conversation did, without its words and ids. Two of one shape meet the same faults."""

from collections.abc import Hashable
from itertools import groupby

from replay.trace.conversations.phrases import path_parts
from replay.trace.inbound import visits_in
from replay.trace.nature import Nature
from replay.trace.steps import Step, Trace
from replay.traffic.http import Request


def shape_of(trace: Trace) -> Hashable:
    """A step that is repeated at once, as a retry or the next page is, counts once."""
    visits = (
        (_route(each.exchange.request), each.exchange.response.accepted) for each in visits_in(trace.cassette)
    )
    rounds: list[set[Hashable]] = []
    for step in trace.compared_steps:
        if step.nature is Nature.MODEL and step.decoded.succeeded:
            rounds.append({call.name for call in step.decoded.turn.calls})
        elif step.nature in (Nature.READ, Nature.EFFECT):
            # In no order, since calls that are made at once arrive in any.
            rounds = rounds or [set()]
            rounds[-1].add((_tool(step), step.decoded.succeeded))
    return tuple(each for each, _ in groupby(visits)), tuple(frozenset(each) for each, _ in groupby(rounds))


def _tool(step: Step) -> Hashable:
    return step.tool or step.operation or (step.request.address.hostname, _route(step.request))


def _route(request: Request) -> Hashable:
    return request.method, *("" if any(map(str.isdigit, part)) else part for part in path_parts(request))
