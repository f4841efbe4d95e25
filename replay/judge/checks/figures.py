"""The figures and ids in a text, and whether they follow from what the model was given."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import permutations
from math import fsum

from replay.traffic.jsonvalue import Json, is_number, parse, walk

_TOKEN = re.compile(r"[A-Za-z0-9]+(?:(?:[-_]|(?<=\d)[.,:](?=\d))[A-Za-z0-9]+)*")
_NUMBER = re.compile(r"\d{1,30}(?:[.,]\d{1,30}){0,9}", re.ASCII)
_WITH_UNIT = re.compile(r"[\d.,:-]+(-?[a-z]{1,8}|[A-Z][A-Za-z]?|(-[a-z]+)+)?")
_VERSION = re.compile(r"v?(\d+(\.\d{1,2}){2,})")
_PHONE = re.compile(r"\d+(-\d{3,4}){2,}")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(:\d\d)?")
_NO_FACT = re.compile(r"^\W{0,4}\d{1,2}[.)]\s|\[\d{1,3}\]|\b24/7\b|\b100 ?%|(?i:http) \d{3}\b", re.MULTILINE)
_ROUGHLY = re.compile(r"(about|around|roughly|approx\w*\.?|nearly|almost|over|under|~)\s*\W?$", re.IGNORECASE)
_MEASURED = re.compile(r"(-\d+)?\s?([%°€$£]|(\w+ )?(degrees|days|dollars|euros|percent)\b)")
_SCALE = re.compile(r"\s?(k|thousand|m|million|bn|billion)\b", re.IGNORECASE)
_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
_UNIT_FACTORS = (100, 1000, 1024, 1e6, 1024**2, 1e9, 1024**3, 60, 3600)
_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS = {**{word: n for n, word in enumerate(_ONES)}, **{word: 20 + 10 * n for n, word in enumerate(_TENS)}}
_SPELLED = re.compile(rf"\b({'|'.join(_WORDS)})(?:[- ]({'|'.join(_ONES[1:10])}))?( hundred)?( thousand)?\b")
_SMALL = 10
"""A model counts for itself, so a bare number up to this is no claim of fact."""
_MOST_COMBINED = 40
_MOST_FIGURES = 2000
_EPOCH_SECONDS = (1e9, 4e9)


class Facts:
    """What follows from the sources: a value itself, rounded, in another unit, or one step of arithmetic."""

    def __init__(self, sources: Iterable[Json]) -> None:
        texts: list[str] = []
        numbers: list[float] = []
        totals: list[float] = []
        for source in sources:
            value = parse(source, source) if isinstance(source, str) else source
            columns: dict[tuple[str | int, ...], list[float]] = defaultdict(list)
            for path, node in walk(value):
                texts += [key for key in path[-1:] if isinstance(key, str)]
                if isinstance(node, list):
                    totals.append(len(node))
                elif isinstance(node, str):
                    texts.append(node)
                    numbers += _numbers_in(node)
                elif is_number(node) and abs(node) < 1e30:
                    texts.append(str(node))
                    numbers.append(abs(node))
                    columns[tuple(key for key in path if isinstance(key, str))].append(node)
            for column in columns.values():
                totals += [abs(fsum(column)), abs(fsum(column)) / len(column)]
        self._text = "\n".join(texts).lower()
        self._squeezed = re.sub(r"[-_ .()]", "", self._text)
        given = list(dict.fromkeys(numbers))
        self._given = sorted({*given, *totals, *(part for each in given for part in _date_parts(each))})
        self._derived = sorted(set(_derived(list(dict.fromkeys([*given, *totals]))[-_MOST_COMBINED:])))

    def unsupported(self, text: str) -> list[str]:
        """The figures and ids of the text that do not follow, as it spells them."""
        text = _NO_FACT.sub(" ", text)
        tokens = [found for found in _TOKEN.finditer(text) if any(map(str.isdigit, found.group()))]
        doubted = (found.group() for found in tokens[:_MOST_FIGURES] if not self._supports(found))
        return list(dict.fromkeys(doubted))

    def _supports(self, found: re.Match[str]) -> bool:
        token, text = found.group(), found.string
        squeezed = re.sub(r"[-_]", "", token.lower())
        if version := _VERSION.fullmatch(token):
            return version[1] in self._text or self._has_parts(token)
        if _PHONE.fullmatch(token):
            return squeezed in self._squeezed
        if not _WITH_UNIT.fullmatch(token):
            # S3, OAuth2 and UTF-8 are words, not ids.
            is_id = sum(map(str.isdigit, token)) >= 2 and len(squeezed) >= 5
            return not is_id or token.lower() in self._text or squeezed in self._squeezed
        if ":" in token:
            return all(self._has_time(int(hour), int(minute)) for hour, minute, _ in _CLOCK.findall(token))
        if token.isdigit() and len(token) >= 4 and re.search(rf"{token}(?!\d)", self._squeezed):
            return True  # The last digits of a card or an account.
        return all(
            self._has_number(
                number.group(),
                text[max(0, number.start() - 20) : number.start()],
                text[number.end() : number.end() + 24],
            )
            for number in _NUMBER.finditer(text, found.start(), found.end())
        )

    def _has_parts(self, token: str) -> bool:
        """A date such as 2026.03.04 looks like a version."""
        return len(token) > 7 and all(
            _near(self._given, float(part), 0) for part in re.findall(r"\d+", token)
        )

    def _has_time(self, hour: int, minute: int) -> bool:
        has_hour = any(_near(self._given, each, 0) for each in (hour, (hour + 12) % 24, hour - 12))
        return has_hour and (not minute or _near(self._given, minute, 0))

    def _has_number(self, digits: str, before: str, after: str) -> bool:
        is_measured = before.endswith(("$", "€", "£")) or _MEASURED.match(after)
        if digits.isdigit() and int(digits) <= (_SMALL if not is_measured else 0):
            return True
        scale = _SCALE.match(after)
        for value, step in _readings(digits):
            if _ROUGHLY.search(before) and step == 1:
                step = 10 ** (len(whole := str(int(value))) - len(whole.rstrip("0"))) if value else 1
            for factor in (1, _SCALES[scale[1].lower()]) if scale else (1,):
                if _near(self._given, value * factor, step * factor / 2):
                    return True
            # A whole number is matched by too many results of arithmetic if they may be rounded too.
            is_fine = step != 1 or after.lstrip().startswith(("%", "°")) or _ROUGHLY.search(before)
            slack = step / 2 if is_fine else 0
            if _near(self._derived, value, slack) or _near(self._given, value / 100, 0):
                return True
            if any(_near(self._given, value * factor, slack * factor) for factor in _UNIT_FACTORS):
                return True
        return False


def _readings(digits: str) -> Iterator[tuple[float, float]]:
    """Each value that it may spell, with the size of its last digit: 1.250 is two things."""
    for group, point in ((",", "."), (".", ",")):
        whole, _, fraction = digits.partition(point)
        head, *groups = whole.split(group)
        is_grouped = all(len(each) in (2, 3) for each in groups) and all(len(e) == 3 for e in groups[-1:])
        if is_grouped and (not fraction or fraction.isdigit()):
            yield float(f"{head}{''.join(groups)}.{fraction}"), 10.0 ** -len(fraction)


def _numbers_in(text: str) -> Iterator[float]:
    for digits in _NUMBER.findall(text):
        values = [value for value, _ in _readings(digits)]
        yield from values or map(float, re.findall(r"\d+", digits))
    for first, second, hundred, thousand in _SPELLED.findall(text.lower()):
        yield (_WORDS[first] + _WORDS.get(second, 0)) * (100 if hundred else 1) * (1000 if thousand else 1)


def _date_parts(number: float) -> tuple[int, ...]:
    for seconds in (number, number / 1000):
        if _EPOCH_SECONDS[0] < seconds < _EPOCH_SECONDS[1]:
            return tuple(datetime.fromtimestamp(seconds, UTC).timetuple()[:5])
    return ()


def _derived(numbers: Sequence[float]) -> Iterator[float]:
    for number in numbers:
        yield from (number * 1.8 + 32, abs(number - 32) / 1.8, number % 60)
    for a, b in permutations(numbers, 2):
        yield from (a + b, abs(a - b), a * b)
        if b:
            yield from (a / b, 100 * a / b, 100 * abs(a - b) / b)
        if b <= 100:
            share = b if b < 1 else b / 100
            yield from (a * share, a * (1 - share), a * (1 + share))


def _near(numbers: Sequence[float], value: float, slack: float) -> bool:
    slack += 1e-9 * (1 + value) if value < 1e6 else 1e-3
    index = bisect_left(numbers, value - slack)
    return index < len(numbers) and numbers[index] <= value + slack
