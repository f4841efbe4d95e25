"""The noise that a recording shows by itself: values in a known form, and where they turn up again.

Runs alone cannot tell it, since they may agree by chance: the same minute, the same rounded duration.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from replay.playback.baseline import Baseline
from replay.playback.canonical import is_models_own
from replay.playback.forms import FORMS, spans
from replay.playback.masks import Masks
from replay.playback.noise import SHORTEST_UNIQUE, bag, labelled
from replay.trace.inbound import brought_by_clients, output_of
from replay.trace.nature import Nature
from replay.traffic.jsonvalue import Json, dump, is_number, leaves
from replay.traffic.noise import Kind, Noise, Rule

_LONGEST_SCANNED = 4_000_000
_LONGEST_CELL = 200
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
_WORD = re.compile(r"\w+")
_BEFORE, _AFTER = re.compile(r"[^\d\n]{0,24}\n?"), re.compile(r"[^\d\n]{0,12}\n?")
# A person who writes a prompt may well name a commit or a time limit, but none of these.
_NEVER_TYPED = (Kind.FILE_TIME, Kind.DISK_FIGURE, Kind.TEMPORARY_NAME, Kind.MEMORY_ADDRESS, Kind.PROCESS_ID)
_NAMES = (Kind.PROCESS_ID, Kind.GIT_HASH, Kind.TEMPORARY_NAME, Kind.CHUNK_ID, Kind.NUMBER, Kind.NAME)
# A short number may be an amount by chance.
_OF_A_PROCESS = re.compile(r"(?i)kill|p[g]?id\b|\bps\b|\bwait\b|proc|session")
_FENCED_FILE = re.compile(r"^[\w./-]*[./]\w+\n`{3}", re.MULTILINE)


class Source(Enum):
    OPENING = auto()
    """A system prompt, or a message of the first model call."""
    OBSERVATION = auto()
    """What the agent tells the model later on, and its output."""
    READ = auto()
    EFFECT = auto()
    MODEL = auto()
    GIVEN = auto()
    """The input, and a tool's response."""


class _Text(NamedTuple):
    source: Source
    text: str
    key: str = ""
    after_turn: str = ""

    @property
    def whole(self) -> str:
        return labelled(self.key, self.text)


class Rules:
    """Noise while it is being learned."""

    def __init__(self, noise: Noise) -> None:
        self.noise = noise
        self.unordered = set(noise.unordered)
        self._values = {_place(rule): set(rule.values) for rule in noise.rules}
        self._copied = {_place(rule): set(rule.copied) for rule in noise.rules}

    def add(self, rule: Rule, value: str, is_copied: bool = False) -> None:
        self._values.setdefault(_place(rule), set()).add(value)
        self._copied.setdefault(_place(rule), set()).update([value] * is_copied)

    def learned(self) -> Noise:
        rules = (
            replace(place, values=tuple(sorted(values)), copied=tuple(sorted(self._copied[place])))
            for place, values in self._values.items()
        )
        return replace(self.noise, rules=tuple(rules), unordered=tuple(sorted(self.unordered)))


def with_known_noise(baseline: Baseline) -> Baseline:
    """It takes no run."""
    return baseline.with_noise(recognised(baseline, baseline.noise))


def recognised(baseline: Baseline, noise: Noise) -> Noise:
    """`noise`, and what the recording adds to it."""
    texts, rules = list(_texts(baseline)), Rules(noise)
    _add_forms(texts, rules)
    _add_repeats(texts, rules, Masks(baseline.settings.masks, rules.learned()))
    marker = Masks(baseline.settings.masks, rules.learned()).marker
    for each in texts:
        if each.source in (Source.OPENING, Source.OBSERVATION) and len(_FENCED_FILE.findall(each.text)) > 1:
            rules.unordered.add(bag("lines", marker.lines_of(each.text)))
    return rules.learned()


def rule_at(kind: Kind, text: str, start: int, end: int, limits: tuple[int, int] | None = None) -> Rule:
    """By the text on each side, up to a digit: another value there may vary too."""
    low, high = limits or (0, len(text))
    left = text[max(low, start - 25) : start][::-1] + "\n" * (low == 0)
    right = text[end : min(high, end + 13)] + "\n" * (high == len(text))
    before, after = _BEFORE.match(left), _AFTER.match(right)
    assert before and after
    return Rule(kind, re.sub(r"\n\s+", "\n", before[0][::-1]), re.sub(r"\s+\n", "\n", after[0]))


def _add_forms(texts: list[_Text], rules: Rules) -> None:
    """A value that the agent was given is data, whatever its form."""
    given: list[_Text] = []
    given_values: set[str] = set()
    for each in texts:
        if each.source in (Source.GIVEN, Source.MODEL):
            given.append(each)
        elif each.source in (Source.OPENING, Source.OBSERVATION):
            for kind, value in _in_a_form(each):
                while given:
                    earlier = given.pop()
                    given_values.update(value for _, value in _in_a_form(earlier))
                if value not in given_values and (each.source is Source.OBSERVATION or kind in _NEVER_TYPED):
                    rules.add(Rule(kind), value)


def _in_a_form(each: _Text) -> Iterable[tuple[Kind, str]]:
    text = each.whole
    if len(text) <= _LONGEST_CELL and not _may_have_a_form(text.translate(_DIGITS_AS_ZERO), each.after_turn):
        return ()
    return _forms_in(text, each.after_turn)


