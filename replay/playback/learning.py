"""The noise that runs with no fault show.

A difference is noise only if the runs differ among themselves. If they agree, the agent has changed.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from replay.playback.baseline import Baseline
from replay.playback.canonical import is_models_own
from replay.playback.masks import Masks
from replay.playback.noise import MARK, Level, bag, items_in, labelled
from replay.playback.recognising import Rules, recognised, rule_at
from replay.traffic.jsonvalue import Json, dump, is_number
from replay.traffic.noise import Kind, Noise, Rule

_NUMBER = r"\d+(?:\.\d+)?(?:e-\d+)?"
_TOKEN = re.compile(rf"{_NUMBER}(?=(?:m?s|[kKMG]i?B)?(?![\w-]))|[\w-]+|\S")
_UNIT = re.compile(r" ?(?:ms|s|secs?|seconds|tokens)\b")
_PATH = re.compile(r"[\w./-]{0,400}[./][\w.-]{1,255}/?(?::.*)?")
_MOST_PASSES = 3
_SHORTEST_NAME = 4


@dataclass(frozen=True)
class Learned:
    noise: Noise
    is_in_doubt: bool
    """The runs agree on an order that the recording lacks, which a few more may show to be chance."""


class _Token(NamedTuple):
    text: str
    start: int
    end: int
    is_masked: bool = False
    fixed_by: Rule | None = None
    """The rule that finds it, if that does not let it vary yet."""


def learned(baseline: Baseline, seen: Sequence[Sequence[Json]], are_apart: bool) -> Learned:
    """Each of `seen` is a read, a model call or the output: as recorded, and then as each run had it.

    Unless the runs were apart, one may have changed what the next one read, and a number proves nothing.
    """
    noise, is_in_doubt = baseline.noise, False
    # An order shows only once the values in it are masked, and the reverse.
    for _ in range(_MOST_PASSES):
        learner = _Learner(Masks(baseline.settings.masks, noise), are_apart)
        for versions in seen:
            learner.compare("", versions)
        is_in_doubt, before, noise = learner.is_in_doubt, noise, learner.rules.learned()
        if noise == before:
            break
    return Learned(noise if noise == baseline.noise else recognised(baseline, noise), is_in_doubt)


class _Learner:
    def __init__(self, masks: Masks, learns_numbers: bool) -> None:
        self._learns_numbers = learns_numbers
        self.rules = Rules(masks.noise)
        self.is_in_doubt = False
        self._masks, self._marker = masks, masks.marker
        self._compare_texts = cache(self._texts)
        self._tokens = cache(self._tokens_of)

    def compare(self, key: str, versions: Sequence[Json]) -> None:
        recorded = versions[0]
        if all(each == recorded for each in versions) or (key == "messages" and is_models_own(recorded)):
            return
        if isinstance(recorded, dict):
            for name in recorded:
                self.compare(
                    name, [each[name] for each in versions if isinstance(each, dict) and name in each]
                )
        elif isinstance(recorded, list):
            self._lists(
                key, [each for each in versions if isinstance(each, list) and len(each) == len(recorded)]
            )
        elif isinstance(recorded, str):
            self._compare_texts(
                key, tuple(self._masks.plain(each) for each in versions if isinstance(each, str))
            )
        elif is_number(recorded):
            self._compare_texts(key, tuple(dump(each) for each in versions if is_number(each)))

    def _lists(self, key: str, versions: Sequence[list[Json]]) -> None:
        marker = self._marker
        parts = [[marker.alike(marker.marked(item, key=key).value) for item in each] for each in versions]
        moved = {at for each in _reordered(parts) for at, part in enumerate(each) if part != parts[0][at]}
        if key != "messages":
            self._order("list", parts)
        elif moved and self._is_chance(parts):
            # Those in between may have stayed in place by chance.
            between = range(min(moved), max(moved) + 1)
            if not any(is_models_own(versions[0][at]) or "result" in versions[0][at] for at in between):
                self.rules.unordered.update(bag("message", [parts[0][at]]) for at in between)
        for at, items in enumerate(zip(*versions, strict=True)):
            if at not in moved:
                self.compare(key, items)

    def _texts(self, key: str, versions: tuple[str, ...]) -> None:
        self._order("lines", [self._marker.lines_of(each, key) for each in versions])
        recorded, *runs = (labelled(key, each).split("\n") for each in versions)
        pairings = [self._paired(recorded, each) for each in runs]
        for at, line in enumerate(recorded):
            others = [each[at] for each in pairings if at in each]
            if any(other != line for other in others):
                words = [items_in(each) for each in (line, *others)]
                if _reordered(words):
                    skipped = len(items_in(labelled(key, ""))) * ("\n" not in versions[0])
                    self._order("words", [each[skipped:] for each in words])
                else:
                    self._values(line, others)

    def _order(self, level: Level, parts: Sequence[list[str]]) -> None:
        if not (others := _reordered(parts)):
            return
        moved = (part for each in others for part, old in zip(each, parts[0], strict=True) if part != old)
        # A folder lists its files in the order of its file system, which is the same for every run.
        if (level != "words" and all(map(_PATH.fullmatch, moved))) or self._is_chance(parts):
            self.rules.unordered.add(bag(level, parts[0]))

    def _is_chance(self, parts: Sequence[list[str]]) -> bool:
        orders = {tuple(each) for each in parts[1:] if sorted(each) == sorted(parts[0])}
        self.is_in_doubt |= len(orders) == 1
        return len(orders) > 1

    def _values(self, line: str, others: Sequence[str]) -> None:
        tokens = self._tokens(line)
        runs = [each for each in map(self._tokens, others) if len(each) == len(tokens)]
        differing = {at for each in runs for at, token in enumerate(each) if token.text != tokens[at].text}
        edges = [token for at, token in enumerate(tokens) if token.is_masked or at in differing]
        for at in sorted(differing):
            token, values = tokens[at], [each[at].text for each in runs]
            kind = _kind(line, token, values)
            if len(set(values)) < 2 or (kind is Kind.NUMBER and not self._learns_numbers):
                continue
            if token.fixed_by and not token.fixed_by.before:
                self.rules.add(token.fixed_by, token.text)
            elif (token.fixed_by or not token.is_masked) and kind:
                low = max((each.end for each in edges if each.end <= token.start), default=0)
                high = min((each.start for each in edges if each.start >= token.end), default=len(line))
                self.rules.add(rule_at(kind, line, token.start, token.end, (low, high)), token.text)

    def _paired(self, recorded: Sequence[str], run: Sequence[str]) -> dict[int, str]:
        """For each recorded line, the run's that is most like it."""
        likenesses: tuple[Callable[[str], Hashable], ...] = (
            str,
            lambda line: tuple(MARK if each.is_masked else each.text for each in self._tokens(line)),
            lambda line: tuple(sorted(items_in(line))),
            lambda line: tuple(each.text if _is_wording(each) else MARK for each in self._tokens(line)),
            lambda line: len(self._tokens(line)),
        )
        pairs: dict[int, str] = {}
        for likeness in likenesses:
            waiting: dict[Hashable, deque[str]] = defaultdict(deque)
            for line in run:
                waiting[likeness(line)].append(line)
            for at, line in enumerate(recorded):
                if at not in pairs and (alike := waiting[likeness(line)]):
                    pairs[at] = alike.popleft()
            run = [line for each in waiting.values() for line in each]
        return pairs

    def _tokens_of(self, line: str) -> list[_Token]:
        masked = [_Token(line[start:end], start, end, True) for start, end in self._masks.known(line)]
        masked += [
            _Token(line[start:end], start, end, True, rule if role == "fixed" else None)
            for start, end, role, rule in self._marker.sightings(line)
        ]
        tokens: list[_Token] = []
        done = 0
        for each in sorted(masked, key=lambda token: token.start):
            if each.start >= done:
                tokens += [*_plain_tokens(line, done, each.start), each]
                done = each.end
        return [*tokens, *_plain_tokens(line, done, len(line))]


def _plain_tokens(line: str, start: int, end: int) -> Iterator[_Token]:
    return (_Token(found[0], *found.span()) for found in _TOKEN.finditer(line, start, end))


def _is_wording(token: _Token) -> bool:
    return not token.is_masked and not any(map(str.isdigit, token.text))


def _reordered(parts: Sequence[list[str]]) -> list[list[str]]:
    return [each for each in parts[1:] if each != parts[0] and sorted(each) == sorted(parts[0])]


def _kind(line: str, token: _Token, runs: Sequence[str]) -> Kind | None:
    """None for a small count or for other wording: that is an agent which does different things."""
    values = [token.text, *runs]
    if all(re.fullmatch(_NUMBER, each) for each in values):
        is_count = all(each.isdigit() and len(each) < 3 for each in values)
        return None if is_count and not _UNIT.match(line, token.end) else Kind.NUMBER
    fits = min(map(len, values)) >= _SHORTEST_NAME
    is_random = any(map(str.isdigit, "".join(values))) or len(set(values)) > 2
    return Kind.NAME if fits and is_random and all(re.fullmatch(r"[\w-]+", each) for each in values) else None
