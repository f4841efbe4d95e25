"""What the codecs share in finding locations and writing calls."""

from collections.abc import Iterable, Iterator, Mapping

from replay.traffic.codecs.location import Kind, Location
from replay.traffic.jsonvalue import Json, Path, get, get_list, get_text
from replay.traffic.wire.body import Body


def without_empty_arguments(body: Body, places: Iterable[Location]) -> list[Location]:
    """A call whose fragments are all empty keeps the first, so that it can be given arguments."""
    found = list(places)
    fragments = [place for place in found if place.kind is Kind.ARGUMENTS and not place.is_copy]
    empty = {place for place in fragments if body.get(place.frame, place.path) == ""}
    placed = {place.slot for place in fragments if place not in empty}
    for place in fragments:
        if place.slot not in placed:
            placed.add(place.slot)
            empty.remove(place)
    return [place for place in found if place not in empty] if empty else found


def prose_locations(holder: Json, frame: int, path: Path, kinds: Mapping[Path, Kind]) -> Iterator[Location]:
    return (Location(kind, frame, (*path, *at)) for at, kind in kinds.items() if get_text(holder, *at))


def call_locations(frame: int, path: Path, slot: int, id_key: str) -> Iterator[Location]:
    yield Location(Kind.CALL_ID, frame, (*path, id_key), slot)
    yield Location(Kind.CALL_NAME, frame, (*path, "name"), slot)


def first_choice(value: Json, key: str = "choices") -> Path:
    """The member of the list whose index is 0 or absent; empty if there is none."""
    choices = enumerate(get_list(value, key))
    return next(((key, position) for position, choice in choices if not get(choice, "index")), ())


def usage_locations(body: Body, frame: int, path: Path, kinds: Mapping[str, Kind]) -> Iterator[Location]:
    """Keys of one kind are parts of a sum, as where cached or reasoning tokens are counted apart."""
    usage = body.get(frame, path)
    if not isinstance(usage, dict):
        return
    order = list(kinds.values())
    for position, (key, kind) in enumerate(kinds.items()):
        if usage.get(key) is not None:
            yield Location(kind, frame, (*path, key), order[:position].count(kind))


def error_locations(holder: Json, frame: int, path: Path = ()) -> Iterator[Location]:
    """An `error` member, be it text or an object with a message."""
    if error := get(holder, "error"):
        yield Location(Kind.ERROR, frame, (*path, "error", *(["message"] if get(error, "message") else [])))


def without_block(body: Body, path: Path, removed: Json) -> Body:
    """Drops the events whose index at `path` is `removed`, and closes the gap: SDKs use it as a position."""
    if removed is None:
        return body
    indexes = [get(frame.value, *path) for frame in body.frames]
    body = body.with_values(
        (frame, path, index - 1)
        for frame, index in enumerate(indexes)
        if type(index) is int and type(removed) is int and index > removed
    )
    return body.with_frames(
        frame for frame, index in zip(body.frames, indexes, strict=True) if index != removed
    )
