"""JSON values, and edits that return a changed copy."""

import gc
import hashlib
import json
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from replay.traffic.limits import MAX_NESTING

# Traffic is whatever the wire held, so no narrower type would be true.
type Json = Any
type Path = tuple[str | int, ...]

_LONG, _BLOCK = 256 * 1024, 128
_NOT_JSON = object()
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def parse(text: str | bytes, default: Json = None) -> Json:
    """The value of a JSON text, or `default` if it is not JSON or nests past the limit. Do not change it."""
    value = _parse_long(text) if len(text) > _LONG else _parse(text)
    return default if value is _NOT_JSON else value


def _parse(text: str | bytes) -> Json:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return _NOT_JSON
    return _NOT_JSON if len(text) > 2 * MAX_NESTING and too_deep(value) else value


# A large body or result is read many times in a row, beside the one that was recorded.
_parse_long = lru_cache(maxsize=4)(_parse)


def fingerprint(value: Json) -> bytes:
    """Equal for identical values."""
    return hashlib.sha256(pickle.dumps(value)).digest()


def is_identical(one: Json, other: Json) -> bool:
    """True only for equal values, and mostly so for those. Unlike `==`, it tells 1 from true."""
    if one is other or one != other:
        return one is other
    if isinstance(one, dict) and len(one) == 1:
        return all(map(is_identical, one.values(), other.values()))
    return isinstance(one, str) or pickle.dumps(one) == pickle.dumps(other)


def too_deep(value: Json) -> bool:
    """For what `json` has read."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        # The members of all lists and objects in it, ten times sooner than a loop gives them.
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(node, (dict, list)) for node in level)


def dump(value: Json) -> str:
    """Compact JSON that can always be encoded as UTF-8."""
    return _encodable(str(value) if type(value) is int else _COMPACT.encode(value))


def dump_start(value: Json, length: int) -> str:
    """The first characters of `dump`, at a cost that does not grow with the rest."""
    text = ""
    for piece in _COMPACT.iterencode(value):
        if len(text := text + piece[:length]) >= length:
            break
    return _encodable(text)[:length]


def _encodable(text: str) -> str:
    # A lone surrogate is legal in JSON but not in UTF-8; this spells it as an escape again.
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def get(value: Json, *path: str | int) -> Json:
    """The value at a path, or None where the path leads nowhere."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return None
    return value


def get_text(value: Json, *path: str | int) -> str:
    found = get(value, *path)
    return found if isinstance(found, str) else ""


def get_list(value: Json, *path: str | int) -> list[Json]:
    found = get(value, *path)
    return found if isinstance(found, list) else []


def get_dict(value: Json, *path: str | int) -> dict[str, Json]:
    found = get(value, *path)
    return found if isinstance(found, dict) else {}


def with_value(root: Json, path: Path, new: Json) -> Json:
    """A copy with `new` at the path. Missing objects along the way are made."""
    if not path:
        return new
    step = path[0]
    copy: Json = list(root) if isinstance(step, int) else dict(get_dict(root))
    copy[step] = with_value(get(root, step), path[1:], new)
    return copy


def without(root: Json, path: Path) -> Json:
    """A copy that lacks the member or element at the path."""
    parent = get(root, *path[:-1]).copy()
    del parent[path[-1]]
    return with_value(root, path[:-1], parent)


def walk(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Every node with its path, parents first."""
    yield path, value
    if isinstance(value, dict):
        for key, child in value.items():
            yield from walk(child, (*path, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from walk(child, (*path, index))


def leaves(value: Json, backwards: bool = False) -> Iterator[tuple[Path, Json]]:
    return _leaves_below(value, (), backwards) if isinstance(value, (dict, list)) else iter([((), value)])


def _leaves_below(node: Json, path: Path, backwards: bool) -> Iterator[tuple[Path, Json]]:
    steps = node if isinstance(node, dict) else range(len(node))
    for step in reversed(steps) if backwards else steps:
        if isinstance(child := node[step], (dict, list)):
            yield from _leaves_below(child, (*path, step), backwards)
        else:
            yield (*path, step), child


def changed_leaves(before: Json, after: Json, path: Path = ()) -> Iterator[tuple[Path, Json, Json]]:
    """Each leaf of `before` for which `after` has something else, or None, and what that is."""
    if is_identical(before, after):
        return
    if not isinstance(before, (dict, list)):
        yield path, before, after
        return
    steps: Iterable[str | int] = before if isinstance(before, dict) else range(len(before))
    if isinstance(before, list) and isinstance(after, list) and len(before) > _BLOCK:
        blocks = (slice(at, at + _BLOCK) for at in range(0, len(before), _BLOCK))
        changed = (each for each in blocks if not is_identical(before[each], after[each]))
        steps = (at for each in changed for at in range(len(before))[each])
    for step in steps:
        yield from changed_leaves(before[step], get(after, step), (*path, step))


def map_leaves(value: Json, change: Callable[[Json], Json]) -> Json:
    if isinstance(value, dict):
        return {key: map_leaves(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [map_leaves(child, change) for child in value]
    return change(value)


def is_number(value: Json) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def path_text(path: Path) -> str:
    """The path as JSONPath, such as `$.items[0].sku`."""
    return "$" + "".join(
        f".{step}" if isinstance(step, str) and _PLAIN_KEY.fullmatch(step) else f"[{dump(step)}]"
        for step in path
    )


def brief(value: Json, width: int = 60) -> str:
    """The value as JSON, shortened for a message."""
    text = dump_start(value, width + 1)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def has_turned_false(before: Json, after: Json) -> bool:
    """Whether a top-level flag that is true in one object is false in the other."""
    return any(
        value is False and get_dict(before).get(name) is True for name, value in get_dict(after).items()
    )
