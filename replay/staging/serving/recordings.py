"""The recordings on offer, the faults that fit them, and which one a request belongs to."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.spec import Spec
from replay.playback.baseline import Baseline
from replay.playback.matcher import Match, Matcher
from replay.playback.questions import AnswerChoice
from replay.settings.schema import Settings
from replay.staging.control.active_faults import Armed
from replay.staging.control.messages import FaultOrder
from replay.staging.serving.courses import Courses
from replay.store.continuations import Continuations, folder_beside
from replay.trace.build import classed_step
from replay.trace.nature import Nature
from replay.trace.steps import Step
from replay.traffic.cassette import Cassette
from replay.traffic.codecs.decoded import decode
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange, Label
from replay.traffic.http import Request, Response

type Distance = tuple[int, int]

MISSES = (2, 0)
"""From this distance on, a recording has no answer."""
_FITS = (0, 0)
_NO_CLUE = (3, 0)


class Recording:
    def __init__(self, name: str, cassette: Cassette, settings: Settings, seed: int) -> None:
        if not cassette.exchanges:
            raise ReplayError(f"{name} holds no exchange, so there is nothing to serve.")
        self.name, self.baseline = name, Baseline(cassette, settings)
        self.own_edits = () if cassette.is_run else _servable(cassette.edits, name)
        """Those of a mutated cassette."""
        self.own_faults: dict[Armed, int] = {}
        """Those as they are listed, each with the rule of its edits."""
        steps = self.baseline.trace.steps
        work = [step for step in steps if step.nature not in (Nature.TELEMETRY, Nature.PROTOCOL)]
        self.last_step = (work or steps)[-1]
        self.choice = AnswerChoice(self.own_edits[-1].seed if self.own_edits else seed)
        folder = folder_beside(name)
        self.sources = (Continuations(folder).answer,) if os.path.isdir(folder) else ()
        self.courses = Courses()
        self._mutator, self._seed = Mutator(self.baseline.trace), seed
        self.edits = lru_cache(maxsize=256)(self._edits)

    def check(self, spec: Spec) -> None:
        """Raises ReplayError, which says why, if the fault does not apply here."""
        _servable(self._mutator.edits([spec], self._seed), spec.title)

    def own_orders(self) -> dict[int, FaultOrder]:
        """The faults of a mutated cassette, by the rule of their edits."""
        specs: dict[int, dict[str, None]] = {}
        for edit in self.own_edits:
            specs.setdefault(edit.rule, {}).update(dict.fromkeys(edit.specs))
        return {rule: FaultOrder.unlimited(" ".join(each)) for rule, each in specs.items()}

    def armed_of(self, edit: Edit, faults: Sequence[Armed]) -> Armed:
        """The one of these faults that made the edit, which is among `edits(faults)`."""
        own = {self.own_faults[armed]: armed for armed in faults if armed in self.own_faults}
        others = [armed for armed in faults if armed.source != "cassette"]
        return own.get(edit.rule) or others[edit.rule - max(own, default=-1) - 1]

    def _edits(self, faults: tuple[Armed, ...]) -> tuple[Edit, ...]:
        """A fault that is meant for another recording is passed over."""
        rules = {self.own_faults.get(armed) for armed in faults}
        optional = [replace(armed.spec, optional=True) for armed in faults if armed.source != "cassette"]
        return self._mutator.edits(optional, self._seed, [e for e in self.own_edits if e.rule in rules])

    def opening(self, request: Request, now: float) -> Step | None:
        """The step that a redacted request repeats, if a run can begin with that step."""
        match, trace = self._match(request, now), self.baseline.trace
        if not (match and match.step and match.label is Label.EXACT):
            return None
        first = (trace.compared_steps or trace.steps)[0]
        is_at_once = match.step.decoded.exchange.started < first.decoded.exchange.ended
        return (
            match.step
            if is_at_once or match.step.number in (first.number, *(s.number for s in trace.model_steps[:1]))
            else None
        )

    def distance(self, request: Request, now: float) -> Distance:
        """How badly a redacted request fits as a run's first."""
        match = self._match(request, now)
        if match and match.label is Label.EXACT:
            return _FITS
        if match is None or match.step is None:
            return _NO_CLUE
        unlike = sum(len(each.before or "") + len(each.after or "") for each in match.differences)
        return 1 if match.label is Label.ALIGNED else 2, unlike

    def _match(self, request: Request, now: float) -> Match | None:
        baseline = self.baseline
        decoded = decode(Exchange(request, Response(0)))
        asked = classed_step(1, decoded, baseline.settings.effects, baseline.trace)
        if asked.nature is Nature.TELEMETRY:
            return None
        return Matcher(baseline, now, baseline.own_inputs).match(asked)


def nearest(recordings: Sequence[Recording], request: Request, now: float) -> tuple[Distance, Recording]:
    """The first of those that fit best."""
    best, least = recordings[0], _NO_CLUE
    for recording in recordings:
        if (distance := recording.distance(request, now)) < least:
            best, least = recording, distance
        if least == _FITS:
            break
    return least, best


def check_fault(recordings: Sequence[Recording], spec: Spec) -> None:
    """It has to apply in one of them."""
    for recording in recordings[:0:-1]:
        try:
            return recording.check(spec)
        except ReplayError:
            continue
    return recordings[0].check(spec)


def _servable(edits: tuple[Edit, ...], title: str) -> tuple[Edit, ...]:
    if any(edit.acts_on_process for edit in edits):
        raise ReplayError(f"{title} acts on the agent's process, which a server cannot. Use `replay run`.")
    return edits
