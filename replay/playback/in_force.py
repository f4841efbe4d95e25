"""The edits of one run: which of them may fire, and which have."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from replay.faults.mutation.trigger import Trigger
from replay.playback.standing import Standing
from replay.traffic.edit import Edit


class EditsInForce:
    """An edit is known by its index in `edits`, which only ever grows."""

    def __init__(self, edits: Sequence[Edit]) -> None:
        self.edits: tuple[Edit, ...] = ()
        self._fired: set[int] = set()
        self.allow(self.add(edits))

    def add(self, edits: Sequence[Edit]) -> range:
        """Their indexes. None fires until it is allowed, and only the first edits added set the stages."""
        first = len(self.edits)
        if not first:
            self._trigger = Trigger(edit for edit in edits if edit.stdin is None)
        self.edits += tuple(edits)
        return range(first, len(self.edits))

    def allow(self, indexes: Sequence[int]) -> None:
        """Only these fire from now on. Every edit keeps its counts."""
        self._at: dict[int, list[int]] = defaultdict(list)
        for index in indexes:
            if self.edits[index].stdin is None:
                self._at[self.edits[index].exchange].append(index)
        self.standing = Standing(self.edits)
        for index in sorted(self._fired.intersection(indexes)):
            self.standing.fired(index)

    def aimed_at(self, exchange: int) -> list[int]:
        return self._at.get(exchange, [])

    def due(self, indexes: Sequence[int], exchange: Hashable, now: float) -> int | None:
        """Counts one request for the exchange, and gives the first of these edits whose turn it is."""
        chosen = self._trigger.choose([self.edits[index] for index in indexes], exchange, now)
        return None if chosen is None else indexes[chosen]

    def fired(self, index: int) -> None:
        self._fired.add(index)
        self.standing.fired(index)
