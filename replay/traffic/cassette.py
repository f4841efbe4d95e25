"""A run: its exchanges and how it ended."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange
from replay.traffic.footprint import Footprint, Usual
from replay.traffic.noise import NO_NOISE, Noise
from replay.traffic.start import Start
from replay.traffic.state import State


class Stopped(StrEnum):
    """Why Replay ended a run before the agent did."""

    TIMEOUT = "timeout"
    MISS = "miss"
    FLOOD = "flood"
    """Far more requests than the recording holds."""
    INTERRUPT = "interrupt"


@dataclass(frozen=True, slots=True)
class Outcome:
    exit_code: int
    """Negative for a signal."""
    stdout: bytes = b""
    stderr: bytes = b""
    stdin: bytes = b""
    duration: float = 0.0
    stopped: Stopped | None = None
    orphans: tuple[str, ...] = ()
    """The names of the processes that outlived the agent."""
    blocked: tuple[str, ...] = ()
    """Addresses that the agent tried to reach around the proxy."""
    given: tuple[str, ...] = ()
    """Ids and dates that the agent got in its arguments or environment, and so did not make up."""
    would_wake: float | None = None
    """For a run that met its time limit on the virtual clock: when the agent's own wait would have ended."""
    restarts: tuple[int, ...] = ()
    """How many requests the run had made each time that the agent was started again."""
    typed: tuple[int, ...] = ()
    """For a replay with approval prompts: how many it had made when the agent read each line of its input."""
    state: State | None = None
    """What a replayed run left in its world, against a clean run. None if nobody looked."""
    variables: tuple[str, ...] = ()
    """For a service: each secret of its clients that its own environment held, as `REDACTED-1=NAME`."""
    footprint: Footprint | None = field(default=None, compare=False, repr=False)
    """In its place, where there is no clean run yet to compare with. Never stored."""


@dataclass(frozen=True, slots=True)
class Cassette:
    """A recording, a mutant (a recording plus `edits`) or a replayed run.

    Exchanges are numbered from 1, in the order of their requests.
    """

    exchanges: tuple[Exchange, ...]
    outcome: Outcome | None = None
    edits: tuple[Edit, ...] = ()
    parent: str = ""
    """For a mutant or a run, the digest of the recording that it came from."""
    created: float = 0.0
    """When the run began, in Unix time; 0 if that is not known."""
    salt: str = ""
    """Set if personal data was replaced; the same salt gives the same stand-ins at replay."""
    cut: bool = False
    """The file ended before its end mark, as after `kill -9`."""
    start: Start | None = None
    """The files that the recording changed. None if nobody watched."""
    usual: Usual | None = field(default=None, compare=False, repr=False)
    """What clean replays leave in their worlds. Never stored."""
    noise: Noise = NO_NOISE
    """For a run, and for a campaign's baseline: what was learned to vary in the recording."""
    inbound: tuple[Exchange, ...] = ()
    """For an agent that is a service: the requests that it was sent, and its responses."""

    def exchange(self, number: int) -> Exchange:
        return self.exchanges[number - 1]

    @property
    def state(self) -> State:
        """Empty if nobody looked."""
        return (self.outcome and self.outcome.state) or State()

    @property
    def is_run(self) -> bool:
        """Whether this is a replayed run, whose exchanges already show the edits that fired."""
        return any(exchange.served for exchange in (*self.exchanges, *self.inbound))

    @property
    def assumed(self) -> tuple[str, ...]:
        """Each choice that the stand-in made, in words."""
        made = (each.served.assumed for each in self.exchanges if each.served)
        return tuple(each.text for each in made if each and each.text)

    def as_first_served(self) -> "Cassette":
        """A mutant with each exchange's first edit in place, for reading."""
        if self.is_run or not self.edits:
            return self
        responses = {edit.exchange: edit.response for edit in reversed(self.edits)}
        exchanges = tuple(
            replace(exchange, response=responses.get(number, exchange.response))
            for number, exchange in enumerate(self.exchanges, 1)
        )
        return replace(self, exchanges=exchanges)
