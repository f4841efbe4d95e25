"""Pieces of work that each need some runs, and then others that depend on those, on one pool."""

import heapq
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import count
from typing import Self

from replay.campaign.messages import RunReply, RunRequest
from replay.campaign.running import WorkerPool

type Steps[T] = Generator[list[RunRequest], list[RunReply], T]
"""Work that asks for some runs at a time, and is sent their replies."""


class SideBySide:
    """Each piece goes on as soon as its own runs have ended. Earlier pieces are served first, mutants last.

    A run that several pieces ask for is made once, so a piece that was begun early may be begun again.
    """

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._stream: Iterator[RunReply] = iter(())
        self._order = count()
        self._queue: list[tuple[int, int, RunRequest]] = []
        self._replies: dict[RunRequest, RunReply | None] = {}
        self._waiting: dict[int, tuple[Steps[object], list[RunRequest]]] = {}
        self._mutants: Iterator[RunRequest] = iter(())
        self._mutants_out = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> RunRequest:
        """Unlike a generator, it may have more once it has run dry."""
        if not (self._queue or self._draw_mutant()):
            raise StopIteration
        return heapq.heappop(self._queue)[-1]

    def begin(self, work: Steps[object]) -> None:
        """Its requests have the number 0. It goes on during `run` and `finish`, and nothing waits for it."""
        self._advance(next(self._order), work, None)

    def run(self, mutants: Iterable[RunRequest]) -> Iterator[RunReply]:
        """One reply for each, as they finish. Read it to its end before the next call."""
        self._mutants = iter(mutants)
        while self._mutants_out or self._draw_mutant():
            if reply := self._receive():
                self._mutants_out -= 1
                yield reply

    def finish[T](self, works: Sequence[Steps[T]]) -> list[T]:
        results: dict[int, T] = {}

        def kept(at: int) -> Steps[None]:
            results[at] = yield from works[at]

        for at in range(len(works)):
            self.begin(kept(at))
        while len(results) < len(works):
            self._receive()
        return [results[at] for at in range(len(works))]

    def _draw_mutant(self) -> bool:
        if request := next(self._mutants, None):
            self._mutants_out += 1
            self._put(next(self._order), request)
        return request is not None

    def _put(self, rank: int, request: RunRequest) -> None:
        heapq.heappush(self._queue, (rank, next(self._order), request))

    def _receive(self) -> RunReply | None:
        """The next reply, if it is a mutant's."""
        if (reply := next(self._stream, None)) is None:
            self._stream = self._pool.run(self)
        elif reply.request in self._replies:
            self._replies[reply.request] = reply
            for rank, (work, requests) in list(self._waiting.items()):
                if reply.request in requests and (replies := self._replies_to(requests)):
                    del self._waiting[rank]
                    self._advance(rank, work, replies)
            return None
        return reply

    def _replies_to(self, requests: list[RunRequest]) -> list[RunReply] | None:
        replies = [reply for request in requests if (reply := self._replies.get(request))]
        return replies if len(replies) == len(requests) else None

    def _advance(self, rank: int, work: Steps[object], replies: list[RunReply] | None) -> None:
        try:
            requests = next(work) if replies is None else work.send(replies)
            while (replies := self._replies_to(requests)) is not None:
                requests = work.send(replies)
        except StopIteration:
            return
        self._waiting[rank] = work, requests
        for request in requests:
            if request not in self._replies:
                self._replies[request] = None
                self._put(rank, request)
