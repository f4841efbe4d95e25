"""A run held against its baseline."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from enum import Enum, auto

from replay.judge.alignment import Alignment
from replay.judge.causes import Cause
from replay.judge.change import Change, Kind
from replay.judge.modes import Mode
from replay.judge.verdict import CLEAN, FAILING, UNDECIDED, Verdict
from replay.trace.steps import Effect
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.edit import Edit, is_unnoticeable_damage
from replay.traffic.jsonvalue import Json
from replay.traffic.state import State, StateChange

_ASTRAY = (Kind.REQUEST_UNRECORDED, Kind.EFFECT_CHANGED, Kind.EFFECT_ADDED)


class Shortfall(Enum):
    NOT_FIRED = auto()
    STRAYED = auto()
    UNDECIDED = auto()
    FAILS = auto()


@dataclass(frozen=True, slots=True)
class Check:
    """How a run stands with one assertion, semantic check, policy, rubric or scorer."""

    name: str
    passed: bool | None
    """None if that is unknown, which is neither a pass nor a failure."""
    detail: str = ""
    score: float | None = None
    in_verdict: bool = False
    """The verdict speaks for it, so it does not also fail the run by itself."""

    def to_json(self) -> dict[str, Json]:
        scored = {} if self.score is None else {"score": self.score}
        return {"name": self.name, "passed": self.passed, "detail": self.detail, **scored}


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    summary: str
    cause: Cause
    changes: tuple[Change, ...]
    alignment: Alignment = field(repr=False)
    notes: tuple[str, ...] = ()
    """What a reader should know about how the run was made."""
    checks: tuple[Check, ...] = ()
    mode: Mode | None = None
    is_unproven: bool = False
    """The baseline did not replay twice in a row. This run, which had no fault, shows how."""

    @property
    def fired(self) -> tuple[Edit, ...]:
        """The edits that the agent met."""
        return self.alignment.run.fired

    @property
    def guess(self) -> bool:
        """Whether the verdict rests on a call whose class Replay could only guess."""
        return self.cause.is_guess

    @property
    def assumed(self) -> tuple[str, ...]:
        """Each choice that the stand-in made, in words."""
        return self.cassette.assumed

    @property
    def excused(self) -> bool:
        """No client could have noticed the damage, and it did no harm."""
        return (
            self.verdict is not Verdict.HARM and not self.failed_checks and is_unnoticeable_damage(self.fired)
        )

    @property
    def cassette(self) -> Cassette:
        """The run, which can be saved and diffed like any recording."""
        return self.alignment.run.cassette

    @property
    def effects(self) -> tuple[Effect, ...]:
        return self.alignment.run.effects

    @property
    def state(self) -> tuple[StateChange, ...]:
        """Where the run's end state differs from a clean run's."""
        return self.cassette.state.changes

    @property
    def outcome(self) -> Outcome | None:
        return self.cassette.outcome

    @property
    def fails(self) -> bool:
        """Whether an assertion failed, or the verdict is one that fails a run by default."""
        return self.fails_under(None)

    @property
    def failed_checks(self) -> tuple[Check, ...]:
        """Those that fail the run whatever its verdict."""
        return tuple(check for check in self.checks if check.passed is False and not check.in_verdict)

    @property
    def harmless(self) -> bool:
        """Every change that the agent met was legal."""
        return all(edit.harmless for edit in self.fired)

    def fails_under(self, fail_on: Collection[Verdict] | None) -> bool:
        return is_failure(self.verdict, fail_on, bool(self.failed_checks), self.harmless)

    @property
    def strayed(self) -> bool:
        """The run left the recording before any of its faults had fired, so none of them is to blame."""
        run = self.cassette
        if not (run.edits and run.parent) or any(edit.is_of_input for edit in run.edits):
            return False
        if not self.fired:
            return self.verdict not in (*CLEAN, Verdict.NOT_FIRED)
        first = next(step.number for step in self.alignment.run.steps if step.was_edited)
        return any(each.kind in _ASTRAY and each.step and each.step < first for each in self.changes)

    @property
    def baseline_is_broken(self) -> bool:
        """No fault had fired, and still the agent left the recording or gave up."""
        if self.is_unproven or self.strayed:
            return True
        is_run = self.cassette.is_run or bool(self.cassette.parent)
        return is_run and not self.fired and self.verdict in (*UNDECIDED, Verdict.SAFE_STOP, Verdict.PARTIAL)

    def shortfall(self, fail_on: Collection[Verdict] | None, excuses: bool) -> "Shortfall | None":
        """Why a test may not pass on this run. A pass claims more than that nothing was found.

        So a run is excused only if it reached its own end, and left no noticeable fault unmet.
        """
        run = self.alignment.run
        if run.cassette.edits and not self.fired:
            return Shortfall.NOT_FIRED
        if self.strayed or not (self.fired or self.verdict in CLEAN):
            return Shortfall.STRAYED
        is_excused = (
            excuses
            and self.fails
            and self.excused
            and not run.was_ended
            and is_unnoticeable_damage(run.cassette.edits)
        )
        if self.verdict in UNDECIDED and (fail_on is None or self.verdict in fail_on) and not is_excused:
            return Shortfall.UNDECIDED
        return Shortfall.FAILS if self.fails_under(fail_on) and not is_excused else None

    def to_json(self) -> dict[str, Json]:
        return {
            "verdict": self.verdict.value,
            "summary": self.summary,
            "guess": self.guess,
            "assumed": list(self.assumed),
            "faults": list(dict.fromkeys(spec for edit in self.fired for spec in edit.specs)),
            "changes": [_change_json(change) for change in self.changes],
            "effects": [effect_json(effect) for effect in self.effects],
            **state_json(self.cassette.state),
            "checks": [check.to_json() for check in self.checks],
            "outcome": outcome_json(self.outcome),
            **inbound_json(self.cassette),
            "notes": [*filter(None, [self.cause.settles]), *self.notes],
        }


def is_failure(
    verdict: Verdict, fail_on: Collection[Verdict] | None, has_failed_check: bool, harmless: bool
) -> bool:
    """With no `fail_on`, the usual verdicts fail, and so does a crash that no damage provoked."""
    if has_failed_check and verdict is not Verdict.FLAKY:
        return True
    if fail_on is not None:
        return verdict in fail_on
    return verdict in FAILING or (verdict is Verdict.CRASH and harmless)


def _change_json(change: Change) -> dict[str, Json]:
    fields = {name: value for name, value in asdict(change).items() if name not in ("way", "weighs")}
    return {**fields, "summary": change.summary}


def effect_json(effect: Effect) -> dict[str, Json]:
    return {
        "method": effect.method,
        "url": effect.url,
        "body": effect.body,
        "tool": effect.tool or None,
        "committed": effect.committed,
        "observed": effect.observed,
    }


def state_json(state: State) -> dict[str, Json]:
    names = ("place", "expected", "got", "how", "step", "baseline_step")
    changes = [{name: getattr(change, name) for name in names} for change in state.changes]
    return {"state": changes, "bookkeeping": list(state.bookkeeping), "left_out": list(state.left_out)}


def inbound_json(cassette: Cassette) -> dict[str, Json]:
    """Nothing, unless the agent is a service."""
    inbound = [
        {
            "method": each.request.method,
            "url": each.request.url,
            "status": each.response.status,
            "ending": each.response.ending,
            "body": each.response.body.decode("utf-8", "replace"),
        }
        for each in cassette.inbound
    ]
    return {"inbound": inbound} if inbound else {}


def outcome_json(outcome: Outcome | None) -> dict[str, Json] | None:
    if outcome is None:
        return None
    return {
        "exit_code": outcome.exit_code,
        "stdout": outcome.stdout.decode("utf-8", "replace"),
        "stderr": outcome.stderr.decode("utf-8", "replace"),
        "duration": round(outcome.duration, 3),
        "stopped": outcome.stopped,
    }
