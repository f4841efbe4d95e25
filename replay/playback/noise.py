"""Learned noise at work: takes out of a value what may vary, and puts in order what may come in any."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from replay.playback.forms import FORMS, Form, forms_of, spans
from replay.traffic.jsonvalue import Json, dump, is_number
from replay.traffic.noise import Kind, Noise, Rule

MARK = "\ufdd0"
"""A noncharacter, which stands where a value was taken out."""
SHORTEST_UNIQUE = 6
"""A shorter value may turn up elsewhere by chance."""
_PADDING = re.compile(r"[ \t]+")
_ITEM = re.compile(r"[^\s,;()\[\]{}'\"]+")

type Level = Literal["words", "lines", "list", "message"]
type Role = Literal["fixed", "noise", "copied"]
_LOOSEST_LAST: tuple[Role, ...] = ("fixed", "noise", "copied")


class Sighting(NamedTuple):
    start: int
    end: int
    role: Role
    """It holds for a recorded value. A run's value is judged by the recorded one in its place."""
    rule: Rule


class Marked(NamedTuple):
    value: Json
    taken: tuple[tuple[Role, str], ...] = ()


class Marker:
    """`blank` makes ids and times alike in a text, and `known` says where they are."""

    def __init__(
        self, noise: Noise, blank: Callable[[str], str], known: Callable[[str], list[tuple[int, int]]]
    ) -> None:
        self._rules = [(rule, frozenset(rule.values), frozenset(rule.copied)) for rule in noise.rules]
        self._unordered = frozenset(noise.unordered)
        self._levels = {each.partition(":")[0] for each in noise.unordered}
        self._blank, self._known = blank, known
        self._cached_text = lru_cache(maxsize=20_000)(self._text)
        self.reaches_calls = any(rule.in_calls for rule in noise.rules)
        self.reaches_any = bool(noise.rules or noise.unordered)
        self.moves_items = "list" in self._levels
        self.moves_messages = "message" in self._levels

    def forget(self) -> None:
        self._cached_text.cache_clear()

    def marked(self, value: Json, in_calls: bool = False, key: str = "") -> Marked:
        """`in_calls` is for what the model said, and for an effect."""
        if isinstance(value, dict):
            members = {name: self.marked(value[name], in_calls, name) for name in sorted(value)}
            return Marked({name: each.value for name, each in members.items()}, _taken(members.values()))
        if isinstance(value, list):
            items = [self.marked(each, in_calls, key) for each in value]
            items = items if in_calls else self._in_order("list", items)
            return Marked([each.value for each in items], _taken(items))
        if isinstance(value, str):
            return self._cached_text(value, in_calls, key)
        if is_number(value) and (found := self._cached_text(dump(value), in_calls, key)).taken:
            return found
        return Marked(value)

    def sightings(self, text: str, in_calls: bool = False) -> list[Sighting]:
        """From left to right, and none inside another."""
        found: dict[tuple[int, int], Sighting] = {}
        for rule, values, copied in self._rules:
            if (in_calls and not rule.in_calls) or max(rule.before.split(), key=len, default="") not in text:
                continue
            for form in forms_of(rule.kind, rule.before, rule.after):
                for start, end in self._spans(rule, form, text):
                    value = text[start:end]
                    role: Role = "copied" if value in copied else "noise" if value in values else "fixed"
                    role = "fixed" if in_calls and role == "noise" else role
                    old = found.get((start, end))
                    if old is None or _LOOSEST_LAST.index(role) > _LOOSEST_LAST.index(old.role):
                        found[start, end] = Sighting(start, end, role, rule)
        ids_and_times = (
            self._known(text) if any(each.rule.kind not in FORMS for each in found.values()) else []
        )
        taken = {at for start, end in ids_and_times for at in range(start, end)}
        kept: list[Sighting] = []
        for _, each in sorted(found.items()):
            is_free = each.rule.kind in FORMS or taken.isdisjoint(range(each.start, each.end))
            if is_free and (not kept or each.start >= kept[-1].end):
                kept.append(each)
        return kept

    def _spans(self, rule: Rule, form: Form, text: str) -> Iterator[tuple[int, int]]:
        """A name may be joined to a date or an id, which keeps its own mask: `2027-03-01-sleepy-squid`."""
        for start, end in spans(form, text):
            known = sorted(self._known(text[start:end])) if rule.kind is Kind.NAME else []
            edges = [start, *(start + at for span in known for at in span), end]
            yield from (span for span in zip(edges[::2], edges[1::2], strict=True) if span[0] < span[1])

    def alike(self, part: Json) -> str:
        """A marked part as text that is the same in every run."""
        return self._blank(part if isinstance(part, str) else dump(part))

    def lines_of(self, text: str, key: str = "") -> list[str]:
        return [self.alike(line) for line in self.marked(text, key=key).value.split("\n")]

    def has_any_order(self, text: str) -> bool:
        return "lines" in self._levels and bag("lines", self.lines_of(text)) in self._unordered

    def place_of(self, message: Json) -> str:
        """What a message is sorted by, if it may change places with its neighbours."""
        name = bag("message", [self.alike(self.marked(message).value)])
        return name if name in self._unordered else ""

    def _text(self, text: str, in_calls: bool, key: str) -> Marked:
        whole = labelled(key, text := text.replace(MARK, "\ufffd"))
        done, pieces, taken = len(whole) - len(text), [], []
        for start, end, role, _ in self.sightings(whole, in_calls):
            if start >= done:
                pieces += [whole[done:start], MARK]
                taken.append((role, whole[start:end]))
                done = end
        if not taken and (in_calls or not self._unordered):
            return Marked(text)
        rest, lines = iter(taken), []
        for line in "".join([*pieces, whole[done:]]).split("\n"):
            own = tuple(next(rest) for _ in range(line.count(MARK)))
            lines.append(Marked(line, own) if in_calls else self._line(line, own))
        lines = lines if in_calls else self._in_order("lines", lines)
        return Marked("\n".join(each.value for each in lines), _taken(lines))

    def _line(self, line: str, taken: tuple[tuple[Role, str], ...]) -> Marked:
        if taken:
            return Marked(_PADDING.sub(" ", line).strip(), taken)
        if "words" in self._levels and bag("words", words := items_in(line)) in self._unordered:
            return Marked(" ".join(sorted(words)))
        return Marked(line)

    def _in_order(self, level: Level, parts: list[Marked]) -> list[Marked]:
        if level not in self._levels or len(parts) < 2:
            return parts
        keys = [self.alike(each.value) for each in parts]
        if bag(level, keys) not in self._unordered:
            return parts
        return [parts[at] for at in sorted(range(len(parts)), key=keys.__getitem__)]


def labelled(key: str, text: str) -> str:
    """A short value's field says what it is, as the words before it would in a text."""
    return f"{key}: {text}" if key and "\n" not in text else text


def items_in(line: str) -> list[str]:
    return _ITEM.findall(line)


def bag(level: Level, parts: Sequence[str]) -> str:
    """The same for these very parts in any order."""
    return f"{level}:{hashlib.blake2b(dump(sorted(parts)).encode(), digest_size=8).hexdigest()}"


def _taken(parts: Iterable[Marked]) -> tuple[tuple[Role, str], ...]:
    return tuple(value for each in parts for value in each.taken)
