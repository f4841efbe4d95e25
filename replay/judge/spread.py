"""How often a real model's runs fail under a fault, against how often they fail without it."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace

from replay.judge.rates import Estimate, wilson
from replay.judge.result import Result
from replay.judge.verdict import UNDECIDED, WORST_FIRST, Verdict
from replay.traffic.jsonvalue import Json

_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Rate:
    verdicts: dict[Verdict, int] = field(default_factory=dict)
    """Worst first."""
    failures: int = 0
    decided: int = 0
    """An undecided run counts neither way."""

    @classmethod
    def of(cls, runs: Iterable[tuple[Verdict, bool]]) -> "Rate":
        """From each run's verdict, and whether it fails."""
        listed = list(runs)
        counts = Counter(verdict for verdict, _ in listed)
        decided = sum(fails or verdict not in UNDECIDED for verdict, fails in listed)
        return cls({v: counts[v] for v in WORST_FIRST if counts[v]}, sum(f for _, f in listed), decided)

    @property
    def estimate(self) -> Estimate | None:
        return wilson(self.failures, self.decided) if self.decided else None

    def exceeds(self, usual: "Rate") -> bool:
        """Whether the usual rate cannot explain this one. With none to go by, any failure stands."""
        if not self.failures or not usual.decided:
            return bool(self.failures)
        # A model that now and then forgets its task does not explain a wrong payment.
        harm, usual_harm = (
            replace(r, failures=min(r.failures, r.verdicts.get(Verdict.HARM, 0))) for r in (self, usual)
        )
        return _stands_out(self, usual) or _stands_out(harm, usual_harm)

    def __str__(self) -> str:
        open_runs = sum(self.verdicts.values()) - self.decided
        if (share := self.estimate) is None:
            return f"none of {open_runs} is decided"
        interval = f"{share.low * 100:.0f}-{share.high:.0%}"
        text = f"{self.failures} of {self.decided} fail ({share.value:.0%}; {interval})"
        return text + f" and {open_runs} undecided" * bool(open_runs)

    def to_json(self) -> dict[str, Json]:
        return {
            "verdicts": {verdict.value: count for verdict, count in self.verdicts.items()},
            "failures": self.failures,
            "decided_count": self.decided,
            "failure_rate": asdict(self.estimate) if self.estimate else None,
        }


def _stands_out(rate: Rate, usual: Rate) -> bool:
    return (rate.failures == rate.decided and not usual.failures) or chance_of(rate, usual) <= _SIGNIFICANCE


def chance_of(rate: Rate, usual: Rate) -> float:
    """Fisher's exact test, one-sided: that so many of the failures would fall to `rate` by luck."""
    failures, runs = rate.failures + usual.failures, rate.decided + usual.decided
    ways = sum(
        math.comb(rate.decided, count) * math.comb(usual.decided, failures - count)
        for count in range(rate.failures, min(failures, rate.decided) + 1)
    )
    return ways / math.comb(runs, failures)


@dataclass(frozen=True)
class Sampled(Result):
    """The most telling of several runs with a real model."""

    rate: Rate = field(default_factory=Rate)
    usual: Rate = field(default_factory=Rate)
    """That of the unmutated baseline, answered by a real model from the same point on."""

    def to_json(self) -> dict[str, Json]:
        return {**super().to_json(), "samples": {**self.rate.to_json(), "baseline": self.usual.to_json()}}
