"""How two values differ, field by field. It explains a verdict, and never decides one.

Lists of different lengths are aligned in one of two ways. deepdiff finds the items that a small list
gained or lost, but it knows only plain equality, and its time grows faster than its input. So whatever
is large, has a changed item, or is the conversation (which masks apply to) goes to `_paired`, which
asks `same` and takes linear time.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice

from replay.traffic.exchange import Difference
from replay.traffic.jsonvalue import Json, Path, brief, dump, path_text
from replay.traffic.overlap import shared_start

type Same = Callable[[Json, Json], bool]

_MOST_SHOWN, _MOST_WEIGHED = 8, 32
_FARTHEST_SHIFT = 16
_WIDTH, _LEAD = 120, 30
_MOST_PASSED = 50
_LONGEST_VALUE = 12
"""In words."""
_WORD_END = re.compile(r"(?<=\w)(?!\w)")
_CALL_ID = re.compile(r"\b(?:call|toolu|tooluse|fc)_(?=[\w-]*[0-9A-Z])[\w-]+")
_LARGEST_FOR_DEEPDIFF = 4000
_CONVERSATION = ("messages",)
_ABSENT = object()


def differences(before: Json, after: Json, same: Same) -> tuple[Difference, ...]:
    """`same` says which values count as equal, so that masked ones are not shown."""
    found = islice(_walk(before, after, (), same), _MOST_WEIGHED)
    return tuple(sorted(found, key=_is_in_call_ids)[:_MOST_SHOWN])


def _is_in_call_ids(difference: Difference) -> bool:
    return _CALL_ID.sub("", difference.before or "") == _CALL_ID.sub("", difference.after or "")


def _walk(before: Json, after: Json, path: Path, same: Same) -> Iterator[Difference]:
    if before is _ABSENT or after is _ABSENT:
        yield _difference(path, before, after)
    elif same(before, after):
        return
    elif isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _walk(before.get(key, _ABSENT), after.get(key, _ABSENT), (*path, key), same)
    elif isinstance(before, list) and isinstance(after, list):
        if _suits_deepdiff(before, after, path) and (moved := _moved_items(before, after, path)):
            yield from moved
        else:
            for index, (old, new) in enumerate(_paired(before, after, same)):
                yield from _walk(old, new, (*path, index), same)
    elif isinstance(before, str) and isinstance(after, str):
        yield _difference(path, *_excerpts(before, after, same))
    else:
        yield _difference(path, before, after)


def _excerpts(before: str, after: str, same: Same) -> tuple[str, str]:
    """Long texts are shown from just before the place where they part."""
    old, new = _parting(before, after, same)
    if min(old, new) <= 2 * _LEAD:
        return before, after
    return f"...{before[old - _LEAD :]}", f"...{after[new - _LEAD :]}"


def _parting(before: str, after: str, same: Same) -> tuple[int, int]:
    """The first difference that is not in a call id or a masked value, or else the very first."""
    old = new = first = shared_start(before, after)
    for _ in range(_MOST_PASSED):
        lead = before[max(0, old - _WIDTH) : old]
        ends = zip(_WORD_END.finditer(before, old), _WORD_END.finditer(after, new), strict=False)
        for left, right in islice(ends, _LONGEST_VALUE):
            pieces = before[old : left.end()], after[new : right.end()]
            if any(pieces) and same(*(_CALL_ID.sub("", lead + piece) for piece in pieces)):
                shared = shared_start(before[left.end() :], after[right.end() :])
                old, new = left.end() + shared, right.end() + shared
                break
        else:
            break
    return (first, first) if (old, new) == (len(before), len(after)) else (old, new)


def _paired(before: list[Json], after: list[Json], same: Same) -> Iterator[tuple[Json, Json]]:
    """Side by side, but for the items that the longer list has in between those that the two share."""
    if len(before) > len(after):
        yield from ((old, new) for new, old in _paired(after, before, lambda new, old: same(old, new)))
        return
    at = 0
    for index, old in enumerate(before):
        spare = min(len(after) - at - (len(before) - index), _FARTHEST_SHIFT)
        shift = next((n for n in range(spare + 1) if same(old, after[at + n])), 0) if spare else 0
        yield from ((_ABSENT, new) for new in after[at : at + shift])
        yield old, after[at + shift]
        at += shift + 1
    yield from ((_ABSENT, new) for new in after[at:])


def _suits_deepdiff(before: list[Json], after: list[Json], path: Path) -> bool:
    if len(before) == len(after) or path == _CONVERSATION:
        return False
    return len(dump([before, after])) <= _LARGEST_FOR_DEEPDIFF


def _moved_items(before: list[Json], after: list[Json], path: Path) -> list[Difference]:
    """The items gained or lost, so that one insertion does not read as many changes. Empty if any changed."""
    from deepdiff import DeepDiff

    found = DeepDiff(
        [dump(item) for item in before],
        [dump(item) for item in after],
        view="tree",
        report_repetition=True,
        ignore_private_variables=False,
        threshold_to_diff_deeper=0,
    )
    if not set(found) <= {"iterable_item_added", "iterable_item_removed"}:
        return []
    lost = [level.path(output_format="list")[0] for level in found.get("iterable_item_removed", ())]
    gained = [
        level.path(output_format="list", use_t2=True)[0] for level in found.get("iterable_item_added", ())
    ]
    return [_difference((*path, index), before[index], _ABSENT) for index in lost] + [
        _difference((*path, index), _ABSENT, after[index]) for index in gained
    ]


def _difference(path: Path, before: Json, after: Json) -> Difference:
    shown = [None if side is _ABSENT else brief(side, _WIDTH) for side in (before, after)]
    return Difference(path_text(path).removeprefix("$").removeprefix("."), *shown)
