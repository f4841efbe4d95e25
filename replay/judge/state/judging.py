"""From footprints to the state that a run's outcome holds."""

from collections.abc import Sequence
from dataclasses import replace

from replay.cassette.redact.redactor import Redactor
from replay.judge.state.differences import compare_state
from replay.judge.state.reading import Reading
from replay.judge.state.usual import learn
from replay.playback.baseline import Baseline
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.footprint import Footprint, Usual
from replay.traffic.state import State


def usual_of(baseline: Baseline, runs: Sequence[Cassette]) -> Usual | None:
    """From two clean runs. None if they had no world."""
    footprints = [each.outcome.footprint for each in runs if each.outcome and each.outcome.footprint]
    if len(footprints) < 2:
        return None
    return learn(*(_read(baseline, run, footprint) for run, footprint in zip(runs, footprints, strict=True)))


def with_state(baseline: Baseline, run: Cassette, redactor: Redactor) -> Cassette:
    """Without a footprint, or a clean run's, the run stays as it is."""
    usual, outcome = baseline.cassette.usual, run.outcome
    if usual is None or outcome is None or (footprint := outcome.footprint) is None:
        return run
    if usual.places or footprint.history or footprint.programs:
        state = compare_state(usual, _read(baseline, run, footprint))
    else:
        state = State(
            (), tuple(sorted(footprint.unread)), tuple(footprint.left_out), tuple(sorted(usual.tools))
        )
    shown = redactor.outcome(Outcome(0, state=state)).state if state != State() else state
    return replace(run, outcome=replace(outcome, state=shown, footprint=None))


def _read(baseline: Baseline, run: Cassette, footprint: Footprint) -> Reading:
    return Reading(baseline, baseline.trace_of(run), footprint)
