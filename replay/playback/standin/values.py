"""The values that a recorded answer took from its prompt, and what has become of them in this run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, cached_property

from replay.playback.standin.words import likeness, text_of
from replay.traffic.codecs.answer import Answer
from replay.traffic.codecs.location import Kind
from replay.traffic.codecs.results import result_value
from replay.traffic.conversation import Item, Turn, parse_arguments
from replay.traffic.jsonvalue import Json, changed_leaves, dump, is_number, leaves, map_leaves, parse
from replay.traffic.overlap import shared_ends

_TOKEN = re.compile(r"-?\w+(?:[-.:@]\w+)*")
# In prose only these are values: a figure, an id, a file's name, a name from code.
_DATA = re.compile(r"\d|\w[_.@]\w|[a-z][A-Z]")
_MOST_COMPARED = 2000
_MOST_RIVALS = 16


@dataclass(frozen=True)
class Changed:
    old: Json
    new: Json
    """None if the value is gone."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """49 is in "$49.00", but not in 490, 49.5, A-49 or a time such as 21:49."""
        spelled = _spelled(self.old)
        zeros = ("0*" if "." in spelled else r"(?:\.0+)?") * is_number(self.old)
        return re.compile(rf"(?<!\w)(?<!\w[-.])(?<!\d[:/]){re.escape(spelled)}{zeros}(?!\w|[-.]\w|[:/]\d)")

    def is_in(self, text: str) -> bool:
        return _spelled(self.old) in text and bool(self.pattern.search(text))

    def applied(self, leaf: Json) -> Json:
        if _spelled(leaf) == _spelled(self.old):
            return _spelled(self.new) if isinstance(leaf, str) else self.new
        # A single digit or letter in a text is as likely to be chance.
        if isinstance(leaf, str) and len(_spelled(self.old)) > 1:
            return self.pattern.sub(lambda _: _spelled(self.new), leaf)
        return leaf


def changed_values(turn: Turn, then: Sequence[Item], now: Sequence[Item]) -> list[Changed]:
    """Those that the recorded turn uses, and that the model has from nowhere else in this run's prompt."""
    used = [leaf for call in turn.calls for _, leaf in leaves(call.arguments)] or [turn.text]
    text = "\n".join(map(_spelled, used))
    found: dict[str, Changed] = {}
    text_at = cache(lambda at: text_of(_value(now[at])))
    for before, after in _changed_items(then, now):
        # A large table may have lost one value thousands of times.
        weighed: set[tuple[type, str, bool]] = set()
        for change in _changes(_value(before), _value(after) if after else None):
            sort = type(change.old), _spelled(change.old), change.new is None
            if sort[1] in text and sort not in weighed and _is_used(change, used):
                weighed.add(sort)
                # Of two equal fields in one result, the model may well have read the one that changed.
                others = (at for at, item in enumerate(now) if item is not after or change.new is None)
                if not any(change.is_in(text_at(at)) for at in others):
                    found.setdefault(_spelled(change.old), change)
    # A phrase that is copied whole brings its words with it.
    phrases = [each for each in found.values() if each.new is not None]
    return [
        each
        for key, each in found.items()
        if not any(other is not each and each.is_in(_spelled(other.old)) for other in phrases)
    ]


def with_copied(answer: Answer, changes: Sequence[Changed]) -> Answer:
    for change in changes:
        for kind, slot in {(place.kind, place.slot) for place in answer.locations}:
            if kind in (Kind.TEXT, Kind.ARGUMENTS):
                joined = answer.joined(kind, slot)
                old = parse_arguments(joined) if kind is Kind.ARGUMENTS else joined
                if (new := map_leaves(old, change.applied)) != old:
                    answer = answer.with_joined(kind, new, slot)
    return answer.with_copies_agreeing()


def _is_used(change: Changed, used: Sequence[Json]) -> bool:
    return any(Changed(change.old, "").applied(leaf) != leaf for leaf in used)


def _changed_items(then: Sequence[Item], now: Sequence[Item]) -> Iterator[tuple[Item, Item | None]]:
    """Each recorded item that is no longer there, the latest first, with the one most like it."""
    old, new = ({_key(item): item for item in each if item.role != "assistant"} for each in (then, now))
    fresh = [item for key, item in new.items() if key not in old]
    for key, item in reversed(old.items()):
        if key not in new:
            kin = [each for each in fresh if (each.role, each.kind) == (item.role, item.kind)]
            rivals = [each for each in kin if each.call_id == item.call_id != ""] + kin[::-1][:_MOST_RIVALS]
            yield item, max(rivals, key=lambda each: likeness(_value(item), _value(each)), default=None)


def _changes(before: Json, after: Json) -> Iterator[Changed]:
    for _, old, new in changed_leaves(before, after):
        if old is None or isinstance(old, (bool, dict, list)) or _spelled(old) in ("", _spelled(new)):
            continue
        is_value = isinstance(new, (str, int, float)) and new != ""
        yield Changed(old, new if is_value else None)
        if isinstance(old, str):
            yield from _changed_tokens(old, new if isinstance(new, str) else "")


def _changed_tokens(before: str, after: str) -> Iterator[Changed]:
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    start, end = shared_ends(old, new)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    spans = [("delete", 0, len(old), 0, 0)]
    if len(old) + len(new) <= _MOST_COMPARED:
        spans = list(SequenceMatcher(None, old, new, autojunk=False).get_opcodes())
    for how, first, last, new_first, new_last in spans:
        is_paired = last - first == new_last - new_first
        for at, token in enumerate(old[first:last] if how != "equal" else ()):
            if _DATA.search(token):
                other = new[new_first + at] if is_paired else ""
                yield Changed(_typed(token), _typed(other) if _DATA.search(other) else None)


def _typed(token: str) -> Json:
    return number if is_number(number := parse(token)) else token


def _spelled(value: Json) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else dump(value)


def _value(item: Item) -> Json:
    return result_value(item.value)


def _key(item: Item) -> tuple[str, str]:
    return item.role, _spelled(item.value)
