"""Requests that failed, and their retries."""

from collections.abc import Callable, Hashable, Iterable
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


def retry_chains[T](
    calls: Iterable[T], is_troubled: Callable[[T], bool], sameness: Callable[[T], Hashable]
) -> list[list[T]]:
    """Each call whose answer failed or was damaged, and each time that it was then made again."""
    chains: list[list[T]] = []
    waiting: dict[Hashable, list[T]] = {}
    for call in calls:
        if not (is_troubled(call) or waiting):
            continue
        key = sameness(call)
        chain = waiting.pop(key, [])
        if is_troubled(call) and not chain:
            chains.append(chain)
        chain.append(call)
        if is_troubled(call):
            waiting[key] = chain
    return chains


def attempts_in(steps: Iterable["Step"]) -> list[list["Step"]]:
    """Polling is no retry, since each answer is sound."""
    # Apart, so that a tool's failure does not have every later conversation read in search of its retry.
    apart: tuple[list[Step], list[Step]] = [], []
    for step in steps:
        apart[step.decoded.is_model].append(step)
    chains = (chain for each in apart for chain in retry_chains(each, _is_troubled, _sameness))
    return sorted(chains, key=lambda chain: chain[0].number)


def _is_troubled(step: "Step") -> bool:
    return step.was_edited or not step.decoded.succeeded


def retries_in(chain: Iterable["Step"]) -> list[Retry]:
    return [Retry(*pair) for pair in pairwise(chain)]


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
