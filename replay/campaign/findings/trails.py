"""How the damage travelled: the edit, each request that it reached, the effect, the output."""

from collections.abc import Iterator

from replay.campaign.findings.values import Hop, Role
from replay.judge.change import Change, Kind, Weight, difference_text
from replay.judge.responses import with_ending
from replay.judge.result import Result
from replay.traffic.exchange import Difference
from replay.traffic.text import one_line

_MOST_REACHED = 8
_IN_THE_OUTPUT = (Kind.OUTPUT_CHANGED, Kind.EXIT_CHANGED, Kind.ANSWER_MISLEADING)
_ON_THE_WAY = (Kind.REQUEST_REPEATED, Kind.REQUEST_ADDED, Kind.REQUEST_UNRECORDED, Kind.CALL_UNANSWERED)


def trail_of(result: Result) -> tuple[Hop, ...]:
    consequences = [
        _hop(result, Role.EFFECT, each)
        for each in result.changes
        if each.weight not in (Weight.NONE, Weight.MISS) and each.kind not in _IN_THE_OUTPUT
    ]
    told = {hop.step for hop in consequences}
    reached = [hop for hop in _reached(result) if hop.step not in told][:_MOST_REACHED]
    last = len(result.cassette.exchanges) + 1
    hops = [*_faults(result), *reached, *_assumed(result), *consequences[:_MOST_REACHED]]
    hops.sort(key=lambda hop: hop.step or (0 if hop.role is Role.FAULT else last))
    return (*hops, Hop(Role.OUTPUT, _output(result)))


def _faults(result: Result) -> Iterator[Hop]:
    yield from (Hop(Role.FAULT, edit.summary) for edit in result.fired if edit.is_of_input)
    met = set()
    for step in result.alignment.run.steps:
        served = step.decoded.exchange.served
        if served and served.edit is not None and served.edit not in met:
            met.add(served.edit)
            edit = result.cassette.edits[served.edit]
            yield Hop(Role.FAULT, edit.account, step.number, edit.exchange, step.branch)


def _assumed(result: Result) -> Iterator[Hop]:
    run = result.alignment.run
    told = [(number, each.text) for number, each in run.assumptions.items() if each.text]
    for number, text in told[:_MOST_REACHED]:
        yield Hop(Role.ASSUMED, one_line(text, 300), number, None, run.step(number).branch)


def _reached(result: Result) -> Iterator[Hop]:
    """A conversation repeats what it holds, so each damaged value is told once for each agent."""
    changes = {change.step: change for change in result.changes if change.kind in _ON_THE_WAY}
    seen: set[tuple[str, Difference]] = set()
    for pair in result.alignment.pairs:
        step = pair.step
        news = [each for each in pair.match.differences if (step.branch, each) not in seen]
        seen.update((step.branch, each) for each in news)
        if step.number in changes:
            yield _hop(result, Role.REACHED, changes[step.number])
        elif news:
            text = f"{(pair.recorded or step).title} carries {difference_text(news[0])}"
            recorded = pair.recorded.number if pair.recorded else None
            yield Hop(Role.REACHED, one_line(text, 300), step.number, recorded, step.branch)


def _hop(result: Result, role: Role, change: Change) -> Hop:
    branch = result.alignment.run.step(change.step).branch if change.step else ""
    return Hop(role, one_line(change.summary, 300), change.step, change.baseline_step, branch)


def _output(result: Result) -> str:
    outcome = result.outcome
    if outcome is None or outcome.stopped:
        return "none: Replay ended the run"
    for change in result.changes:
        if change.kind is Kind.OUTPUT_CHANGED:
            now = change.differences[0].after
            return with_ending(one_line(now, 200) if now else "no answer", result.cassette, result.changes)
    if result.assumed and any(change.kind is Kind.OUTPUT_OTHER for change in result.changes):
        return with_ending("not judged, since the stand-in had a part in it", result.cassette, result.changes)
    return with_ending("the usual answer", result.cassette, result.changes)
