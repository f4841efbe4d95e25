"""A fault made concrete: what one exchange answers instead, and when."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from replay.traffic.http import Request, Response

_OF_THE_MODEL, _OF_SIZE = ("context.", "input.", "model.degraded"), "context.overflow"


@dataclass(frozen=True, slots=True)
class Schedule:
    """Which of the requests that match an exchange get the edit."""

    times: int | None = 1
    """How many of them, for each exchange in one run; None for all."""
    p: float = 1.0
    after: int = 0
    """Requests to let through first, counted over all the exchanges that the fault is aimed at."""
    nth: int | None = None
    """Only this request, counted in the same way from 1."""
    start: float = 0.0
    """Seconds of the run to let pass first."""
    duration: float | None = None
    """Seconds from the first firing, after which it is over."""
    stage: int = 1
    """It waits until every earlier stage has fired."""


class Act(StrEnum):
    REPEAT = "repeat"
    """It sends the request again once that is answered."""
    SWAP = "swap"
    """It sends the request after the next one."""
    RACE = "race"
    """It sends the request again while the service waits for the edit's exchange."""
    HANG_UP = "hang_up"
    """It leaves while the service waits for the edit's exchange."""


@dataclass(frozen=True, slots=True)
class ClientAct:
    """What a service's client does that it did not in the recording."""

    act: Act
    request: int
    """The number of a recorded inbound exchange."""


@dataclass(frozen=True, slots=True)
class Edit:
    """Holds the damaged response itself, so a stored mutant never depends on the fault's code."""

    exchange: int
    specs: tuple[str, ...]
    """Fault specs that make this very edit again, with every choice spelled out."""
    summary: str
    response: Response
    schedule: Schedule = Schedule()
    seed: int = 0
    rule: int = 0
    """Edits that one spec made share this number, and with it the counts of their schedule."""
    committed: bool = True
    """Whether the upstream did the work."""
    noticeable: bool = True
    """Whether a client could tell that something is wrong."""
    harmless: bool = False
    """Whether the change is legal, and so must not alter behaviour."""
    window: int | None = None
    """Once fired, model requests of more tokens than this get the provider's overflow error."""
    loops: bool = False
    """Once fired, the model gives this answer to every later request too, with fresh call ids."""
    asks: Request | None = None
    """What the model is asked in place of the agent's request, which only a real model can answer."""
    stdin: bytes | None = None
    """The agent's input in place of the recorded one. Such an edit fires as the run starts."""
    signal: str = ""
    """`KILL`, `TERM`, `INT` or `STOP` (for the response's delay), to the process that sent the request."""
    restarts: bool = False
    """Once the agent has ended it is started again, in the same world. A `signal` then kills all of it."""
    client: ClientAct | None = None

    @property
    def is_of_input(self) -> bool:
        """Whether it changes what the agent is given to do, and so waits for no request of the agent's."""
        return self.stdin is not None or bool(self.client and self.client.act in (Act.REPEAT, Act.SWAP))

    @property
    def account(self) -> str:
        """The summary, and whether a retry meets the same."""
        return self.summary + ", every time" * (self.schedule.times is None and self.schedule.p == 1)

    @property
    def acts_on_process(self) -> bool:
        return self.needs_own_process or bool(self.client)

    @property
    def needs_own_process(self) -> bool:
        """Whether only an agent that Replay has started can meet it."""
        return bool(self.signal or self.restarts) or self.stdin is not None

    @property
    def is_overflow(self) -> bool:
        """Whether it has a prompt rejected as too long."""
        return bool(self.window) or any("how=too_long" in spec.split(",") for spec in self.specs)

    @property
    def is_in_stream(self) -> bool:
        """Whether a fault of the `stream` family made it, and so damaged an answer on its way."""
        return any(spec.partition(".")[0] == "stream" for spec in self.specs)

    @property
    def tests_the_model(self) -> bool:
        """Whether it asks what a model makes of other words, which no stand-in can say."""
        return any(spec.startswith(_OF_THE_MODEL) and not spec.startswith(_OF_SIZE) for spec in self.specs)


def is_unnoticeable_damage(edits: Iterable[Edit]) -> bool:
    """A legal change cannot be noticed either, but it is no damage, and so excuses nothing."""
    damage = [edit for edit in edits if not edit.harmless]
    return bool(damage) and not any(edit.noticeable for edit in damage)
