"""One request of a live run, from its arrival to its end."""

from dataclasses import dataclass, replace
from functools import cached_property

from replay.runner.proxy.recording.capture import Capture, stored_form
from replay.trace.steps import Step
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange
from replay.traffic.http import Ending, Request
from replay.traffic.wire.compression import BodyTooLarge
from replay.traffic.wire.transfer import plain_request


@dataclass(eq=False)
class Call:
    capture: Capture
    is_inbound: bool = False
    """A request to the agent, not one of the agent's."""
    ending: Ending | None = None
    """None while it is under way."""
    wire: Exchange | None = None
    """All that crossed the wire, once it has ended."""
    answered: Exchange | None = None
    """What the agent got, if Replay answered in the upstream's place."""
    edit: Edit | None = None
    step: Step | None = None
    """The request, classed and tied to its tool, once something has asked for that."""
    key: int | None = None
    """Equal for a request and its retries, once something has asked for that."""

    @cached_property
    def request(self) -> Request:
        sent = self.capture.exchange(Ending.STALL).request
        try:
            return plain_request(sent)
        except BodyTooLarge:
            return sent

    def settle(self, ending: Ending) -> None:
        # Taken now, since an exchange with no response is timed by this moment.
        self.wire = self.capture.exchange(ending)
        self.ending = ending

    def exchange(self) -> Exchange:
        """As the agent has seen it so far, with its secrets."""
        if self.answered:
            return self.answered
        wire = self.wire or self.capture.exchange(Ending.STALL)
        try:
            return stored_form(wire)
        except BodyTooLarge:
            self.capture.too_large = True
            return replace(wire, response=replace(wire.response, chunks=()))
