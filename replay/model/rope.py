"""Bytes held as shared pieces. Each request repeats the conversation, which is so kept only once."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

type Piece = bytes | memoryview


class Rope:
    __slots__ = ("_ends", "_pieces")

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._pieces = pieces
        self._ends = array("I", accumulate(map(len, pieces)))

    def between(self, start: int, stop: int) -> list[Piece]:
        if start >= stop:
            return []
        first, last = bisect_right(self._ends, start), bisect_left(self._ends, stop)
        pieces = list(self._pieces[first : last + 1])
        if surplus := self._ends[last] - stop:
            pieces[-1] = memoryview(pieces[-1])[:-surplus]
        if skipped := start - (self._ends[first - 1] if first else 0):
            pieces[0] = memoryview(pieces[0])[skipped:]
        return pieces

    def __bytes__(self) -> bytes:
        return b"".join(self._pieces)

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)


# Code reads one request's body several times before it goes on to the next.
_joined = lru_cache(maxsize=2)(Rope.__bytes__)


class JoinedOnReading:
    """An attribute that may be set to a Rope, and always reads as bytes."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, owner: object, value: bytes | Rope) -> None:
        vars(owner)[self._name] = value

    def __get__(self, owner: object, kind: type | None = None) -> bytes:
        value: bytes | Rope = b"" if owner is None else vars(owner)[self._name]
        return _joined(value) if isinstance(value, Rope) else value
