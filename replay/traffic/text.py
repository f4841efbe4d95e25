"""Recorded text, made safe and short enough to show."""

import re
from collections.abc import Iterable, Sequence

# Control characters, the marks that reverse text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text with everything that a terminal would act on spelled out. Tabs and newlines stay."""
    return _UNPRINTABLE.sub(lambda found: found.group().encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(text[: 20 * width].split())
    return line if len(line) <= width else f"{line[: width - 3]}..."


def whole_words(words: Iterable[str]) -> re.Pattern[str]:
    """Finds any of them, but not inside a longer name or number."""
    either = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(rf"(?<![^\W_])(?<!\d\.)(?:{either})(?![^\W_]|\.\d)")


def listed(names: Sequence[str], most: int = 5) -> str:
    more = len(names) - most
    return ", ".join(one_line(name) for name in names[:most]) + f" and {more:,} more" * (more > 0)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def tally(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts)


def times(count: int) -> str:
    return {0: "never", 1: "once", 2: "twice"}.get(count, f"{count} times")
