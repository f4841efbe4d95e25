"""A run's steps paired with its baseline's, by what they ask and not by position."""

from dataclasses import dataclass, replace
from functools import cached_property

from replay.judge.damage import Damage
from replay.playback.baseline import Baseline
from replay.playback.matcher import Match, Matcher
from replay.playback.origins import response_values
from replay.trace.lines import output_lines, wording
from replay.trace.nature import IDLE_FETCH, Nature
from replay.trace.steps import Step, Trace
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.exchange import Label
from replay.traffic.noise import NO_NOISE

_TAIL_BYTES = 64 * 1024


@dataclass(frozen=True)
class Pair:
    step: Step
    match: Match
    repeats: Step | None
    """The run's last earlier step that asked the same, if this is a retry or a repeat."""
    is_played_on: bool = False
    """The model was asked something new, and the recorded answer was given regardless."""

    @property
    def recorded(self) -> Step | None:
        return None if self.match.label is Label.MISS else self.match.step


@dataclass(frozen=True)
class Alignment:
    baseline: Baseline
    run: Trace
    pairs: tuple[Pair, ...]
    matcher: Matcher
    misled_by: tuple[Step, ...]
    """The failed or damaged answers that no sound one has put right."""
    has_checked: bool = False
    """The reply to a write was lost, and a later read showed the agent that it had landed."""

    @cached_property
    def remarks(self) -> list[str]:
        """The lines of stderr that the baseline lacks."""
        before, after = (each.outcome or Outcome(0) for each in (self.baseline.cassette, self.run.cassette))
        usual = set(map(wording, output_lines(before.stderr[-_TAIL_BYTES:])))
        return [line for line in output_lines(after.stderr[-_TAIL_BYTES:]) if wording(line) not in usual]


def align(baseline: Baseline, run: Cassette, *, explains: bool = True) -> Alignment:
    """A run is judged under the noise that it was made under."""
    if run.noise not in (NO_NOISE, baseline.noise) and run.parent == baseline.digest:
        baseline = baseline.with_noise(run.noise)
    trace = baseline.trace_of(run)
    matcher = Matcher(baseline, run.created, baseline.inputs(run))
    matcher.model_was_changed, matcher.explains = True, explains
    bindings, damage = matcher.bindings, Damage(baseline, run)
    if not (run.is_run or run.parent):
        bindings.ignore_tokens()
    pairs = []
    latest: dict[object, Step] = {}
    # How often a real run had to poll for an answer is chance.
    for step in (each for each in trace.compared_steps if each.served or each.classed != IDLE_FETCH):
        # A time in a prompt or a read is not worth ending the run for.
        bindings.is_spoiled = damage.spoils if damage and step.nature is Nature.EFFECT else None
        match = matcher.match(step)
        if source := _played_on(baseline, run, step, match):
            match = source
        elif len(match.alike) > 1 and step.served and run.parent == baseline.digest:
            # Which of several replies it got depends on the run's writes, and on restarts.
            given = (each for each in match.alike if each.number == step.served.source)
            match = replace(match, step=next(given, match.step))
        elif match.step and match.step.classed == IDLE_FETCH:
            ready = (each for each in match.alike if each.classed != IDLE_FETCH)
            match = replace(match, step=next(ready, match.step))
        recorded = None if match.label is Label.MISS else match.step
        key = (recorded.number if recorded else None, match.form.whole.key, match.form.model)
        pairs.append(Pair(step, match, latest.get(key), source is not None))
        latest[key] = step
        if recorded and (step.decoded.succeeded or not (recorded.decoded.succeeded or step.was_edited)):
            matcher.advance(recorded)
        if recorded:
            damage.note(recorded, step, match.alike)
        bindings.run.received(response_values(step.decoded, baseline.masks))
    bindings.is_spoiled = damage.spoils if damage else None
    return Alignment(baseline, trace, tuple(pairs), matcher, damage.steps, damage.was_checked)


def _played_on(baseline: Baseline, run: Cassette, step: Step, match: Match) -> Match | None:
    served = step.served
    if not step.decoded.is_model or not served or served.label is not Label.ALIGNED:
        return None
    is_rewritten = served.edit is not None and any(e.asks for e in run.edits[served.edit : served.edit + 1])
    source = next((each for each in baseline.trace.model_steps if each.number == served.source), None)
    if source and (match.label is Label.MISS or is_rewritten or served.assumed):
        return Match(Label.ALIGNED, match.form, source, served.differences)
    return None
