"""Pieces of work that each need some runs, and then others that depend on those, on one pool."""

from collections import defaultdict
from collections.abc import Generator, Mapping
from typing import Self

from replay.campaign.messages import RunReply, RunRequest
from replay.campaign.running import WorkerPool

type Steps[T] = Generator[list[RunRequest], list[RunReply], T]
"""Work that asks for some runs at a time, and is sent their replies."""


class SideBySide[T]:
    """Each piece goes on as soon as its own runs have ended. Its requests bear its number.

    Earlier pieces are served first.
    """

    def __init__(self, works: Mapping[int, Steps[T]]) -> None:
        self._works = works
        self._asked: dict[int, int] = {}
        self._waiting: dict[int, list[RunRequest]] = {}
        self._results: dict[int, T] = {}

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> RunRequest:
        """Unlike a generator, it may have more once it has run dry."""
        for requests in self._waiting.values():
            if requests:
                return requests.pop(0)
        raise StopIteration

    def finish(self, pool: WorkerPool) -> dict[int, T]:
        replies: dict[int, list[RunReply]] = defaultdict(list)
        for at in self._works:
            self._advance(at, None)
        while len(self._results) < len(self._works):
            for reply in pool.run(self):
                replies[at := reply.request.number].append(reply)
                if len(replies[at]) == self._asked[at]:
                    self._advance(at, replies.pop(at))
        return self._results

    def _advance(self, at: int, replies: list[RunReply] | None) -> None:
        work = self._works[at]
        try:
            self._waiting[at] = list(next(work) if replies is None else work.send(replies))
            self._asked[at] = len(self._waiting[at])
        except StopIteration as end:
            self._results[at] = end.value
