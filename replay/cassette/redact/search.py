"""A search for many byte strings at once, in a time that does not grow with their number."""

import sys
from collections.abc import Iterable, Iterator
from itertools import compress, count

# Up to this many, one search for each is quicker than the index.
_FEW = 24
_GRAM = 4


class Search:
    def __init__(self, wanted: Iterable[bytes] = ()) -> None:
        self._indexed: set[bytes] = set()
        self._others: set[bytes] = set()
        self._index: dict[int, set[tuple[int, int]]] = {}
        """For four bytes near the end of a string: their offset in it, and its length."""
        for each in wanted:
            self.add(each)

    def add(self, wanted: bytes) -> None:
        if len(wanted) < 2 * _GRAM - 1:
            self._others.add(wanted)
            return
        self._indexed.add(wanted)
        for offset in range(len(wanted) - 2 * _GRAM + 1, len(wanted) - _GRAM + 1):
            gram = int.from_bytes(wanted[offset : offset + _GRAM], sys.byteorder)
            self._index.setdefault(gram, set()).add((offset, len(wanted)))

    def places(self, text: bytes | bytearray) -> Iterator[tuple[int, bytes]]:
        """Each offset at which one stands, in no order."""
        yield from _one_by_one(self._others, text)
        yield from _one_by_one(self._indexed, text) if len(self._indexed) <= _FEW else self._look_up(text)

    def _look_up(self, text: bytes | bytearray) -> Iterator[tuple[int, bytes]]:
        """Wherever a string sits, one of its four indexed grams starts at a multiple of four."""
        grams = memoryview(text)[: len(text) - len(text) % _GRAM].cast("I")
        for at in compress(count(), map(self._index.__contains__, grams)):
            for offset, length in self._index[grams[at]]:
                start = at * _GRAM - offset
                if start >= 0 and (found := bytes(text[start : start + length])) in self._indexed:
                    yield start, found


def _one_by_one(wanted: Iterable[bytes], text: bytes | bytearray) -> Iterator[tuple[int, bytes]]:
    for each in wanted:
        start = text.find(each)
        while start >= 0:
            yield start, each
            start = text.find(each, start + len(each))
