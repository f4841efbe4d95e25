"""The recordings on offer, the faults that fit them, and which one a request belongs to."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.spec import Spec
from replay.playback.baseline import Baseline
from replay.playback.matcher import Matcher
from replay.playback.questions import AnswerChoice
from replay.settings.schema import Settings
from replay.store.continuations import Continuations, folder_beside
from replay.trace.build import classed_step
from replay.trace.nature import Nature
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
        self.choice = AnswerChoice(self.own_edits[-1].seed if self.own_edits else seed)
        folder = folder_beside(name)
        self.sources = (Continuations(folder).answer,) if os.path.isdir(folder) else ()
        self._mutator, self._seed = Mutator(self.baseline.trace), seed
        self.edits = lru_cache(maxsize=256)(self._edits)

    def check(self, spec: Spec) -> None:
        """Raises ReplayError, which says why, if the fault does not apply here."""
        _servable(self._mutator.edits([spec], self._seed), spec.title)

    def _edits(self, specs: tuple[Spec, ...], with_own: bool) -> tuple[Edit, ...]:
        """A spec that is meant for another recording is passed over."""
        optional = [replace(spec, optional=True) for spec in specs]
        return self._mutator.edits(optional, self._seed, self.own_edits if with_own else ())

    def distance(self, request: Request, now: float) -> Distance:
        """How badly a redacted request fits as a run's first."""
        baseline = self.baseline
        decoded = decode(Exchange(request, Response(0)))
        asked = classed_step(1, decoded, baseline.settings.effects, baseline.trace)
        if asked.nature is Nature.TELEMETRY:
            return _NO_CLUE
        match = Matcher(baseline, now, baseline.inputs(baseline.cassette)).match(asked)
        if match.label is Label.EXACT:
            return _FITS
        if match.step is None:
            return _NO_CLUE
        unlike = sum(len(each.before or "") + len(each.after or "") for each in match.differences)
        return 1 if match.label is Label.ALIGNED else 2, unlike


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
    if any(edit.signal or edit.client or edit.stdin is not None for edit in edits):
        raise ReplayError(f"{title} acts on the agent's process, which a server cannot. Use `replay run`.")
    return edits
