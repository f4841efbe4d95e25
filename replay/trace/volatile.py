"""Values that may differ between two runs that do the same thing: ids and times."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from replay.traffic.exchange import Exchange

_HEX = "[0-9a-fA-F]"
UUID = (
    rf"(?<!{_HEX}){_HEX}{{8}}"
    # Without dashes only versions 4 and 7 count, since any MD5 digest has the right length.
    rf"(?:(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}|{_HEX}{{4}}[47]{_HEX}{{3}}[89abAB]{_HEX}{{15}})(?!{_HEX})"
)

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d| UTC| GMT(?:[+-]\d{4})?)?"
_CLOCK = rf"\d{{1,2}}:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?(?: ?[AP]M)?{_ZONE}"
_DATES = (
    r"\d{4}[-/]\d\d[-/]\d\d",
    r"\d{1,2}[/.]\d{1,2}[/.]\d{4}",
    rf"{_MONTH} +{_DAY},? (?:{_CLOCK} )?\d{{4}}",
    rf"{_DAY} {_MONTH},? \d{{4}}",
)
UNIX_TIME = r"(?:1[6-9]|20)\d{8}(?:\d{3}){0,3}(?:\.\d+)?"
"""From 2020 to 2036, in seconds, milliseconds, microseconds or nanoseconds."""
_TIMES = (
    rf"{_WEEKDAY}(?:{'|'.join(_DATES)})(?:(?:T|,? | at ){_CLOCK})?",
    r"20\d{6}T\d{6}Z?",
    rf"(?=\d{{1,2}}:\d\d:){_CLOCK}",
    UNIX_TIME,
)
TIME = rf"(?<![0-9.])(?=[0-9A-Z])(?:{'|'.join(_TIMES)})(?![0-9])"

VOLATILE = re.compile(f"{UUID}|{TIME}")

# Trying these patterns at every character is ten times slower than finding where they can begin.
_TIME_START = re.compile(
    r"[0-9ADFJMNOSTW](?<![0-9.].)"
    r"(?=\d{3}[-/]\d|\d?[/.]\d\d?[/.]\d|\d?:\d\d:|\d{7}[\dT]|\d?(?:[a-z]{2})? [A-Z]|[a-z]{2,8}[.,]? +[\dA-Z])"
)
_HEX_AS_ZERO = bytes(ord("0" if re.match(_HEX, chr(each)) else "-") for each in range(256))
_UUID_START = re.compile(rb"-00000000(?=-0000-|0{24}-)")


def volatile_starts(text: str) -> list[int]:
    """Each offset at which an id or a time begins, and a few others, in no order."""
    outline = f"-{text}-".encode("ascii", "replace").translate(_HEX_AS_ZERO)
    ids = [found.start() for found in _UUID_START.finditer(outline)]
    return ids + [found.start() for found in _TIME_START.finditer(text)]


def matches_from(pattern: re.Pattern[str], text: str, starts: Iterable[int]) -> Iterator[re.Match[str]]:
    """As `pattern.finditer`, if no match can begin elsewhere."""
    done = 0
    for start in sorted(starts):
        if start >= done and (found := pattern.match(text, start)):
            yield found
            done = found.end()


def without_volatile(text: str, mark: str = "*") -> str:
    pieces, done = [], 0
    for found in matches_from(VOLATILE, text, volatile_starts(text)):
        pieces.append(text[done : found.start()])
        done = found.end()
    return mark.join([*pieces, text[done:]])


def given_values(exchanges: Iterable[Exchange], inputs: Iterable[str]) -> tuple[str, ...]:
    """The ids and times in the agent's arguments and environment that its requests go on to hold."""
    unseen = {value for text in inputs for value in VOLATILE.findall(text)}
    seen: set[str] = set()
    for request in (exchange.request for exchange in exchanges):
        url = unquote(request.url)
        seen |= {value for value in unseen - seen if value in url or value.encode() in request.body}
    return tuple(sorted(seen))
