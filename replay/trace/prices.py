"""What the price list knows of a model. An unknown price is None, never zero."""

from functools import lru_cache

from replay.model.conversation import Usage

DEFAULT_WINDOW = 128_000
BYTES_PER_TOKEN = 4


@lru_cache(maxsize=4096)
def price(model: str, usage: Usage) -> float | None:
    """In US dollars, from the list that genai-prices ships; nothing is fetched."""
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
