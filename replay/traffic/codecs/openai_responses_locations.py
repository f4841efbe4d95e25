"""Where a Responses body says each value, and where its stream says that value again."""

from collections.abc import Iterator

from replay.traffic.codecs.fragments import error_locations, usage_locations
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.codecs.openai_responses_calls import kind_of
from replay.traffic.jsonvalue import Json, Path, get, get_list, get_text
from replay.traffic.wire.body import Body

FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")

_USAGE = {
    "input_tokens": Kind.INPUT_TOKENS,
    "output_tokens": Kind.OUTPUT_TOKENS,
    "total_tokens": Kind.TOTAL_TOKENS,
}
# By the type of a part, or the subject of a `.delta` or `.done` event: what it holds, and under which key.
_VALUES = {
    "output_text": (Kind.TEXT, "text"),
    "refusal": (Kind.TEXT, "refusal"),
    "reasoning_text": (Kind.REASONING, "text"),
    "summary_text": (Kind.REASONING, "text"),
    "reasoning_summary_text": (Kind.REASONING, "text"),
    "function_call_arguments": (Kind.ARGUMENTS, "arguments"),
    "custom_tool_call_input": (Kind.ARGUMENTS, "input"),
}
_CALL_KINDS = (Kind.CALL_ID, Kind.CALL_NAME, Kind.CALL_INDEX, Kind.ARGUMENTS)

type _Owner = tuple[int, str, int]
"""An item's index in the output, and the list and position of a part in it."""


class Locator:
    """One reading of a body. Deltas say a value; where there are none, its first whole mention does."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.slots: dict[Kind, dict[_Owner, int]] = {}
        self.item_ids: dict[int, str] = {}
        self.said: set[tuple[Kind, _Owner]] = set()
        self.begun = _begun_items(body)
        for _, event in body.values():
            subject, step = _subject_and_step(event)
            if step == "delta" and subject in _VALUES and self._has_start(event):
                self.said.add((_VALUES[subject][0], _owner(event, _VALUES[subject][0])))

    def _has_start(self, event: Json) -> bool:
        return self.begun is None or _number(event, "output_index") in self.begun

    def locations(self) -> Iterator[Location]:
        for frame, value in self.body.values():
            yield from self._event(frame, value) if self.body.streamed else self._response(frame, ())

    def _event(self, frame: int, event: Json) -> Iterator[Location]:
        subject, step = _subject_and_step(event)
        if get(event, "type") in FINAL_EVENTS:
            yield from self._response(frame, ("response",))
            yield Location(Kind.TERMINAL, frame)
        elif get(event, "error"):
            yield from error_locations(event, frame)
        elif get(event, "type") == "error":
            yield Location(Kind.ERROR, frame, ("message" if get(event, "message") else "type",))
        elif subject == "output_item":
            index = _number(event, "output_index")
            self.item_ids[index] = get_text(event, "item", "id")
            yield from self._item(frame, ("item",), index)
        elif subject in ("content_part", "reasoning_summary_part"):
            yield from self._part(frame, ("part",), _owner(event, Kind.TEXT))
        elif subject in _VALUES:
            kind, key = _VALUES[subject]
            owner = _owner(event, kind)
            if step == "done":
                yield from self._whole(kind, frame, (key,), owner)
                if kind is Kind.ARGUMENTS:
                    yield from self._whole(Kind.CALL_NAME, frame, ("name",), owner)
            elif step == "delta" and isinstance(delta := get(event, "delta"), str) and self._has_start(event):
                slot = self._slot(kind, owner)
                if kind is Kind.ARGUMENTS and "output_index" in event:
                    yield Location(Kind.CALL_INDEX, frame, ("output_index",), slot)
                if delta or kind is Kind.ARGUMENTS:
                    yield Location(kind, frame, ("delta",), slot)

    def _response(self, frame: int, path: Path) -> Iterator[Location]:
        response = self.body.get(frame, path)
        index_of = {item_id: index for index, item_id in self.item_ids.items() if item_id}
        for position, item in enumerate(get_list(response, "output")):
            # Some servers leave streamed items out of the final list, so a position is not enough.
            item_id = get_text(item, "id")
            index = position if self.item_ids.get(position) == item_id else index_of.get(item_id, position)
            yield from self._item(frame, (*path, "output", position), index)
        if get_text(response, "incomplete_details", "reason"):
            yield Location(Kind.STOP, frame, (*path, "incomplete_details", "reason"))
        elif get(response, "status") in ("completed", "incomplete"):
            yield Location(Kind.STOP, frame, (*path, "status"))
        elif get(response, "status") in ("failed", "cancelled") and not get(response, "error"):
            yield Location(Kind.ERROR, frame, (*path, "status"))
        yield from usage_locations(self.body, frame, (*path, "usage"), _USAGE)
        yield from error_locations(response, frame, path)

    def _item(self, frame: int, path: Path, index: int) -> Iterator[Location]:
        item = self.body.get(frame, path)
        if call := kind_of(item):
            keys = {Kind.CALL_ID: "call_id", Kind.CALL_NAME: "name", Kind.ARGUMENTS: call.arguments}
            # An object opens half empty, and is whole only when its item is done.
            if call.tool and _subject_and_step(self.body.get(frame))[1] == "added":
                del keys[Kind.ARGUMENTS]
            for kind, key in keys.items():
                yield from self._whole(kind, frame, (*path, key), (index, "", 0))
        for key in ("summary", "content"):
            for position in range(len(get_list(item, key))):
                yield from self._part(frame, (*path, key, position), (index, key, position))

    def _part(self, frame: int, path: Path, owner: _Owner) -> Iterator[Location]:
        if found := _VALUES.get(get_text(self.body.get(frame, path), "type")):
            yield from self._whole(found[0], frame, (*path, found[1]), owner)

    def _whole(self, kind: Kind, frame: int, path: Path, owner: _Owner) -> Iterator[Location]:
        value = self.body.get(frame, path)
        is_prose = kind not in _CALL_KINDS
        if value is None or (is_prose and not isinstance(value, str)):
            return
        slot = self._slot(kind, owner)
        is_opening = _subject_and_step(self.body.get(frame))[1] == "added"
        if value == "" and is_opening and (is_prose or kind is Kind.ARGUMENTS):
            return
        is_copy = (kind, owner) in self.said
        self.said.add((kind, owner))
        if value or is_copy or not is_prose:
            yield Location(kind, frame, path, slot, is_copy)

    def _slot(self, kind: Kind, owner: _Owner) -> int:
        slots = self.slots.setdefault(Kind.ARGUMENTS if kind in _CALL_KINDS else kind, {})
        return slots.setdefault(owner, len(slots))


def _begun_items(body: Body) -> set[int] | None:
    """For a stream that was taken up again midway, the items whose deltas it has from the first."""
    events = [event for _, event in body.values()]
    if not events or _number(events[0], "sequence_number") < 2:
        return None
    return {
        _number(each, "output_index")
        for each in events
        if _subject_and_step(each) == ("output_item", "added")
    }


def _subject_and_step(event: Json) -> tuple[str, str]:
    subject, _, step = get_text(event, "type").removeprefix("response.").partition(".")
    return subject, step


def _number(event: Json, key: str) -> int:
    number = get(event, key)
    return number if type(number) is int else 0


def _owner(event: Json, kind: Kind) -> _Owner:
    index = _number(event, "output_index")
    if kind is Kind.ARGUMENTS:
        return index, "", 0
    key = "summary" if "summary" in get_text(event, "type") else "content"
    return index, key, _number(event, f"{key}_index")
