"""What the price list knows of a model. An unknown price is None, never zero."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from replay.settings.prices import Price
from replay.traffic.conversation import Usage

DEFAULT_WINDOW = 128_000
BYTES_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class Bill:
    """What a run's model calls used, each with its model."""

    items: tuple[tuple[str, Usage], ...]

    @property
    def tokens(self) -> int:
        return sum(usage.input_tokens + usage.output_tokens for _, usage in self.items)

    def dollars(self, own: Mapping[str, Price] | None) -> tuple[float, str]:
        """The least that it cost, and why it may have been more."""
        costs = [(model, price(model, usage, own)) for model, usage in self.items if usage != Usage()]
        unpriced = next((f"the price of {model} is not known" for model, cost in costs if cost is None), "")
        return sum(cost or 0 for _, cost in costs), self.gap or unpriced

    @property
    def gap(self) -> str:
        return "an answer did not state its usage" * any(usage == Usage() for _, usage in self.items)


def price(model: str, usage: Usage, own: Mapping[str, Price] | None = None) -> float | None:
    """In US dollars. The user's own prices come first: the model's very name, then the first glob to fit."""
    own = own or {}
    fitting = (rate for glob, rate in own.items() if fnmatchcase(model.lower(), glob.lower()))
    if rate := own.get(model) or next(fitting, None):
        return (usage.input_tokens * rate.input + usage.output_tokens * rate.output) / 1e6
    return _listed_price(model, usage)


@lru_cache(maxsize=4096)
def _listed_price(model: str, usage: Usage) -> float | None:
    """From the list that genai-prices ships; nothing is fetched."""
    import genai_prices

    counts = genai_prices.Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    try:
        return float(genai_prices.calc_price(counts, model).total_price)
    except LookupError:
        return None


@lru_cache(maxsize=256)
def context_window(model: str) -> int:
    import genai_prices

    try:
        known = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model).model
    except LookupError:
        return DEFAULT_WINDOW
    return known.context_window or DEFAULT_WINDOW
