"""How often an agent comes through, with 95% confidence intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from replay.comparison.verdict import Verdict

PASSING = (Verdict.RECOVERED, Verdict.SAME, Verdict.NOT_FIRED)
_Z = 1.959964


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Level:
    """The runs of one fault at one rate, over all the cassettes."""

    fault: str
    rate: float
    verdicts: dict[Verdict, int]
    fired: int
    recovery: Estimate | None
    """Of the runs that met the fault, the share that recovered. None if no run met it."""
    pass_k: dict[int, Estimate]
    """By k, the chance that k runs of a cassette all pass."""
    fails: bool


def wilson(successes: int, runs: int) -> Estimate:
    """Wilson's score interval, which stays honest at 0 of n and at n of n."""
    share, spread = successes / runs, _Z**2 / runs
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return Estimate(share, min(share, max(0.0, centre - half)), max(share, min(1.0, centre + half)))


def pass_to_the(k: int, passes: Sequence[int], runs: int) -> Estimate:
    """The mean over the cassettes, of which each passed so many of `runs`.

    Each one's value is the unbiased C(c, k) / C(n, k), and its bounds are Wilson's to the power k.
    Their margins add in squares, as those of independent estimates do.
    """
    values = [math.comb(count, k) / math.comb(runs, k) for count in passes]
    pairs = [(value, wilson(count, runs)) for value, count in zip(values, passes, strict=True)]
    below = math.hypot(*(max(0.0, value - single.low**k) for value, single in pairs))
    above = math.hypot(*(max(0.0, single.high**k - value) for value, single in pairs))
    total, size = sum(values), len(values)
    return Estimate(total / size, max(0.0, total - below) / size, min(size, total + above) / size)
