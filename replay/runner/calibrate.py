"""Replays an agent until it is known what varies from run to run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from replay.comparison.compare import compare
from replay.comparison.lines import output_lines
from replay.comparison.output import output_changes
from replay.comparison.result import Result
from replay.comparison.verdict import Verdict
from replay.model.cassette import Outcome, Stopped
from replay.model.exchange import Label
from replay.model.jsonvalue import Json, leaves
from replay.playback.baseline import Baseline
from replay.playback.canonical import meaning
from replay.playback.variation import Variation, Versions, variations, with_masks
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.settings.schema import Masks
from replay.trace.nature import Nature
from replay.trace.steps import Step

_MOST_ROUNDS = 20
_MOST_WEIGHED = 50


@dataclass(frozen=True)
class Calibration:
    masks: Masks
    """Those of the settings, and those that are proposed."""
    proposed: tuple[Variation, ...]
    unmasked: tuple[Variation, ...]
    result: Result
    """A real replay under `masks`."""
    runs: int
    notes: tuple[str, ...] = ()


async def calibrate(agent: Agent, baseline: Baseline, mask_effects: bool = False) -> Calibration:
    """A run ends at its first miss, so each round masks what it found, for the next to get further.

    That includes masks that are never proposed: for what has changed, and for an effect's arguments.
    """

    def is_proposed(each: Variation) -> bool:
        return each.varies and each.mask is not None and (mask_effects or not each.effect)

    def masks_for(chosen: Sequence[Variation]) -> Masks:
        return with_masks(baseline.settings.masks, (each.mask for each in chosen if each.mask))

    found: list[Variation] = []
    results: list[Result] = []
    # Not fast: runs forked from one process would share whatever it made up at import.
    async with open_runner(agent, baseline) as runner:

        async def run(masks: Masks) -> Result:
            settings = baseline.settings.model_copy(update={"masks": masks})
            runner.baseline = Baseline(baseline.cassette, settings)
            results.append(compare(runner.baseline, await runner.run(())))
            return results[-1]

        notes = list(runner.notes)
        for _ in range(_MOST_ROUNDS):
            tried = masks_for(found)
            pair = [await run(tried)]
            if _was_cut_off(pair[0]):
                break
            pair.append(await run(tried))
            if all(each.verdict is Verdict.SAME for each in pair) and all(map(is_proposed, found)):
                break
            found = variations(baseline, [*_requests(baseline, results), *_output(baseline, results)])
            if masks_for(found) == tried or _was_cut_off(pair[1]):
                break
        else:
            notes.append(f"Stopped after {_MOST_ROUNDS} rounds. Add these masks and calibrate again.")
        proposed = [each for each in found if is_proposed(each)]
        masks = masks_for(proposed)
        if masks != tried and not _was_cut_off(pair[-1]):
            pair = [await run(masks)]
    result = next((each for each in pair if each.verdict is not Verdict.SAME), pair[0])
    unmasked = tuple(each for each in found if not is_proposed(each))
    return Calibration(masks, tuple(proposed), unmasked, result, len(results), tuple(notes))


def _was_cut_off(result: Result) -> bool:
    return result.outcome is not None and result.outcome.stopped in (Stopped.TIMEOUT, Stopped.INTERRUPT)


def _requests(baseline: Baseline, results: Sequence[Result]) -> Iterator[Versions]:
    counterparts = [_counterparts(baseline, result) for result in results]
    for step in baseline.trace.compared_steps:
        sent = [step, *(each[step.number] for each in counterparts if step.number in each)]
        yield Versions(step.title, tuple(_meaning(baseline, each) for each in sent))


def _counterparts(baseline: Baseline, result: Result) -> dict[int, Step]:
    """For each recorded step that the run came to, the run's own."""
    found: dict[int, Step] = {}
    unmatched = []
    for pair in result.alignment.pairs:
        if pair.recorded and pair.match.label is Label.EXACT:
            found.setdefault(pair.recorded.number, pair.step)
        elif not pair.repeats:
            unmatched.append(pair.step)
    for step in unmatched:
        waiting = [
            each
            for each in baseline.trace.compared_steps
            if each.number not in found and _kind(each) == _kind(step)
        ]
        # By whole fields, since the letters of a random value resemble the wrong step by chance.
        fields = set(leaves(_meaning(baseline, step)))
        distances = [
            (len(fields.symmetric_difference(leaves(_meaning(baseline, each)))), each.number)
            for each in waiting[:_MOST_WEIGHED]
        ]
        if distances:
            found[min(distances)[1]] = step
    return found


def _kind(step: Step) -> tuple[object, ...]:
    if step.nature is Nature.MODEL:
        return (step.nature,)
    return step.request.method, step.request.path.count("/"), step.call.name if step.call else ""


def _meaning(baseline: Baseline, step: Step) -> Json:
    return meaning(step.decoded.codec, step.request, baseline.masks)


def _output(baseline: Baseline, results: Sequence[Result]) -> Iterator[Versions]:
    """Only of runs that came to their end, and did so as the recording did."""
    recorded = baseline.cassette.outcome
    if recorded is None:
        return
    lines = output_lines(recorded.stdout)
    versions = [[line] for line in lines]
    shapes = [baseline.masks.of_text(line).text for line in lines]
    for result in results:
        outcome = result.outcome
        if outcome is None or outcome.stopped or outcome.exit_code != recorded.exit_code:
            continue
        printed = output_lines(outcome.stdout)
        matcher = SequenceMatcher(None, shapes, [baseline.masks.of_text(line).text for line in printed])
        for _, start, end, other_start, other_end in matcher.get_opcodes():
            if end - start == other_end - other_start:
                for each, line in zip(versions[start:end], printed[other_start:other_end], strict=True):
                    each.append(line)
    for number, each in enumerate(versions, 1):
        # The comparison passes over more than the masks do, such as durations.
        before, *others = (Outcome(0, line.encode()) for line in each)
        differs = any(any(output_changes(results[0].alignment, before, after)) for after in others)
        yield Versions(f"output line {number}", tuple(each if differs else each[:1] * len(each)))
