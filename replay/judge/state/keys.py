"""Units and names without their noise. A value that the model wrote or a tool returned is never noise."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from replay.cassette.redact.placeholders import unwrapped
from replay.judge.moments import moment
from replay.judge.state.databases import beyond
from replay.judge.state.words import WORD, Words
from replay.playback.baseline import Baseline
from replay.trace.lines import without_measurements
from replay.trace.volatile import TIME, UUID
from replay.traffic.overlap import shared_ends

_DAY = 24 * 3600
# As people put a time into a file's name.
_STAMP = (
    r"(?<!\d)20\d\d-?[01]\d-?[0-3]\d[-_T]?[0-2]\d[-_]?[0-5]\d(?:[-_]?[0-5]\d(?:[-_.]?\d{1,9})?)?(?![\d:])"
)
_VOLATILE = re.compile(rf"(?P<id>{UUID})|(?P<stamp>{_STAMP})|(?P<time>{TIME})|(?P<hex>\b[0-9a-f]{{7,64}}\b)")
_TOKEN = re.compile(rf"{WORD.pattern}|\W")
_ANYTHING = r"[\s\S]*"
_MOST_TEMPLATES = 200
_MOST_WEIGHED = 50


class Keys:
    """For one run."""

    def __init__(self, baseline: Baseline, recorded: Words, own: Words, commits: Iterable[str]) -> None:
        self._words, self._own, self._commits = recorded, own, tuple(commits)
        self._began = own.trace.cassette.created
        self._given = {value.text for values in baseline.gives.values() for value in values}
        masks = baseline.settings.masks
        self._patterns = [re.compile(pattern) for pattern in (*masks.patterns, *masks.ids)]

    def of(self, unit: str, templates: Sequence[re.Pattern[str]] = ()) -> str:
        unit = unwrapped(unit)
        for pattern in self._patterns:
            unit = pattern.sub("*", unit)
        key = _VOLATILE.sub(self._masked, unit)
        plain = without_measurements(key)
        if plain != key and not self._is_the_models(unit, set(WORD.findall(key)) - set(WORD.findall(plain))):
            key = plain
        return next((template.pattern for template in templates if template.fullmatch(key)), key)

    def _is_the_models(self, unit: str, figures: set[str]) -> bool:
        """One digit turns up in any conversation, so it must be new there, or come with its whole line."""
        recorded, own = self._words, self._own
        said = recorded.tokens.difference("0123456789") | (own.tokens - recorded.tokens)
        return not said.isdisjoint(figures) or unit.strip() in own.said

    def _masked(self, found: re.Match[str]) -> str:
        text, kind = found.group(), found.lastgroup
        if kind == "hex":
            return "<commit>" if any(commit.startswith(text) for commit in self._commits) else text
        if text in self._given or text in self._words.said:
            return text
        when = moment(text, day_first=False) if kind == "time" else None
        if when and when.has_date and abs(when.seconds - self._began) > 2 * _DAY:
            # Not the clock itself, but perhaps worked out from it: its day counts.
            return f"<day {when.seconds // _DAY}>"
        return "<id>" if kind == "id" else "<time>"


def templates_for(first: Sequence[str], second: Sequence[str]) -> tuple[re.Pattern[str], ...]:
    """From the keys of two clean runs: those that only the first has, and those that only the second has."""
    found: dict[str, re.Pattern[str]] = {}
    for one, other in _pairs(beyond(first, second), beyond(second, first)):
        if len(found) < _MOST_TEMPLATES and not any(
            each.fullmatch(one) and each.fullmatch(other) for each in found.values()
        ):
            pattern = _template(one, other)
            found[pattern] = re.compile(pattern)
    return tuple(found.values())


def _pairs(first: Sequence[str], second: Sequence[str]) -> Iterator[tuple[str, str]]:
    waiting = list(second)
    for one in first[: len(second)]:
        other = one if len(first) > _MOST_WEIGHED else max(waiting, key=lambda each: _likeness(one, each))
        yield one, waiting.pop(waiting.index(other) if other is not one else 0)


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, _TOKEN.findall(one[:400]), _TOKEN.findall(other[:400])).ratio()


def _template(one: str, other: str) -> str:
    old, new = _TOKEN.findall(one), _TOKEN.findall(other)
    differing = [(a, b) for a, b in zip(old, new, strict=False) if a != b]
    if len(old) == len(new) and all(WORD.fullmatch(token) for pair in differing for token in pair):
        return "".join(re.escape(a) if a == b else _word_like(a, b) for a, b in zip(old, new, strict=True))
    head, tail = shared_ends(old, new)
    return re.escape("".join(old[:head])) + _ANYTHING + re.escape("".join(old[len(old) - tail :]))


def _word_like(one: str, other: str) -> str:
    """Possessive, so that a long line of such words cannot take exponential time."""
    return r"[\d.]++(?:e-?\d++)?" if "." in one + other else r"\w++"
