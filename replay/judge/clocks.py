"""Whether the time between two runs explains why the agent worked out another date or time.

The agent's rule is unknown, and so is its time zone. Each doubt is settled in the agent's favour.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from replay.judge.moments import Moment, moment
from replay.traffic.cassette import Cassette

DAY = 86_400
_WEEK = 7 * DAY
# A client of a shared server has a clock of its own, and may read it before its first request.
_SLACK = 60
_ROUNDINGS = (3600, 1800, 900, 600, 300, 60, 1)
# In nearly every zone, days and hours begin on one of these marks.
_HALF_HOUR = 1800
_DAYS_OFF = 5 * DAY
_LONGEST_MONTH, _LONGEST_QUARTER, _LONGEST_YEAR = 36 * DAY, 97 * DAY, 371 * DAY
_DUE_DAYS = frozenset({28, 29, 30, 31, 1, 2, 3, 14, 15, 16})


class Period(NamedTuple):
    """When a run took place, in Unix time."""

    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Clocks:
    recorded: Period
    run: Period

    @classmethod
    def of(cls, recorded: Cassette, run: Cassette) -> "Clocks":
        return cls(_period(recorded), _period(run))

    def explain(self, old: str, new: str, damage: Collection[float] = ()) -> bool:
        """`damage` holds the seconds by which faults have moved a date or a duration."""
        readings = [(moment(old, day_first), moment(new, day_first)) for day_first in (True, False)]
        verdicts = [after and self._explain(before, after, damage) for before, after in readings if before]
        return any(verdicts) or not verdicts

    def _explain(self, old: Moment, new: Moment, damage: Collection[float]) -> bool:
        moved, rounding = new.seconds - old.seconds, _rounding(old, new)
        shifts = [sign * each for each in damage for sign in (1, -1) if abs(each) > _SLACK]
        if not (old.has_date and new.has_date):
            # A time of day may be a duration as well, so only the damage itself tells against it.
            return not moved or all((moved - each) % DAY for each in shifts)
        if not moved or self._keeps_pace(moved, rounding):
            return True
        if not self.recorded.start:
            return moved not in shifts
        is_exact = old.has_zone and rounding < DAY
        if self.recorded.start // _HALF_HOUR == self.run.end // _HALF_HOUR:
            is_other_zone = abs(moved) <= DAY and not is_exact
            # The clock may have been read before the run began, or rounded up from any point.
            is_in_step = 0 < moved <= max(rounding, self.run.end - self.recorded.start)
            is_possible = is_other_zone or is_in_step or self._is_past(old, new)
            return is_possible and not self._follows(moved, rounding, shifts)
        if not is_exact and self._lag(moved) < 2 * DAY:
            return True
        # Zones and weekends move a date by days, which would often match a small damage by chance.
        telling = [each for each in shifts if is_exact or abs(each) >= _WEEK or each == moved]
        if self._follows(moved, rounding, telling):
            return False
        is_overdue = old.seconds < self.run.start and abs(new.seconds - self.run.start) <= _DAYS_OFF
        return self._lag(moved) <= self._leeway(old, new) or is_overdue or self._is_past(old, new)

    def _keeps_pace(self, moved: float, rounding: int) -> bool:
        """Whether a clock that is read to this precision can have moved so far between the runs."""
        slack = _SLACK if rounding <= _SLACK else 0
        least = (self.run.start // rounding - self.recorded.end // rounding) * rounding
        most = (self.run.end // rounding - self.recorded.start // rounding) * rounding
        return least - slack <= moved <= most + slack

    def _follows(self, moved: int, rounding: int, shifts: Collection[float]) -> bool:
        return any(moved == each or self._keeps_pace(moved - each, rounding) for each in shifts)

    def _lag(self, moved: int) -> float:
        """How far the value has fallen behind the clock, or run ahead of it."""
        return max(self.run.start - self.recorded.end - moved, moved - self.run.end + self.recorded.start)

    def _leeway(self, old: Moment, new: Moment) -> float:
        """The lag that a calendar rule can cause, if both dates look like the outcome of one."""
        before, after = time.gmtime(old.seconds), time.gmtime(new.seconds)
        is_same_day = abs(before.tm_mday - after.tm_mday) <= 1 or {before.tm_mday, after.tm_mday} <= _DUE_DAYS
        months = round((new.seconds - old.seconds) / (365.25 * DAY / 12))
        if is_same_day:
            return _LONGEST_MONTH if months % 3 else _LONGEST_QUARTER if months % 12 else _LONGEST_YEAR
        if round((new.seconds - old.seconds) / DAY) % 7 == 0:
            return _LONGEST_MONTH
        # The longer a count of working days, the more holidays it may meet.
        return _DAYS_OFF + min(abs(old.seconds - self.recorded.start) / 10, _DAYS_OFF)

    def _is_past(self, old: Moment, new: Moment) -> bool:
        """Such as the time of a file or of the agent's last run: not round, and never ahead of the clock."""
        zone = 0 if old.has_zone else DAY
        is_behind = old.seconds <= self.recorded.end + zone and new.seconds <= self.run.end + zone
        return is_behind and old.seconds < new.seconds and _rounding(old, new) == 1


def _period(run: Cassette) -> Period:
    ends = [run.outcome.duration if run.outcome else 0, *(exchange.ended for exchange in run.exchanges)]
    return Period(run.created, run.created + max(ends))


def _rounding(old: Moment, new: Moment) -> int:
    """The same time of day on both sides makes them mere dates."""
    moved = new.seconds - old.seconds
    if moved % DAY == old.seconds % 60 == 0:
        return DAY
    # A full hour in one zone is a full quarter of an hour in any other.
    return next(each for each in _ROUNDINGS if moved % each == old.seconds % min(each, 900) == 0)
