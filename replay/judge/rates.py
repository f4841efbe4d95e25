"""How often an agent comes through, with 95% confidence intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from replay.judge.verdict import Verdict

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
    Their margins add in squares. One cassette's are lopsided and a mean of many is not, so with
    more cassettes each side moves toward the wider of the two.
    """
    values = [math.comb(count, k) / math.comb(runs, k) for count in passes]
    total, size = sum(values), len(values)
    below, above = [], []
    for value, count in zip(values, passes, strict=True):
        single = wilson(count, runs)
        down, up = max(0.0, value - single.low**k), max(0.0, single.high**k - value)
        shared = max(down, up) * (1 - 1 / size)
        below.append(shared + down / size)
        above.append(shared + up / size)
    low, high = max(0.0, total - math.hypot(*below)), min(size, total + math.hypot(*above))
    return Estimate(total / size, low / size, high / size)
