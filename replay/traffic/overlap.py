"""What two sequences have in common at their ends."""

from collections.abc import Sequence


def shared_start[T](left: Sequence[T], right: Sequence[T]) -> int:
    """How many characters or items the two have in common before they part."""
    pairs = enumerate(zip(left, right, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(left), len(right)))


def shared_ends[T](left: Sequence[T], right: Sequence[T]) -> tuple[int, int]:
    """The same at the start and, in what remains, at the end."""
    start = shared_start(left, right)
    return start, shared_start(left[start:][::-1], right[start:][::-1])
