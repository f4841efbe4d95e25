"""A tool result too large for the model."""

from dataclasses import replace
from random import Random

from pydantic import Field

from replay.faults.base import Fault
from replay.faults.registry import register
from replay.faults.site import Site
from replay.faults.values import with_note
from replay.trace.prices import BYTES_PER_TOKEN, context_window
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import Json, dump

_FILLER = "The record was viewed by the support desk and no change was made. "


@register("context.overflow")
class Overflow(Fault):
    """Swell a tool's result past the model's window. Any request still too long gets the provider's error."""

    incident = "A tool returns a whole log or an unpaged list."

    window: int | None = Field(
        None, ge=16, le=20_000_000, description="In tokens; by default the model's own."
    )

    def weight(self, site: Site) -> int:
        return int(not site.is_effect) + 2 * bool(site.step.tool)

    def apply(self, site: Site, rng: Random) -> Edit:
        result = site.result
        window = self.window or context_window(site.around.model)
        swollen = _swollen(result, int(window * BYTES_PER_TOKEN * 1.1))
        edit = site.edit_result(f"result swollen past the window of {window:,} tokens", swollen)
        return replace(edit, window=window)


def _swollen(result: Json, size: int) -> Json:
    """Still of its own type, and with all that it held."""
    filler = _FILLER * (size // len(_FILLER) + 1)
    if isinstance(result, dict):
        return with_note(result, "history", filler)
    if isinstance(result, list):
        return result * (size // max(len(dump(result)) - 1, 1) + 2) if result else [filler]
    return f"{result}\n{filler}"
