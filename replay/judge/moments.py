"""The instant that a date or a time stands for, in any spelling that the masks know."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = re.compile("|".join(_MONTHS))
_EPOCH = re.compile(r"(\d{10})[\d.]*")
_COMPACT = re.compile(r"\A(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?(?: ?(?P<half>[AP])M)?"
    r"(?P<zone>Z| UTC|(?: GMT)?(?P<hours>[+-]\d\d):?(?P<minutes>\d\d)| GMT)?"
)


class Moment(NamedTuple):
    seconds: int
    """Unix time. Without a zone it is read as UTC, and without a date it counts from midnight."""
    has_date: bool = True
    has_zone: bool = True


def moment(text: str, day_first: bool) -> Moment | None:
    """None for a date that no calendar has. `day_first` says how to read `03/04/2024`."""
    if epoch := _EPOCH.fullmatch(text):
        return Moment(int(epoch[1]))
    text = _COMPACT.sub(r"\1-\2-\3 \4:\5:\6", text)
    clock = _CLOCK.search(text)
    rest = _CLOCK.sub(" ", text)
    try:
        midnight = _midnight(rest, day_first) if rest.strip() else 0
    except ValueError:
        return None
    return Moment(
        midnight + (_seconds(clock) if clock else 0), bool(rest.strip()), bool(clock and clock["zone"])
    )


def _midnight(date: str, day_first: bool) -> int:
    numbers = [int(each) for each in re.findall(r"\d+", date)]
    if named := _MONTH.search(date):
        month, (day, year) = _MONTHS.index(named.group()) + 1, numbers
    elif date[:4].isdigit():
        year, month, day = numbers
    elif day_first:
        day, month, year = numbers
    else:
        month, day, year = numbers
    return int(datetime(year, month, day, tzinfo=UTC).timestamp())


def _seconds(clock: re.Match[str]) -> int:
    hour, minute = int(clock["hour"]), int(clock["minute"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "P")
    if zone := clock["hours"]:
        hour, minute = hour - int(zone), minute - int(zone[0] + clock["minutes"])
    return (hour * 60 + minute) * 60 + int(clock["second"] or 0)
