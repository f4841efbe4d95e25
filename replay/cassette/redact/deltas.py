"""Text that a stream sends in fragments, cleaned as the whole that the client will see."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from replay.cassette.redact.passes import Pass
from replay.cassette.redact.scanning import Form
from replay.cassette.redact.spans import spliced_pieces, to_bytes, to_text
from replay.traffic import jsonvalue
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.jsonvalue import Json, Path

_SAID_IN_FRAGMENTS = (Kind.TEXT, Kind.REASONING, Kind.ARGUMENTS)
# For what no codec locates: further choices, refusals, transcripts and unknown protocols.
_FRAGMENT_NAMES = {
    *("content", "text", "delta", "arguments", "partial_json", "input", "thinking", "reasoning", "refusal"),
    *("reasoning_content", "response", "completion", "transcript", "token", "output", "chunk", "answer"),
}
_INDEX_NAMES = ("index", "output_index", "content_index", "summary_index", "contentBlockIndex", "item_id")
_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?')

type Changes = dict[Path, str]


@dataclass(slots=True)
class _Thread:
    form: Form
    places: list[tuple[int, Path]] = field(default_factory=list)


def changed_fragments(
    events: Sequence[Json], locations: Iterable[Location], visit: Pass
) -> dict[int, Changes]:
    """The new fragments, by event and path."""
    changes: dict[int, Changes] = {}
    for thread in _threads(events, locations):
        old = [to_bytes(jsonvalue.get(events[index], *path)) for index, path in thread.places]
        if spans := visit(b"".join(old), thread.form):
            new = spliced_pieces(old, spans)
            for (index, path), before, after in zip(thread.places, old, new, strict=True):
                if before != after:
                    changes.setdefault(index, {})[path] = to_text(after)
    return changes


def _threads(events: Sequence[Json], locations: Iterable[Location]) -> list[_Thread]:
    threads: dict[Hashable, _Thread] = {}
    located = set()
    for place in locations:
        if place.kind in _SAID_IN_FRAGMENTS and isinstance(
            jsonvalue.get(events[place.frame], *place.path), str
        ):
            located.add((place.frame, place.path))
            if not place.is_copy:
                thread = threads.setdefault((place.kind, place.slot), _Thread(Form.TEXT))
                thread.places.append((place.frame, place.path))
    for index, event in enumerate(events):
        kind = jsonvalue.get_text(event, "type")
        for path, key in _fragments(event, (), (kind,)):
            if (index, path) not in located:
                form = Form.TEXT if "delta" in path or kind.endswith("delta") else Form.SEPARATE
                threads.setdefault(key, _Thread(form)).places.append((index, path))
    return [thread for thread in threads.values() if len(thread.places) > 1]


def _fragments(node: Json, path: Path, key: Path) -> Iterator[tuple[Path, Path]]:
    """The path of each string that may be a fragment, and a key that its other fragments share."""
    if isinstance(node, list):
        for index, child in enumerate(node):
            if isinstance(child, (dict, list)):
                yield from _fragments(child, (*path, index), key)
    elif isinstance(node, dict):
        key = (*key, *(node[name] for name in _INDEX_NAMES if isinstance(node.get(name), (int, str))))
        for name, child in node.items():
            if isinstance(child, (dict, list)):
                yield from _fragments(child, (*path, name), (*key, name))
            elif name in _FRAGMENT_NAMES and isinstance(child, str):
                yield (*path, name), (*key, name)


def with_fragments(data: str, event: Json, changes: Changes) -> str:
    """The event's JSON text with new strings at these paths, and every other character as it was."""
    strings = [(path, leaf) for path, leaf in jsonvalue.leaves(event) if isinstance(leaf, str)]
    literals = [found for found in _STRING.finditer(data) if not found[2]]
    if len(literals) != len(strings):
        # A repeated key hides a string from the parser.
        for path, new in changes.items():
            event = jsonvalue.with_value(event, path, new)
        return jsonvalue.dump(event)
    parts: list[str] = []
    position = 0
    for (path, _), literal in zip(strings, literals, strict=True):
        if path in changes:
            parts += data[position : literal.start()], jsonvalue.dump(changes[path])
            position = literal.end()
    return "".join([*parts, data[position:]])
