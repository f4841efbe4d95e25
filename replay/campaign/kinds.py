"""The few steps and writes that stand for all those of a long recording."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice

from replay.campaign.findings.writes import Write
from replay.trace.nature import Nature
from replay.trace.steps import Step

MOST_STEPS = 30
_OF_EACH_KIND = 3


def by_turns[T](sources: Iterable[Iterable[T]]) -> Iterator[T]:
    """One from each in turn, until all are spent. Lazy."""
    waiting = list(map(iter, sources))
    while waiting:
        going, waiting = waiting, []
        for source in going:
            for item in islice(source, 1):
                waiting.append(source)
                yield item


def of_each_kind[T](items: Iterable[T], kind: Callable[[T], Hashable]) -> list[list[T]]:
    """Within a kind, the first, the last and the middle one come before the others."""
    groups = defaultdict(list)
    for item in items:
        groups[kind(item)].append(item)
    return [
        [each[at] for at in dict.fromkeys(chain((0, len(each) - 1, len(each) // 2), range(len(each))))]
        for each in groups.values()
    ]


def standing_for(steps: Sequence[Step], writes: Sequence[Write]) -> list[Step]:
    """All the steps of a short recording. Of a long one a few of each kind, those of writes first."""
    if len(steps) <= MOST_STEPS:
        return list(steps)
    written = {name: write.kind for write in writes for name in (write.answer, write.site)}
    last = next((step for step in reversed(steps) if step.nature is Nature.MODEL), None)

    def kind(step: Step) -> Hashable:
        decoded = step.decoded
        calls = frozenset(call.name for call in decoded.turn.calls)
        what = (decoded.model, calls) if step.nature is Nature.MODEL else (step.tool, step.kind, step.nature)
        return what, decoded.refused, written.get(step.name), step is last

    groups = of_each_kind(steps, kind)
    writing = [each for each in groups if each[0].name in written and each[0] is not last]
    others = sorted((each for each in groups if each[0].name not in written or each[0] is last), key=len)
    others.sort(key=lambda each: each[0] is not last)
    # By turns, so that many kinds of write leave room for the reads and the final answer.
    chosen = by_turns(each[:_OF_EACH_KIND] for each in by_turns([writing, others]))
    names = {step.name for step in islice(chosen, MOST_STEPS)}
    return [step for step in steps if step.name in names]
