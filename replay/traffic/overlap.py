"""What two values have in common, and where they part."""

from collections.abc import Sequence

from replay.traffic.jsonvalue import Json

_STRIDE = 16


def shared_start[T](left: Sequence[T], right: Sequence[T]) -> int:
    """How many characters or items the two have in common before they part."""
    length, at, step = min(len(left), len(right)), 0, _STRIDE
    # Whole slices compare far quicker than their items one by one.
    while step >= _STRIDE and at < length:
        at, step = (at + step, step * 2) if left[at : at + step] == right[at : at + step] else (at, step // 4)
    return next((index for index in range(at, length) if left[index] != right[index]), length)


def shared_ends[T](left: Sequence[T], right: Sequence[T]) -> tuple[int, int]:
    """The same at the start and, in what remains, at the end."""
    start = shared_start(left, right)
    return start, shared_start(left[start:][::-1], right[start:][::-1])


def differing_part(before: Json, after: Json) -> tuple[Json, Json] | None:
    """The innermost members around the first difference, each under its name. None if they are equal.

    Where the two differ in outline, it is the parts that do.
    """
    part = before, after
    while isinstance(before, (dict, list)) and is_alike_in_outline(before, after):
        if isinstance(before, list):
            if (at := shared_start(before, after)) == len(before):
                return None
            before, after = before[at], after[at]
        elif before.keys() == after.keys():
            if (name := next((each for each in before if before[each] != after[each]), None)) is None:
                return None
            before, after = before[name], after[name]
            part = {name: before}, {name: after}
        else:
            return part
    return part if is_alike_in_outline(before, after) else (before, after)


def is_alike_in_outline(one: Json, other: Json) -> bool:
    """Whether both are objects of one size, lists of one length, or neither."""
    return all(
        isinstance(one, kind) == isinstance(other, kind)
        and not (isinstance(one, kind) and len(one) != len(other))
        for kind in (dict, list)
    )
