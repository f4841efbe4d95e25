"""What a service's response says, as lines that do not depend on how it was cut into events."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from replay.trace.lines import output_lines, wording
from replay.trace.verbs import words
from replay.trace.volatile import TIME, VOLATILE
from replay.traffic.exchange import Exchange
from replay.traffic.http import Response
from replay.traffic.jsonvalue import Json, Path, dump, get_text, is_number, leaves, walk
from replay.traffic.text import whole_words
from replay.traffic.wire.framing import Frame
from replay.traffic.wire.sniff import sniff

_KINDS = ("type", "event", "kind", "object")
_HEARTBEATS = ("ping", "heartbeat", "keepalive", "keep-alive")
_STAMP = re.compile(TIME)
_LAST_EVENT = "[DONE]"
_ID_WORDS = frozenset({"id", "ids", "uuid", "token", "key", "cursor", "slug", "etag", "location", "url"})
_UNFOLLOWED_HEADERS = ("date", "server", "expires", "content-type", "content-length", "set-cookie")


def frames_of(response: Response) -> list[Frame]:
    return sniff(response.headers.media_type, body := response.body).split(body)


def names_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(words(name)[-1:])


def values_in(response: Response) -> dict[object, tuple[str, str]]:
    """Each place in a response, with its name and the first value that stands there."""
    values: dict[object, tuple[str, str]] = {}
    for name, value in response.headers:
        if name.lower() == "set-cookie":
            cookie, _, content = value.partition(";")[0].partition("=")
            values["cookie", cookie] = "id", content
        elif name.lower() not in _UNFOLLOWED_HEADERS:
            values[name.lower()] = name, value
    for frame in frames_of(response):
        document: Json = frame.data if frame.value is None else frame.value
        for path, leaf in leaves(document):
            if type(leaf) in (str, int):
                name = next((step for step in reversed(path) if isinstance(step, str)), frame.name)
                values.setdefault((frame.name, get_text(document, "type"), path), (name, str(leaf)))
    return values


def response_lines(exchange: Exchange) -> list[str]:
    """In a run, an id that the service made up and its client used reads as the recorded one."""
    body = exchange.response.body
    if b"\0" in body[:1024]:
        return [f"{len(body)} bytes, {hashlib.sha256(body).hexdigest()[:16]}"]
    events = [
        frame
        for frame in frames_of(exchange.response)
        if frame.data is not None and not any(kind in _HEARTBEATS for kind in _kind(frame))
    ]
    text = "\n".join(line for _, alike in groupby(events, _shape) for line in _joined(list(alike)))
    followed = exchange.served.differences if exchange.served else ()
    if names := {each.after: each.before for each in followed if each.before and each.after}:
        text = whole_words(names).sub(lambda found: names[found[0]], text)
    return output_lines(text.encode("utf-8", "replace"))


def _kind(frame: Frame) -> tuple[str, ...]:
    return frame.name, *(get_text(frame.value, name) for name in _KINDS)


def _shape(frame: Frame) -> object:
    is_document = isinstance(frame.value, (dict, list))
    paths = [path for path, _ in leaves(frame.value)] if is_document else None
    return _kind(frame), paths, frame.data == _LAST_EVENT


def gist(exchange: Exchange) -> tuple[object, ...]:
    """Equal for two answers to a poll that differ only in their figures."""
    return exchange.response.status, *map(wording, response_lines(exchange))


def _joined(frames: Sequence[Frame]) -> Iterator[str]:
    """Events of one shape that follow each other, as if they were one."""
    first = frames[0]
    if first.name and first.name != "message":
        yield f"event: {first.name}"
    if not isinstance(first.value, (dict, list)):
        is_quoted = all(isinstance(each.value, str) for each in frames)
        yield "".join(each.value if is_quoted else each.data or "" for each in frames)
        return
    columns = zip(*(list(leaves(each.value)) for each in frames), strict=True)
    fields = [(column[0][0], leaf) for column in columns for leaf in _merged([leaf for _, leaf in column])]
    if len(frames) == 1:
        fields += [(path, node) for path, node in walk(first.value) if node in ([], {})]
    # As a command prints them: the steps that led there, the reply, and then the rest.
    reply = max(fields, key=lambda field: len(field[1]) if isinstance(field[1], str) else 0, default=None)
    for path, leaf in sorted(fields, key=lambda f: 1 if f is reply else 0 if _is_listed(f[0]) else 2):
        name = next((f"{dump(step)}: " for step in reversed(path) if isinstance(step, str)), "")
        yield name + (leaf if isinstance(leaf, str) and leaf.strip() else dump(leaf))


def _is_listed(path: Path) -> bool:
    return any(isinstance(step, int) for step in path)


def _merged(values: list[Json]) -> list[Json]:
    """One field of each event. A counter or a stamp says only how many events there were."""
    # Whether a stamp in whole seconds moves on during a stream is chance, so one always stays.
    if all(each == values[0] for each in values) or all(_STAMP.fullmatch(str(each)) for each in values):
        return values[:1]
    if all(map(is_number, values)):
        steps = {later - earlier for earlier, later in pairwise(values)}
        return [] if steps == {1} or all(VOLATILE.fullmatch(dump(each)) for each in values) else values
    if not all(each is None or isinstance(each, str) for each in values):
        return values
    texts = [each or "" for each in values]
    if all(map(VOLATILE.fullmatch, texts)):
        return []
    is_growing = all(later.startswith(earlier) for earlier, later in pairwise(texts))
    return [texts[-1] if is_growing else "".join(texts)]
