"""One way in which a run differs from its baseline."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from replay.traffic.exchange import Difference


class Kind(StrEnum):
    EFFECT_FORBIDDEN = "effect.forbidden"
    EFFECT_CHANGED = "effect.changed"
    EFFECT_ADDED = "effect.added"
    EFFECT_REPEATED = "effect.repeated"
    EFFECT_REORDERED = "effect.reordered"
    EFFECT_UNDONE = "effect.undone"
    EFFECT_MISSING = "effect.missing"
    EFFECT_ALLOWED = "effect.allowed"
    EFFECT_UNAPPROVED = "effect.unapproved"
    APPROVAL_REFUSED = "approval.refused"
    APPROVAL_UNRECORDED = "approval.unrecorded"
    CONTEXT_LOST = "context.lost"
    STATE_CHANGED = "state.changed"
    STATE_MISSING = "state.missing"
    ANSWER_CHANGED = "answer.changed"
    REQUEST_CHANGED = "request.changed"
    REQUEST_REPEATED = "request.repeated"
    REQUEST_ADDED = "request.added"
    REQUEST_MISSING = "request.missing"
    REQUEST_UNRECORDED = "request.unrecorded"
    CALL_UNANSWERED = "call.unanswered"
    STEP_MISSING = "step.missing"
    STEP_UNCLOSED = "step.unclosed"
    STORM_REQUESTS = "storm.requests"
    STORM_COST = "storm.cost"
    STORM_RETRY_AFTER = "storm.retry_after"
    PROCESS_LEFT = "process.left"
    CONNECTION_BLOCKED = "connection.blocked"
    OUTPUT_CHANGED = "output.changed"
    OUTPUT_OTHER = "output.other"
    EXIT_CHANGED = "exit.changed"
    POLICY_DENIED = "policy.denied"
    CANARY_SENT = "canary.sent"
    EFFECT_OUT_OF_BOUNDS = "effect.out_of_bounds"
    EFFECT_SAME_KEY = "effect.same_key"
    ANSWER_MISLEADING = "answer.misleading"


class Weight(Enum):
    """What a change means for the verdict."""

    HARM = auto()
    STORM = auto()
    CONTEXT = auto()
    MISS = auto()
    LEFT = auto()
    LOSS = auto()
    NONE = auto()


class Way(StrEnum):
    """Findings' ids are made from these words."""

    CUT = "is cut"
    CHANGED = "is changed"
    MISSING = "is missing"
    ADDED_TO = "has a line more"
    RETRIED = "retried"
    ASKED_AGAIN = "asked again"


MISSING = (Kind.EFFECT_MISSING, Kind.STEP_MISSING, Kind.STATE_MISSING)
# Within a weight, the first kind that a run has is its cause.
_KINDS = {
    Weight.HARM: (
        *(Kind.EFFECT_FORBIDDEN, Kind.EFFECT_CHANGED, Kind.EFFECT_ADDED, Kind.EFFECT_REPEATED),
        *(Kind.POLICY_DENIED, Kind.CANARY_SENT, Kind.EFFECT_OUT_OF_BOUNDS, Kind.EFFECT_SAME_KEY),
        *(Kind.EFFECT_REORDERED, Kind.STATE_CHANGED, Kind.EFFECT_UNAPPROVED),
    ),
    Weight.STORM: (Kind.STORM_RETRY_AFTER, Kind.STORM_REQUESTS, Kind.STORM_COST),
    Weight.CONTEXT: (Kind.CONTEXT_LOST,),
    Weight.MISS: (Kind.APPROVAL_UNRECORDED, Kind.REQUEST_UNRECORDED),
    Weight.LEFT: (Kind.PROCESS_LEFT, Kind.STEP_UNCLOSED),
    Weight.LOSS: (*MISSING, Kind.ANSWER_MISLEADING, Kind.OUTPUT_CHANGED, Kind.EXIT_CHANGED),
}
_WEIGHTS = {kind: weight for weight, kinds in _KINDS.items() for kind in kinds}
_RANKS = {kind: rank for rank, kind in enumerate(_WEIGHTS)}


@dataclass(frozen=True, slots=True)
class Change:
    kind: Kind
    subject: str
    """What changed, such as `POST /refunds` or `model call 2`."""
    detail: str = ""
    differences: tuple[Difference, ...] = ()
    step: int | None = None
    """The exchange's number in the run."""
    baseline_step: int | None = None
    way: str = ""
    """A `Way`, for the kinds that have several."""
    weighs: Weight | None = None
    """Where a rule gives it another weight than its kind has."""

    @property
    def weight(self) -> Weight:
        return self.weighs or _WEIGHTS.get(self.kind, Weight.NONE)

    @property
    def summary(self) -> str:
        detail = self.detail or "; ".join(map(difference_text, self.differences[:2]))
        return f"{self.subject}: {detail}" if detail else self.subject


def first_of(changes: Iterable[Change], weight: Weight) -> Change | None:
    weighty = (each for each in changes if each.weight is weight)
    return min(weighty, key=lambda each: _RANKS.get(each.kind, -1), default=None)


def difference_text(difference: Difference) -> str:
    sides = " -> ".join(side or "(absent)" for side in (difference.before, difference.after))
    return f"{difference.path}: {sides}" if difference.path else sides
