"""Bytes held as shared pieces. Each request repeats the conversation, which is so kept only once."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, compress, count
from operator import is_not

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


def common_length(left: bytes, left_start: int, right: bytes, right_start: int) -> int:
    """For how many bytes the two agree from these offsets on."""
    rest, length, step, growth = memoryview(right)[right_start:], 0, 64, 8
    while step:
        probe = rest[length : length + step]
        if probe and left.startswith(probe, left_start + length):
            length, step = length + len(probe), step * growth
        else:
            step, growth = min(step, len(probe)) // 2, 1
    return length


def shared_objects(left: Sequence[object], right: Sequence[object]) -> int:
    """How many of their first members are the very same objects."""
    return next(compress(count(), map(is_not, left, right)), min(len(left), len(right)))


# Code reads one request's body several times before it goes on to the next.
_joined = lru_cache(maxsize=2)(Rope.__bytes__)


class JoinedOnReading:
    """The attribute `body` of an object that has a `rope` in its place."""

    def __get__(self, owner: object, kind: type | None = None) -> bytes:
        value: bytes | Rope = b"" if owner is None else vars(owner)["rope"]
        return _joined(value) if isinstance(value, Rope) else value
