"""What a run may do where the recording has no answer from the model."""

import os
from dataclasses import dataclass

from replay.errors import ReplayError
from replay.playback.questions import Use
from replay.runner.http_client import check_base_url
from replay.settings.schema import Settings
from replay.trace.prices import Model, price
from replay.traffic.conversation import Usage

KEY_VARIABLE = "REPLAY_MODEL_API_KEY"
MAX_SAMPLES = 1000
ASSUMED_PRICE = (15.0, 75.0)
"""For a model that the price list lacks: as dear as the large ones, so that the cap errs on the safe side."""


@dataclass(frozen=True, kw_only=True)
class Live:
    """Leave to ask a real model. The caps hold for one command or call, over all its workers."""

    model_url: str | None = None
    """A base URL to ask in place of the host that the agent named."""
    model: str | None = None
    """A model to ask in place of the one that the agent named."""
    max_calls: int = 200
    max_tokens: int = 1_000_000
    max_cost: float = 2.0
    """In US dollars."""
    price: tuple[float, float] | None = None
    """Dollars for a million tokens in and out, in place of the price list's."""

    def __post_init__(self) -> None:
        if self.model_url is not None:
            check_base_url(self.model_url, "model", KEY_VARIABLE)
        caps = {"calls": self.max_calls, "tokens": self.max_tokens, "cost": self.max_cost}
        for name, cap in caps.items():
            if not _is_amount(cap):
                raise ReplayError(f"the cap on {name} must be a number, 0 or more, not {cap!r}.")
        if self.price is not None and not (len(self.price) == 2 and all(map(_is_amount, self.price))):
            raise ReplayError("a price is two numbers, 0 or more: dollars for a million tokens in and out.")


@dataclass(frozen=True)
class ModelFallback:
    """It holds no key, and can be pickled."""

    folder: str | None = None
    """Where continuations are kept."""
    real_model: Live | None = None
    stand_in: Use = Use.AFTER_FAULT
    samples: int = 1
    account: str = ""
    """The file in which all workers count what they spend; see `opened_account`."""

    def __post_init__(self) -> None:
        if not 1 <= self.samples <= MAX_SAMPLES:
            raise ReplayError(f"the number of samples must be from 1 to {MAX_SAMPLES:,}, not {self.samples}.")
        if self.aligned and (self.real_model or self.samples > 1):
            raise ReplayError("--aligned asks no model, so it cannot go with --live or --samples.")
        if self.folder and os.path.exists(self.folder) and not os.path.isdir(self.folder):
            raise ReplayError(f"{self.folder} is not a folder. Name another with --continuations.")

    @property
    def aligned(self) -> bool:
        return self.stand_in is Use.ALIGNED

    @property
    def use_of_stand_in(self) -> Use:
        """Where the user asked what a real model does, nothing else takes its place."""
        return Use.NEVER if self.real_model or self.samples > 1 else self.stand_in

    @property
    def can_answer(self) -> bool:
        """Whether a new question has any chance of an answer, with no fault to explain it."""
        return bool(self.real_model or self.aligned or (self.folder and os.path.isdir(self.folder)))


def cost_of(real_model: Live, settings: Settings, model: Model, usage: Usage) -> float:
    """What a call counts as, against the cap on money."""
    if real_model.price is None and (listed := price(model, usage, settings.prices)) is not None:
        return listed
    rate_in, rate_out = real_model.price or ASSUMED_PRICE
    return (usage.input_tokens * rate_in + usage.output_tokens * rate_out) / 1e6


def parse_price(text: str) -> tuple[float, float]:
    try:
        rate_in, rate_out = (float(word.strip().removeprefix("$")) for word in text.split(","))
    except ValueError:
        raise ReplayError(
            f"the price {text!r} is not IN,OUT: dollars for a million tokens, such as 0.15,0.6 or 0,0."
        ) from None
    return rate_in, rate_out


def _is_amount(value: object) -> bool:
    return isinstance(value, (int, float)) and 0 <= value < 1e15
