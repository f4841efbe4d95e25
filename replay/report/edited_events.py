"""What an edit did to the recorded response, event by event."""

import json
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice, zip_longest

from replay.report.side_by_side import Field
from replay.report.word_differences import GAP, alone
from replay.trace.steps import Trace
from replay.traffic.codecs.decoded import Decoded, decode
from replay.traffic.edit import Edit
from replay.traffic.http import Response
from replay.traffic.jsonvalue import Json, dump, get_dict, parse
from replay.traffic.overlap import shared_ends
from replay.traffic.text import counted
from replay.traffic.wire.framing import Frame

_MOST_EVENTS = 3
_MOST_ALIGNED = 500


def edited_events(baseline: Trace, edit: Edit) -> tuple[Field, ...]:
    """The recorded side and the edited side of each part that differs."""
    if edit.stdin is not None:
        recorded = baseline.cassette.outcome.stdin if baseline.cassette.outcome else b""
        return (Field.of("stdin", _text(recorded), _text(edit.stdin)),)
    if not 1 <= edit.exchange <= len(baseline.steps):
        return ()
    before = baseline.step(edit.exchange).decoded
    after = decode(replace(before.exchange, response=edit.response))
    old, new = _head(before.response), _head(after.response)
    head = [Field.of(name, old[name], new[name]) for name in old if old[name] != new[name]]
    if before.response.body == after.response.body:
        pieces = (counted(len(each.response.chunks), "chunk") for each in (before, after))
        return tuple(head or [each for each in [Field.of("sent in", *pieces)] if each.changed])
    if not (before.body.streamed and after.body.streamed):
        bodies = _text(before.response.body), _text(after.response.body)
        return (*head, Field.of("body", *(bodies if _spelled_alike(*bodies) else map(_respelled, bodies))))
    usual = _boilerplate(before)
    sides = [[_gist(frame, usual) for frame in each.body.frames] for each in (before, after)]
    if sides[0] == sides[1]:
        sides = [[_text(frame.raw) for frame in each.body.frames] for each in (before, after)]
    events = _events(*sides)
    shown = [Field.of(*each) for each in islice(events, _MOST_EVENTS)]
    if more := sum(1 for _ in events):
        shown.append(Field("and", alone(f"{counted(more, 'more event')} edited"), (), changed=False))
    return (*head, *shown)


def _head(response: Response) -> dict[str, str]:
    delay = response.delay + sum(chunk.delay for chunk in response.chunks)
    return {
        "status": str(response.status or "no response"),
        "headers": "\n".join(sorted(f"{name.lower()}: {value}" for name, value in response.headers)),
        "delay": f"{delay:g} s",
        "ending": response.ending.value,
    }


def _spelled_alike(before: str, after: str) -> bool:
    """Whether respelling would hide the edit, or set JSON beside text that only looks like it."""
    return parse(before) is None or parse(after) is None or _respelled(before) == _respelled(after)


def _respelled(text: str) -> str:
    return json.dumps(parse(text), ensure_ascii=False)


def _boilerplate(decoded: Decoded) -> dict[str, Json]:
    """The members that every event repeats."""
    first, *rest = [get_dict(value) for _, value in decoded.body.values()] or [{}]
    return {key: value for key, value in first.items() if rest and all(e.get(key) == value for e in rest)}


def _gist(frame: Frame, usual: dict[str, Json]) -> str:
    if not isinstance(frame.value, dict):
        return frame.data or _text(frame.raw).strip()
    own = {key: value for key, value in frame.value.items() if key not in usual or usual[key] != value}
    return dump(own) if len(own) == len(frame.value) or not own else f"{{{GAP},{dump(own)[1:]}"


def _events(old: list[str], new: list[str]) -> Iterator[tuple[str, str, str]]:
    start, end = shared_ends(old, new)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    blocks: list[tuple[str, int, int, int, int]] = [("replace", 0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= _MOST_ALIGNED:
        blocks = [*SequenceMatcher(None, old, new, autojunk=False).get_opcodes()]
    for _, a, b, c, d in blocks:
        for offset, (left, right) in enumerate(zip_longest(old[a:b], new[c:d], fillvalue="")):
            if left != right:
                yield f"event {start + (a if left else c) + offset + 1}", left, right


def _text(data: bytes) -> str:
    return data.decode("utf-8", "replace")
