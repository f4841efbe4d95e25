"""Measurements, rounded for the reader."""

import math

_DIGITS = 3


def figure(value: float, beside: float | None = None) -> str:
    """To three digits, or as many as tell it from the limit `beside` it. Whole digits all stay."""
    digits = _DIGITS
    if beside is not None and not math.isclose(value, beside):
        while _rounded(value, digits) == _rounded(beside, digits):
            digits += 1
    return _rounded(value, digits)


def _rounded(value: float, digits: int) -> str:
    places = max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0
    text = f"{value:.{places}f}"
    return text.rstrip("0").rstrip(".") if places else text
