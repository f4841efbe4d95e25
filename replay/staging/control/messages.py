"""The JSON documents of the control API. Times are in Unix time."""

from typing import Annotated

from pydantic import BaseModel, Field

from replay.faults.parameters import MAX_SECONDS, Seconds
from replay.settings.section import Section, Texts
from replay.staging.scopes import Scope

DEFAULT_EXPIRY = 900.0
DEFAULT_BUDGET = 1000
LONGEST_EXPIRY, LARGEST_BUDGET = MAX_SECONDS, 10**9
LOST = "lost"

Expiry = Annotated[Seconds, Field(gt=0)]
Budget = Annotated[int, Field(ge=1, le=LARGEST_BUDGET)]
_Text = Annotated[str, Field(max_length=2000)]


class FaultOrder(Section):
    spec: str
    scope: Scope = Field(default_factory=Scope)
    hosts: Texts = Field((), description="Narrows the fault to some of the allowed hosts.")
    expires: Expiry = Field(DEFAULT_EXPIRY, description="Seconds until it ends, whatever else happens.")
    lease: Expiry | None = Field(None, description="It also ends unless it is renewed this often.")
    budget: Budget = Field(DEFAULT_BUDGET, description="How often it may fire, over all runs.")

    @classmethod
    def unlimited(cls, spec: str) -> "FaultOrder":
        return cls(spec=spec, expires=LONGEST_EXPIRY, budget=LARGEST_BUDGET)

    @property
    def is_unlimited(self) -> bool:
        """The two largest values together stand for no limits."""
        return (self.expires, self.budget) == (LONGEST_EXPIRY, LARGEST_BUDGET)


class FaultStatus(Section):
    id: int
    order: FaultOrder
    source: str
    """`api`, `rules` or `cassette`."""
    state: str
    """`active`, `expired`, `spent` or `stopped`."""
    firings: int
    seconds_left: float


class Band(Section):
    """One metric, and the range in which it should stay."""

    name: _Text
    value: float | None = None
    """None if it cannot be measured."""
    low: float | None = None
    high: float | None = None
    baseline: float | None = None
    condition: _Text = ""
    """As the experiment's file has it."""
    aborts: bool = False
    """Outside the range, the experiment is aborted."""
    inside: bool | None = None
    """For a condition that `low` and `high` cannot express. None leaves it to them."""


class ExperimentStatus(Section):
    id: _Text
    hypothesis: _Text = ""
    phase: _Text = ""
    metrics: tuple[Band, ...] = Field((), max_length=100)
    reason: _Text = ""
    """Why it was aborted, or failed whatever its metrics say."""
    lease: Expiry | None = None
    """Unless it is posted again within this time, its phase becomes `lost`."""


class Alert(Section):
    name: str
    status: str
    """`firing` or `resolved`."""
    received: float
    labels: dict[str, str]
    annotations: dict[str, str]


class PostedAlert(BaseModel, defer_build=True):
    status: str = ""
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class Notification(BaseModel, defer_build=True):
    """What Alertmanager posts to a webhook, as far as it is read."""

    status: str = "firing"
    alerts: list[PostedAlert]


class Status(Section):
    kind: str
    """`proxy` or `serve`."""
    url: str
    """Where the agent's traffic goes."""
    now: float
    stopped: bool
    faults: tuple[FaultStatus, ...]
    experiments: tuple[ExperimentStatus, ...]
    notices: tuple[str, ...]
    """Recent troubles of Replay's own, such as a rules file that could not be reloaded."""
