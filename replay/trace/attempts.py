"""Requests that failed, and their retries."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from replay.trace.volatile import without_volatile
from replay.trace.waits import asked_wait
from replay.traffic.jsonvalue import dump

if TYPE_CHECKING:
    from replay.trace.steps import Step

# Clients round their waits, and two clocks never quite agree.
WAIT_SHARE, WAIT_SLACK = 0.9, 0.05


@dataclass(frozen=True, slots=True)
class Retry:
    after: "Step"
    step: "Step"

    @property
    def waited(self) -> float:
        return max(0.0, self.step.decoded.exchange.started - self.after.decoded.exchange.ended)

    @property
    def asked(self) -> float:
        """The seconds that the refusal asked it to wait."""
        response = self.after.decoded.response
        return 0.0 if response.accepted else asked_wait(response) or 0.0

    @property
    def is_early(self) -> bool:
        # A date has whole seconds only.
        slack = 1 if ":" in self.after.decoded.response.headers.get("retry-after") else WAIT_SLACK
        is_later = self.step.decoded.exchange.started >= self.after.decoded.exchange.ended
        return is_later and self.waited < self.asked * WAIT_SHARE - slack


@dataclass(frozen=True, slots=True)
class Attempts:
    """A request whose answer failed or was damaged, and each time that it was then sent again."""

    steps: tuple["Step", ...]

    @property
    def retries(self) -> list[Retry]:
        return [Retry(*pair) for pair in pairwise(self.steps)]


def attempts_in(steps: Sequence["Step"]) -> tuple[Attempts, ...]:
    """Polling is no retry, since each answer is sound."""
    chains: list[list[Step]] = []
    waiting: dict[Hashable, list[Step]] = {}
    for step in steps:
        is_troubled = step.was_edited or not step.decoded.succeeded
        if not (is_troubled or waiting):
            continue
        key = _sameness(step)
        chain = waiting.pop(key, [])
        if is_troubled and not chain:
            chains.append(chain)
        chain.append(step)
        if is_troubled:
            waiting[key] = chain
    return tuple(Attempts(tuple(chain)) for chain in chains)


def _sameness(step: "Step") -> Hashable:
    """Equal for a request and its retry, although that has fresh ids and times."""
    decoded, served = step.decoded, step.served
    if served and served.source and not served.differences and not step.missed:
        return step.branch, served.source
    if decoded.is_model:
        sent = [decoded.model, *(item.value for item in decoded.prompt().items)]
    else:
        sent = [step.request.method, step.request.url, step.tool, step.arguments]
    return step.branch, hash(without_volatile(dump(sent)))
