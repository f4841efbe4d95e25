"""What the clients of a service do to it."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Self

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.trace.inbound import Visit
from replay.traffic.edit import Act, ClientAct, Edit


class RequestFault(Fault):
    """It acts on a request to the service, whatever calls that leads to."""

    request: int | None = Field(
        None, ge=1, description="Which inbound request, as `replay show` numbers them."
    )

    def choices(self, site: Site) -> Iterator[Self]:
        writes = [visit for visit in _visits(site) if self.is_worth_trying(visit)]
        writes.sort(key=lambda visit: site.around.first_effect not in visit.calls)
        return self.each("request", [visit.number for visit in writes])

    def is_worth_trying(self, visit: Visit) -> bool:
        return not visit.is_read or bool(visit.calls)

    def weight(self, site: Site) -> int:
        return 4

    def place(self, site: Site) -> int:
        """Among the requests that a replay sends."""
        if site.step.number != site.around.first_step:
            raise NotApplicable("inbound requests count as part of the first exchange")
        numbers = [visit.number for visit in _visits(site)]
        if self.request not in numbers:
            raise NotApplicable(f"a replay sends no inbound request {self.request}")
        return numbers.index(self.request)


@register("inbound.duplicate")
class Duplicate(RequestFault):
    """Send a service the same request again, once it has answered."""

    incident = "A webhook is delivered at least once, or a gateway loses a response and tries again."
    likelihood = Likelihood.COMMON

    def is_worth_trying(self, visit: Visit) -> bool:
        """One that sets no agent going, such as the start of an empty chat, is meant to count twice."""
        return bool(visit.calls)

    def apply(self, site: Site, rng: Random) -> Edit:
        visit = site.around.visits[self.place(site)]
        return _edit(site, f"{visit.title} comes twice", Act.REPEAT, visit)


@register("inbound.reorder")
class Reorder(RequestFault):
    """Send a service a request after the next one. If that is turned away as too early, it comes again."""

    incident = "Two webhooks take different ways, and the older one overwrites what the newer one wrote."
    noticeable = False

    def apply(self, site: Site, rng: Random) -> Edit:
        visit, *later = site.around.visits[self.place(site) :][:2]
        if not later or (later[0].is_read and not later[0].calls):
            raise NotApplicable(f"no request that does any work follows {visit.title}")
        if later[0].needs(visit, site.around.visits):
            raise NotApplicable(f"{later[0].title} uses an id from the response to {visit.title}")
        return _edit(
            site, f"{visit.title} comes after the {later[0].title} that followed it", Act.SWAP, visit
        )


@register("inbound.race")
class Race(Fault):
    """Send a service the same request again, while it waits for a call that it made for the first."""

    incident = "A user clicks twice, or a client times out and retries while the first try is still at work."
    likelihood = Likelihood.COMMON

    def apply(self, site: Site, rng: Random) -> Edit:
        visit = _waiting(site)
        return _edit(site, f"meanwhile {visit.title} comes again", Act.RACE, visit)


@register("inbound.hang_up")
class HangUp(Fault):
    """Have a service's client leave, while the service waits for a call that it made for that client."""

    incident = "A user closes the tab, and the framework cancels the handler between two writes."
    likelihood = Likelihood.COMMON

    def apply(self, site: Site, rng: Random) -> Edit:
        visit = _waiting(site)
        return _edit(site, f"meanwhile the client of {visit.title} hangs up", Act.HANG_UP, visit)


def _visits(site: Site) -> tuple[Visit, ...]:
    if not site.around.visits:
        raise NotApplicable("the agent is not a service")
    return site.around.visits


def _waiting(site: Site) -> Visit:
    call = site.decoded.exchange
    waiting = [
        v for v in _visits(site) if v.exchange.started <= call.started and call.answered <= v.exchange.ended
    ]
    waiting = [visit for visit in waiting if not visit.is_read] or waiting
    if len(waiting) != 1:
        raise NotApplicable("several clients are waiting then" if waiting else "no client is waiting for it")
    return waiting[0]


def _edit(site: Site, summary: str, act: Act, visit: Visit) -> Edit:
    return replace(site.edit(summary, site.response), client=ClientAct(act, visit.number))
