"""A read with which the agent may have checked a write, where nothing says whether the write shows in it."""

from collections.abc import Iterator, Sequence

from replay.judge.alignment import Pair
from replay.judge.case import Case
from replay.judge.change import Change, Kind
from replay.trace.nature import TOKEN_GRANT, Nature


def unless_stale(case: Case, changes: Sequence[Change]) -> list[Change]:
    """A reply from the wrong side of the write would explain why it was repeated, or never made again."""
    return [next(_doubts(case, each), each) for each in changes]


def _doubts(case: Case, change: Change) -> Iterator[Change]:
    is_repeat, write = change.kind is Kind.EFFECT_REPEATED, change.baseline_step or 0
    is_quiet_loss = change.kind is Kind.EFFECT_MISSING and not (case.exited_badly or case.output.admission)
    if not (is_repeat or is_quiet_loss):
        return

    def is_from_other_side(read: int) -> bool:
        # A read in its recorded turn is no sign that the agent was in doubt.
        return read < write if is_repeat else _is_out_of_turn(case, write, read)

    attempt: Pair | None = None
    for pair in case.alignment.pairs:
        step, recorded = pair.step, pair.recorded
        if recorded and recorded.number == write and step.nature is Nature.EFFECT:
            is_in_doubt = step.was_edited and not step.decoded.succeeded and step.committed == is_repeat
            attempt = pair if is_in_doubt else None
        elif attempt and recorded and _may_check(pair, attempt) and is_from_other_side(recorded.number):
            side = "before" if is_repeat else "after"
            detail = f"may show {change.subject}, and the recording has only its reply from {side} that"
            yield Change(Kind.REQUEST_UNRECORDED, step.title, detail, (), step.number, recorded.number)
        if is_repeat and step.number >= (change.step or 0):
            return


def _may_check(pair: Pair, attempt: Pair) -> bool:
    step, hosts = pair.step, {pair.match.form.origin, attempt.match.form.origin} - {""}
    return step.nature is Nature.READ and step.classed != TOKEN_GRANT and len(hosts) < 2


def _is_out_of_turn(case: Case, write: int, read: int) -> bool:
    made = {
        pair.recorded.number: pair.step.number for pair in reversed(case.alignment.pairs) if pair.recorded
    }
    return any(made.get(each, 0) > made[read] for each in range(write + 1, read))
