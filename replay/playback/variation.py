"""What differs between a recording and several runs of its agent, and the mask that would hide it."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from replay.playback.baseline import Baseline
from replay.playback.spans import Span, differing_spans
from replay.settings import schema
from replay.trace.steps import Effect
from replay.traffic.jsonpath import find_paths
from replay.traffic.jsonvalue import Json, Path, dump, get, get_list, leaves, path_text

_ABSENT = "(absent)"
# No pattern reaches these parts of a request.
_FIXED = (("method",), ("model",), ("follows",), ("stream",))


class Mask(NamedTuple):
    kind: Literal["fields", "patterns", "ids"]
    text: str


@dataclass(frozen=True, slots=True)
class Versions:
    """A request's meaning or a line of output: as recorded, and then as each run had it."""

    subject: str
    values: tuple[Json, ...]


@dataclass(frozen=True, slots=True)
class Variation:
    where: str
    values: tuple[Json, ...]
    """As recorded, and then in each run."""
    varies: bool
    """False if the runs agree with each other: then the agent has changed since it was recorded."""
    mask: Mask | None
    """None if every mask would hide much more than this."""
    effect: str = ""
    """An effect whose arguments the mask reaches."""


@dataclass(frozen=True, slots=True)
class _Place:
    where: str
    values: tuple[Json, ...]
    varies: bool
    candidates: tuple[Mask, ...]
    """The best first."""
    has_context: bool = False


def with_masks(masks: schema.Masks, more: Iterable[Mask]) -> schema.Masks:
    lists = masks.model_dump()
    for kind, text in more:
        lists[kind] = tuple(dict.fromkeys((*lists[kind], text)))
    return schema.Masks(**lists)


def variations(baseline: Baseline, seen: Sequence[Versions]) -> list[Variation]:
    """What it takes two runs to tell is left out until two runs have come that far."""
    seen = [each for each in seen if len(each.values) > 2]
    finder = _Finder(baseline)
    places = [place for each in seen for place in finder.places(each.subject, (), each.values)]
    differing = {_text(place.values[0]) for place in places}
    recorded = _Material(each.values[0] for each in seen)
    effects = [(each.title, _Material([_arguments(baseline, each)])) for each in baseline.trace.effects]

    @cache
    def cost(mask: Mask) -> tuple[int, int]:
        """How many constants it hides: in effects, and in all."""
        hidden = (material.reached(mask) - differing for _, material in effects)
        return sum(map(len, hidden)), len(recorded.reached(mask) - differing)

    @cache
    def reaches_prompt(field: str) -> bool:
        """A field applies to a model's request too, where `$.input` is the whole conversation."""
        return any(find_paths(field, step.request.json()) for step in baseline.trace.model_steps)

    def is_narrow(mask: Mask, place: _Place) -> bool:
        if mask.kind == "fields":
            return not reaches_prompt(mask.text)
        return not cost(mask)[1] or (mask.kind == "patterns" and place.has_context)

    found: dict[object, Variation] = {}
    for place in places:
        mask = min((each for each in place.candidates if is_narrow(each, place)), key=cost, default=None)
        effect = next((title for title, material in effects if mask and material.reached(mask)), "")
        variation = Variation(place.where, place.values, place.varies, mask, effect)
        found.setdefault((mask or dump(place.values[0]), place.varies), variation)
    # A later request repeats the conversation, and is met by fewer runs, which may agree by chance.
    varying = {dump(each.values[0]) for each in found.values() if each.varies}
    return [each for each in found.values() if each.varies or dump(each.values[0]) not in varying]


class _Finder:
    def __init__(self, baseline: Baseline) -> None:
        self._masks = baseline.masks
        self._spans = cache(self._spans_of)

    def places(self, subject: str, path: Path, values: Sequence[Json]) -> Iterator[_Place]:
        first = values[0]
        if all(value == first for value in values):
            return
        where = f"{subject}, {path_text(path).lstrip('$.')}" if path else subject
        field = tuple(_field(path))
        if all(isinstance(value, dict) for value in values):
            for key in dict.fromkeys(key for value in values for key in value):
                children = [value.get(key, _ABSENT) for value in values]
                if all(key in value for value in values):
                    yield from self.places(subject, (*path, key), children)
                else:
                    yield self._whole(f"{where}, {key}", children, ())
        elif all(isinstance(value, list) and len(value) == len(first) for value in values):
            for index, items in enumerate(zip(*values, strict=True)):
                yield from self.places(subject, (*path, index), items)
        elif all(isinstance(value, str) for value in values) and path not in _FIXED:
            for span in self._spans(tuple(values)):
                is_whole = span.values == span.texts
                ids = (each for each in span.id_patterns() if span.varies and _in_json(each, span))
                candidates = (
                    *(Mask("ids", each) for each in ids),
                    *(field if is_whole else ()),
                    *(Mask("patterns", each) for each in span.patterns()),
                )
                yield _Place(where, span.values, span.varies, candidates, span.has_context)
        elif len({self._masks.of_value(value).text for value in values}) > 1:
            yield self._whole(where, values, field)

    def _whole(self, where: str, values: Sequence[Json], candidates: tuple[Mask, ...]) -> _Place:
        varies = len({self._masks.of_value(value).text for value in values[1:]}) > 1
        return _Place(where, tuple(values), varies, candidates)

    def _spans_of(self, texts: tuple[str, ...]) -> list[Span]:
        # New patterns come after those in the settings, and so meet what these have left.
        return differing_spans([self._masks.plain(text) for text in texts], self._masks)


class _Material:
    """Values, in the forms in which each kind of mask meets them."""

    def __init__(self, values: Iterable[Json]) -> None:
        self._texts: set[str] = set()
        self._roots: dict[str, Json] = {}
        for value in values:
            self._texts |= {leaf for _, leaf in leaves(value) if isinstance(leaf, str)}
            self._roots |= {dump(root): root for root in _roots(value) if root}

    def reached(self, mask: Mask) -> set[str]:
        if mask.kind == "fields":
            roots = self._roots.values()
            return {_text(get(root, *path)) for root in roots for path in find_paths(mask.text, root)}
        if mask.kind == "patterns":
            return {found for text in self._texts for found in re.findall(mask.text, text)}
        # Ids are sought in JSON text, keys and numbers included. The prefix is no part of what varies.
        prefix = len(re.split(r"[^\w-]", mask.text)[0])
        texts = (*self._texts, *self._roots)
        return {found[prefix:] for text in texts for found in re.findall(mask.text, text)}


def _roots(value: Json) -> Iterator[Json]:
    """The parts of a request's meaning at which a field's path starts."""
    yield from (get(value, "query"), get(value, "body"))
    for message in get_list(value, "messages"):
        yield from (get(message, "arguments"), get(message, "result"))


def _field(path: Path) -> Iterator[Mask]:
    match path:
        case ("query" | "body", *rest) | ("messages", _, "arguments" | "result", *rest) if rest:
            yield Mask("fields", path_text(tuple(rest)))


def _arguments(baseline: Baseline, effect: Effect) -> Json:
    return baseline.meaning_of(effect.step) if effect.step else {"body": effect.body}


def _in_json(pattern: str, span: Span) -> bool:
    """After a line break, which JSON writes as a letter, an id no longer starts a word."""
    return any(span.values[0] in found for found in re.findall(pattern, json.dumps(span.texts[0])))


def _text(value: Json) -> str:
    return value if isinstance(value, str) else dump(value)
