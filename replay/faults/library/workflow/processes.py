"""A process that is killed, paused or kept waiting."""

from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.parameters import SHORT_WAIT, Seconds
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.edit import Edit
from replay.traffic.http import Ending, Response


@register("workflow.kill")
class Kill(Fault):
    """Signal the process that sent the request, while it waits for the answer."""

    incident = "A deploy, the out-of-memory killer or a user's Ctrl-C strikes in the middle of a step."
    opt_in = True

    how: Literal["kill", "term", "int"] | None = Field(None, description="The signal.")

    def apply(self, site: Site, rng: Random) -> Edit:
        signal = (self.how or "kill").upper()
        return replace(site.edit(f"{_sender(site)} gets SIG{signal}", site.response), signal=signal)


@register("workflow.kill_subagent")
class KillSubagent(Kill):
    """Signal a sub-process of the agent while it waits for an answer, and leave the others running."""

    incident = "One worker dies, and its parent takes the missing part for an empty one."
    opt_in = False

    def apply(self, site: Site, rng: Random) -> Edit:
        if not site.decoded.exchange.branch:
            raise NotApplicable("the main process sent it")
        return super().apply(site, rng)


@register("workflow.pause")
class Pause(Fault):
    """Freeze the process that sent the request, and let it go on later."""

    incident = "A laptop sleeps or a container is frozen, and leases and timers run out."
    likelihood = Likelihood.RARE
    opt_in = True

    seconds: Seconds = Field(SHORT_WAIT, description="How long.")

    def apply(self, site: Site, rng: Random) -> Edit:
        late = site.response.delayed(self.seconds)
        return replace(site.edit(f"{_sender(site)} is frozen for {self.seconds:g} s", late), signal="STOP")


@register("workflow.starve")
class Starve(Fault):
    """Keep one leg of a fan-out waiting, at every try, while the others finish."""

    incident = "One of several parallel calls never gets a worker."
    default_schedule = "times=always"

    seconds: Seconds | None = Field(None, description="How long; by default for good.")

    def apply(self, site: Site, rng: Random) -> Edit:
        if site.step.number not in site.around.fanned_out:
            raise NotApplicable("it is neither in a branch nor one of several parallel calls")
        if self.seconds is None:
            return site.refusal("one leg is never served", Response(0, ending=Ending.STALL))
        return site.edit(f"one leg waits {self.seconds:g} s", site.response.delayed(self.seconds))


def _sender(site: Site) -> str:
    return site.decoded.exchange.branch or "the agent"