def _forms_in(text: str, after_turn: str) -> Iterator[tuple[Kind, str]]:
    for kind, forms in FORMS.items():
        for form in forms:
            if not form.needs or form.needs.search(text) or form.needs.search(after_turn):
                yield from ((kind, text[start:end]) for start, end in spans(form, text))


@lru_cache(maxsize=1024)
def _may_have_a_form(outline: str, after_turn: str) -> bool:
    """No form asks for a digit other than 0, and the cells of a large table mostly differ only in digits."""
    return any(_forms_in(outline, after_turn))


def _add_repeats(texts: list[_Text], rules: Rules, masks: Masks) -> None:
    """A name that varies does so wherever it turns up. An effect may have it only from the model."""
    if not any(rule.kind in _NAMES for rule in masks.noise.rules):
        return
    named: dict[str, set[str]] = defaultdict(set)
    homes: dict[str, set[Rule]] = defaultdict(set)
    repeats: dict[str, list[tuple[Source, Rule]]] = defaultdict(list)
    for each in texts:
        text, seen = each.whole, set()
        is_seen = each.source in (Source.OPENING, Source.OBSERVATION, Source.READ)
        for start, end, role, rule in masks.marker.sightings(text) if is_seen else ():
            seen.add(start)
            if (
                role != "fixed"
                and rule.kind in _NAMES
                and re.fullmatch(r"\w[\w-]*", value := text[start:end])
            ):
                named[value.partition("-")[0]].add(value)
                homes[value].add(_place(rule))
        for word in _WORD.finditer(text) if named else ():
            for value in named.get(word[0], ()):
                start, end = word.start(), word.start() + len(value)
                if start not in seen and _is_repeat(text, start, value, homes[value]):
                    repeats[value].append((each.source, rule_at(Kind.NAME, text, start, end)))
    for value, places in repeats.items():
        is_copied = any(source in (Source.MODEL, Source.GIVEN) for source, _ in places)
        is_from_model = False
        for source, rule in places:
            is_from_model |= source is Source.MODEL
            in_calls = source in (Source.MODEL, Source.EFFECT)
            if source is not Source.GIVEN and (is_from_model or not in_calls):
                rules.add(replace(rule, in_calls=in_calls), value, is_copied)
        for rule in homes[value]:
            rules.add(rule, value, is_copied)


def _is_repeat(text: str, start: int, value: str, homes: set[Rule]) -> bool:
    end = start + len(value)
    if not text.startswith(value, start) or _WORD.match(text, end):
        return False
    if len(value) >= SHORTEST_UNIQUE or not value.isdigit():
        return True
    lead = text[max(0, start - 24) : start].rpartition("\n")[2]
    is_process = any(rule.kind in (Kind.PROCESS_ID, Kind.NUMBER) for rule in homes)
    return is_process and bool(_OF_A_PROCESS.search(re.split(r"[;&|]", lead)[-1]))


def _texts(baseline: Baseline) -> Iterator[_Text]:
    """In the order in which they came, and each once."""
    seen: set[tuple[bool, str, str]] = set()
    for each in _all_texts(baseline):
        key = each.source in (Source.OPENING, Source.OBSERVATION), each.key, each.text
        if key not in seen or each.source is Source.EFFECT:
            seen.add(key)
            text = baseline.masks.plain(each.text[:_LONGEST_SCANNED])
            yield each if text is each.text else each._replace(text=text)


def _all_texts(baseline: Baseline) -> Iterator[_Text]:
    outcome = baseline.cassette.outcome
    if outcome:
        yield _Text(Source.GIVEN, outcome.stdin.decode("utf-8", "replace"))
    yield from (_Text(Source.GIVEN, text) for text in brought_by_clients(baseline.cassette))
    turns: list[str] = []
    earlier: list[Json] = []
    for step in baseline.trace.compared_steps:
        asked = baseline.meaning_of(step)
        if step.decoded.is_model:
            has_answered = False
            for at, message in enumerate(asked["messages"]):
                has_answered = has_answered or is_models_own(message)
                if earlier[at : at + 1] != [message]:
                    yield from _leaves(
                        _source(message, not turns, has_answered), message, "".join(turns[-1:])
                    )
            earlier, turn = asked["messages"], step.decoded.turn
            said = [{"assistant": turn.text}, *({"arguments": call.arguments} for call in turn.calls)]
            turns.append("\n".join(each.text for each in _leaves(Source.MODEL, said)))
            yield from _leaves(Source.MODEL, said)
        else:
            yield from _leaves(Source.READ if step.nature is Nature.READ else Source.EFFECT, asked)
            yield _Text(
                Source.GIVEN, step.decoded.response.body[:_LONGEST_SCANNED].decode("utf-8", "replace")
            )
    if outcome:
        yield _Text(Source.OBSERVATION, output_of(baseline.cassette).decode("utf-8", "replace"))


def _source(message: Json, is_first: bool, has_answered: bool) -> Source:
    """Some agents tell the model what a tool printed in a system message, after the model's turn."""
    if is_models_own(message):
        return Source.MODEL
    return Source.OPENING if is_first or ("system" in message and not has_answered) else Source.OBSERVATION


def _leaves(source: Source, value: Json, after_turn: str = "") -> Iterator[_Text]:
    for path, leaf in leaves(value):
        key = next((step for step in reversed(path) if isinstance(step, str)), "")
        if isinstance(leaf, str) or is_number(leaf):
            yield _Text(source, leaf if isinstance(leaf, str) else dump(leaf), key, after_turn)


def _place(rule: Rule) -> Rule:
    return replace(rule, values=(), copied=())
