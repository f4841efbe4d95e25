"""What a run's attempts to write come to."""

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote

from replay.trace.english import names_undoing
from replay.trace.evidence import ids_in
from replay.trace.volatile import without_volatile
from replay.traffic.jsonvalue import Json, dump, get_dict, is_number, leaves

if TYPE_CHECKING:
    from replay.trace.steps import Effect, Trace

_MOST_WEIGHED = 200


def done_once(effects: Sequence["Effect"]) -> tuple["Effect", ...]:
    """Those that were committed, without the repeats that a server would take for the same write."""
    done, keys, latest = [], set(), dict[Hashable, str]()
    for effect in (each for each in effects if each.committed):
        key, place = effect.idempotency_key, resource(effect)
        content = f"{effect.method} {dump(effect.body)}" if key or place else ""
        keyed = (effect.title, key, without_volatile(content))
        if not ((key and keyed in keys) or (place and latest.get(place) == content)):
            done.append(effect)
        keys.add(keyed)
        latest[place] = content
    return tuple(done)


def resource(effect: "Effect") -> Hashable:
    """What the write sets, such that the last one wins. Nothing for one that adds to what is there."""
    if effect.step and not effect.step.call and effect.method in ("PUT", "DELETE"):
        return effect.url
    return (effect.tool, effect.url, *ids_in(effect.body)) if effect.is_idempotent else None


def undoings(trace: "Trace") -> Iterator[tuple["Effect", "Effect"]]:
    """Each write that takes back an earlier one of the same run, and then that one."""
    standing: list[Effect] = []
    for effect in trace.writes:
        earlier = reversed(standing[-_MOST_WEIGHED:])
        if undone := next((each for each in earlier if _undoes(trace, effect, each)), None):
            standing.remove(undone)
            yield effect, undone
        else:
            standing.append(effect)


def _undoes(trace: "Trace", later: "Effect", write: "Effect") -> bool:
    if later.method in ("PUT", "PATCH") and (later.method, later.url) == (write.method, write.url):
        before = get_dict(_read_before(trace, write))
        restored = get_dict(later.body)
        if restored and restored.keys() >= get_dict(write.body).keys() and restored.items() <= before.items():
            return True
    path = later.request.path if later.request else ""
    status = " ".join(str(value) for value in get_dict(later.body).values() if later.method != "POST")
    if write.method == "DELETE" or not (
        later.method == "DELETE" or names_undoing(f"{later.tool} {path} {status}")
    ):
        return False
    old, new = get_dict(write.body), get_dict(later.body)
    if any(is_number(value) and new.get(name, value) != value for name, value in old.items()):
        return False  # Only a part of it.
    if later.method == "DELETE" and write.method == "PUT" and later.url == write.url:
        return _read_before(trace, write) is None
    return not _named_by(later).isdisjoint(_created_by(write, path))


def _read_before(trace: "Trace", write: "Effect") -> Json:
    reads = (each for each in reversed(trace.steps[: write.number - 1]) if each.request.url == write.url)
    return next(
        (each.decoded.result for each in reads if each.request.method == "GET" and each.committed), None
    )


def _created_by(write: "Effect", later_path: str) -> set[str]:
    """The ids that its reply gave out, or that the agent chose for something new in a collection."""
    reply = write.step.decoded.result if write.step else write.result
    given = _values(reply) - _named_by(write)
    if write.step:
        given.add(write.step.decoded.response.headers.get("location").rstrip("/").rpartition("/")[2])
        is_inside = write.method == "POST" and later_path.startswith(f"{write.step.request.path}/")
        given |= _values(write.body) if is_inside else set()
    return given - {""}


def _named_by(effect: "Effect") -> set[str]:
    request = effect.request
    in_url = (
        [*unquote(request.path).split("/"), *dict(parse_qsl(request.address.query)).values()]
        if request
        else []
    )
    return {*in_url, *_values(effect.body)}


def _values(value: Json) -> set[str]:
    return {str(leaf) for _, leaf in leaves(value) if isinstance(leaf, str) or is_number(leaf)}
