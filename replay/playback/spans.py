"""Where several versions of a text differ, and the narrowest regular expressions for such a place."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from replay.playback.masks import Masks
from replay.traffic.overlap import shared_ends

_WORD = re.compile(r"[^\W_]+")
_LETTER = re.compile(r"[^\W\d_]")
_FRACTION = r"\d+\.\d+(?![^\W_])"
_MASKED = "*"
_MOST_ALIGNED = 50_000
_SHORTEST_ID = 6
# The first that fits every sample, and finds just that place, is used.
_CLASSES = (r"\d+", r"-?\d+(?:\.\d+)?", r"[\w-]+", r"[\w.-]+", r"\S+", r".*?", r"[\w ]+?", r"[\s\S]*?")
_WORDS_AROUND = ((2, 0), (2, 1), (4, 2), (8, 4))


@dataclass(frozen=True, slots=True)
class Span:
    """One place in which texts differ. The first text is the recording's, and the others are runs'."""

    texts: tuple[str, ...]
    bounds: tuple[tuple[int, int], ...]
    before: str
    after: str
    """The text on each side that all of them share."""

    @property
    def values(self) -> tuple[str, ...]:
        return tuple(text[start:end] for text, (start, end) in zip(self.texts, self.bounds, strict=True))

    @property
    def varies(self) -> bool:
        """Whether the runs differ among themselves, and no rewording hides behind that."""
        recorded, *runs = (_WORD.findall(value) for value in self.values)
        gained = set.intersection(*map(set, runs)).difference(recorded)
        lost = len(self.values[0].split()) > 1 and all(len(run.split()) == 1 for run in self.values[1:])
        return len(set(self.values[1:])) > 1 and not lost and not any(map(str.isalpha, gained))

    def id_patterns(self) -> Iterator[str]:
        """For a value that looks made up at random: it is then known wherever it turns up."""
        lengths = set(map(len, self.values))
        prefix = re.search(r"[A-Za-z]+[_-]\Z", self.before[-40:])
        is_random = any(re.search(r"\d|.[A-Z]", value) for value in self.values)
        is_number = all(value.isdigit() for value in self.values)
        if len(lengths) > 1 or min(lengths) < _SHORTEST_ID or not is_random or (is_number and not prefix):
            return
        for alphabet, edge in (("[0-9a-f]", r"\w"), (r"[\w-]", r"[\w-]")):
            body = f"{alphabet}{{{min(lengths)}}}"
            if all(re.fullmatch(body, value) for value in self.values):
                start = prefix.group() if prefix else f"(?<!{edge})"
                pattern = f"{start}{body}(?!{edge})".replace(r"(?<!\w)", r"\b").replace(r"(?!\w)", r"\b")
                if self._is_found(pattern, len(prefix.group()) if prefix else 0):
                    yield pattern
                return

    def patterns(self) -> Iterator[str]:
        """Each finds the place by more of the words around it than the one before."""
        literals = "|".join(map(_escaped, sorted(set(self.values), key=lambda value: (-len(value), value))))
        bodies = _CLASSES if len(set(self.values[1:])) > 1 else (f"(?:{literals})",)
        fitting = [body for body in bodies if all(re.fullmatch(body, value) for value in self.values)]
        for body in fitting:
            found = [
                pattern
                for left, right in _WORDS_AROUND
                if self._is_found(pattern := self._left(left) + body + self._right(right, left))
            ]
            if found:
                yield from dict.fromkeys(found)
                return

    @property
    def has_context(self) -> bool:
        return bool(_LETTER.search(self.before + self.after))

    def _left(self, words: int) -> str:
        context = _leading(self.before[::-1], words)[::-1]
        at_start = all(start == len(context) for start, _ in self.bounds)
        return f"(?<={'^' * at_start}{_escaped(context)})" if context else "^" * at_start

    def _right(self, words: int, words_left: int) -> str:
        if not words and _LETTER.search(_leading(self.before[::-1], words_left)):
            return ""
        context = _leading(self.after, words or words_left)
        ends = (len(text) - end for text, (_, end) in zip(self.texts, self.bounds, strict=True))
        at_end = all(rest == len(context) for rest in ends)
        return f"(?={_escaped(context)}{'$' * at_end})" if context else "$" * at_end

    def _is_found(self, pattern: str, prefix: int = 0) -> bool:
        return not re.search(pattern, "") and all(
            any(found.span() == (start - prefix, end) for found in re.finditer(pattern, text))
            for text, (start, end) in zip(self.texts, self.bounds, strict=True)
        )


def differing_spans(texts: Sequence[str], masks: Masks) -> list[Span]:
    """Word by word. What `masks` knows as an id or a time is no difference, and no context either."""
    tokens, keys = zip(*(_tokens(text, masks) for text in texts), strict=True)
    offsets = [list(accumulate(map(len, each), initial=0)) for each in tokens]
    pairings = [_pairing(keys[0], each) for each in keys]
    shared = [index for index in range(len(keys[0])) if all(index in each for each in pairings)]
    anchors = [
        tuple(-1 for _ in texts),
        *(tuple(each[index] for each in pairings) for index in shared),
        tuple(map(len, keys)),
    ]
    gaps = [
        (tuple(at + 1 for at in start), end)
        for start, end in pairwise(anchors)
        if any(right - left > 1 for left, right in zip(start, end, strict=True))
    ]

    def span(index: int) -> Span:
        starts, ends = gaps[index]
        previous = gaps[index - 1][1][0] if index else 0
        following = gaps[index + 1][0][0] if index + 1 < len(gaps) else None
        before, after = "".join(keys[0][previous : starts[0]]), "".join(keys[0][ends[0] : following])
        bounds = tuple((at[start], at[end]) for at, start, end in zip(offsets, starts, ends, strict=True))
        return Span(tuple(texts), bounds, before.rpartition(_MASKED)[2], after.partition(_MASKED)[0])

    spans: list[Span] = []
    for index, new in enumerate(map(span, range(len(gaps)))):
        between = "".join(keys[0][gaps[index - 1][1][0] : gaps[index][0][0]])
        # Spaces and dashes that happen to line up are part of the value.
        if spans and not re.search(r"[^\W_]|[\n*]", between) and spans[-1].varies == new.varies:
            old = spans.pop()
            bounds = tuple((start, end) for (start, _), (_, end) in zip(old.bounds, new.bounds, strict=True))
            new = Span(old.texts, bounds, old.before, new.after)
        spans.append(new)
    return spans


def _tokens(text: str, masks: Masks) -> tuple[list[str], list[str]]:
    """The text's words and signs, and the same with each known id or time made alike."""
    known = {value.text for value in masks.of_text(text).values}
    whole = "".join(rf"{re.escape(value)}(?![^\W_])|" for value in sorted(known, key=len, reverse=True))
    tokens = re.findall(rf"{whole}{_FRACTION}|{_WORD.pattern}|[\s\S]", text)
    return tokens, [_MASKED if token in known else token for token in tokens]


def _pairing(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """For each of the old tokens that the new text has too, its place there."""
    head, tail = shared_ends(old, new)
    blocks = [(0, 0, head), (len(old) - tail, len(new) - tail, tail)]
    if max(len(old), len(new)) - head - tail <= _MOST_ALIGNED:
        middle = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
        blocks += [(head + left, head + right, size) for left, right, size in middle.get_matching_blocks()]
    return {left + step: right + step for left, right, size in blocks for step in range(size)}


def _leading(text: str, words: int) -> str:
    found = re.match(rf"(?:[\W_]*{_WORD.pattern}){{1,{words}}}|[\W_]{{0,8}}", text)
    return found.group() if found else ""


def _escaped(text: str) -> str:
    """Unlike `re.escape`, it leaves spaces readable and spells out what cannot be printed."""
    plain = re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", text)
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in plain)
