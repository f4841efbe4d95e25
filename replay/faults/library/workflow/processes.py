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


@register("workflow.restart")
class Restart(Fault):
    """Kill the agent after a write, and start it again on the files and databases that it left."""

    incident = "A worker dies after it has paid, its job is handed out again, and the next worker pays too."
    # A script that is meant to run once does its work again, and nobody would call that a bug.
    opt_in = True

    how: Literal["waiting", "exit"] | None = Field(
        None,
        description="When it dies: waiting for this answer, with the request's work done, or at its exit.",
    )

    def weight(self, site: Site) -> int:
        is_after_write = 0 < site.around.first_effect <= site.step.number
        return 4 if site.is_effect else 3 if is_after_write else int(site.is_final_answer)

    def apply(self, site: Site, rng: Random) -> Edit:
        if self.how == "exit":
            edit = site.edit("the agent's end goes unnoticed, and it is started again", site.response)
            return replace(edit, restarts=True)
        edit = site.edit("the agent is killed and started again", Response(0, ending=Ending.RESET))
        return replace(edit, signal="KILL", restarts=True)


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
