"""The conditions of an experiment, read against an allow-list. Nothing in them is ever run as code."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from replay.errors import did_you_mean
from replay.staging.experiments.metrics import ALERT, METRICS, Unit
from replay.traffic.text import one_line

MAX_LENGTH = 300
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_SPELLINGS = {"==": "=", "≤": "<=", "≥": ">=", "\N{MULTIPLICATION SIGN}": "*"}
_SHAPE = re.compile(r"([A-Za-z_][\w.]*) ?(?:\(([^()]+)\))? ?(?:(<=|>=|!=|=|<|>|(?i:within)\b) ?(.*))?")
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:e-?[0-9]{1,2})?"
_AMOUNT = re.compile(rf"({_NUMBER}) ?([a-z%]*)")
_RELATIVE = re.compile(rf"(?:({_NUMBER}) ?\* ?)?baseline(?: ?\* ?({_NUMBER}))?(?: ?([+-]) ?(.+))?")
_MILLISECONDS = {"ms": 1.0, "s": 1000.0, "m": 60_000.0, "h": 3_600_000.0}
_UNITS = {
    Unit.SHARE: {"": 1.0, "%": 0.01},
    Unit.MILLISECONDS: {"": 1.0, **_MILLISECONDS},
    Unit.NUMBER: {"": 1.0},
}


@dataclass(frozen=True, slots=True)
class Condition:
    """The metric is compared with `factor` times its baseline, plus `constant`."""

    metric: str
    subject: str = ""
    """A task type, or an alert's name."""
    comparison: str = "="
    constant: float = 1.0
    factor: float | None = None
    within: float | None = None
    """Seconds from the start of the first fault."""

    @property
    def name(self) -> str:
        return f"{self.metric}({self.subject})" if self.subject else self.metric

    def holds(self, value: float, limit: float) -> bool:
        # Sums of the same prices in another order differ in their last digit.
        return _COMPARISONS[self.comparison](limit if math.isclose(value, limit) else value, limit)


@lru_cache(maxsize=1024)
def parse_condition(text: str) -> Condition:
    """Raises ValueError, which says what is wrong."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a condition may have {MAX_LENGTH} characters at most")
    plain = " ".join(text.split())
    for spelling, usual in _SPELLINGS.items():
        plain = plain.replace(spelling, usual)
    if not (found := _SHAPE.fullmatch(plain)):
        raise ValueError(f"{one_line(text)!r} is no condition. Write one such as completion_rate >= 0.95")
    metric, subject = found[1].lower(), (found[2] or "").strip()
    comparison, rest = (found[3] or "").lower(), (found[4] or "").lower()
    if metric not in METRICS:
        hint = did_you_mean(metric, METRICS) or f" The metrics are {', '.join(METRICS)}."
        raise ValueError(f"unknown metric {metric!r}.{hint}")
    unit = METRICS[metric].unit
    if comparison == "within":
        if metric != ALERT:
            raise ValueError(f"only {ALERT} takes `within`")
        return Condition(metric, subject, within=_amount(rest, _MILLISECONDS, "`within`") / 1000)
    if unit is Unit.FLAG:
        if comparison and (comparison not in ("=", "!=") or rest not in ("true", "false")):
            raise ValueError(f"{metric} is {unit.value}. Write {metric} = true")
        return Condition(metric, subject, comparison or "=", float(rest != "false"))
    if not comparison:
        raise ValueError(
            f"{metric} is {unit.value}, so compare it with something, as in {metric} <= baseline"
        )
    if relative := _RELATIVE.fullmatch(rest):
        before, after, sign, amount = relative.groups()
        constant = _amount(amount, _UNITS[unit], metric) * (-1 if sign == "-" else 1) if sign else 0.0
        return Condition(metric, subject, comparison, constant, float(before or 1) * float(after or 1))
    constant = _amount(rest, _UNITS[unit], metric)
    if unit is Unit.SHARE and constant > 1:
        raise ValueError(f"{metric} runs from 0 to 1, so {rest} cannot be meant. Write 0.95 or 95%")
    return Condition(metric, subject, comparison, constant)


def _amount(text: str, units: dict[str, float], owner: str) -> float:
    if not (found := _AMOUNT.fullmatch(text)):
        raise ValueError(f"expected a number, or one such as baseline * 1.2; found {one_line(text)!r}")
    if found[2] not in units:
        problem = f"unknown unit {found[2]!r}" if found[2] else "the unit is missing"
        raise ValueError(f"{problem}: {owner} takes {', '.join(filter(None, units)) or 'a bare number'}")
    return float(found[1]) * units[found[2]]
