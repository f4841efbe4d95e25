"""What the price list knows of a model. An unknown price is None, never zero."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Self

from replay.settings.prices import Price
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.conversation import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

DEFAULT_WINDOW = 128_000
BYTES_PER_TOKEN = 4

# OpenRouter's suffixes that pick a route, and no other model.
_ROUTE = re.compile(r":(nitro|floor|exacto|online)$")


@dataclass(frozen=True, slots=True)
class Model:
    name: str = ""
    url: str = field(default="", compare=False)
    """Where it is asked, since one id has another price at each provider."""

    @classmethod
    def of(cls, decoded: Decoded) -> Self:
        return cls(decoded.model, decoded.request.url.partition("?")[0])


@dataclass(frozen=True, slots=True)
class Bill:
    """What a run's model calls used, each with its model."""

    items: tuple[tuple[Model, Usage], ...]

    @property
    def tokens(self) -> int:
        return sum(usage.input_tokens + usage.output_tokens for _, usage in self.items)

    def dollars(self, own: Mapping[str, Price] | None) -> tuple[float, str]:
        """The least that it cost, and why it may have been more."""
        costs = [(model.name, price(model, usage, own)) for model, usage in self.items if usage != Usage()]
        unpriced = next((f"the price of {name} is not known" for name, cost in costs if cost is None), "")
        return sum(cost or 0 for _, cost in costs), self.gap or unpriced

    @property
    def gap(self) -> str:
        return "an answer did not state its usage" * any(usage == Usage() for _, usage in self.items)


def price(model: Model, usage: Usage, own: Mapping[str, Price] | None = None) -> float | None:
    """In US dollars. The user's own prices come first: the model's very name, then the first glob to fit."""
    own = own or {}
    fitting = (rate for glob, rate in own.items() if fnmatchcase(model.name.lower(), glob.lower()))
    if rate := own.get(model.name) or next(fitting, None):
        return (usage.input_tokens * rate.input + usage.output_tokens * rate.output) / 1e6
    return _listed_price(model.name, model.url, usage)


def context_window(model: Model) -> int:
    return _listed_window(model.name, model.url) or DEFAULT_WINDOW


@lru_cache(maxsize=4096)
def _listed_price(name: str, url: str, usage: Usage) -> float | None:
    return next((float(each.total_price) for each in _listings(name, url, usage)), None)


@lru_cache(maxsize=256)
def _listed_window(name: str, url: str) -> int | None:
    """The list has many a reseller's price without a window, which the model's maker then gives."""
    asked = ((name, url), (name.rpartition("/")[2].partition(":")[0], ""))
    windows = (each.model.context_window for pair in asked for each in _listings(*pair, Usage(1, 1)))
    return next(filter(None, windows), None)


def _listings(name: str, url: str, usage: Usage) -> Iterator["PriceCalculation"]:
    """From the list that genai-prices ships, the likeliest first. Nothing is fetched."""
    import genai_prices

    counts = genai_prices.Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    for providers in _providers(name, url):
        found = []
        for provider in providers:
            with suppress(LookupError):
                found.append(genai_prices.calc_price(counts, _ROUTE.sub("", name), provider_id=provider))
        # Where the id leaves the provider open, a cap on money errs on the safe side.
        yield from sorted(found, key=lambda each: each.total_price, reverse=True)


def _providers(name: str, url: str) -> list[tuple[str | None, ...]]:
    """Groups of equally likely ones. None is the maker, whom the list tells by the name."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return [(get_snapshot().find_provider(None, None, url).id,), (None,)]
    except LookupError:
        # A gateway, or Replay itself as the base URL: only the id can tell.
        return [("groq", "openrouter"), (None,), ("aws",)] if "/" in name else [("groq",), (None,), ("aws",)]
