"""Replays an agent until it is known what varies from run to run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from replay.judge.noise import ended_alike, requests_of
from replay.judge.result import Result
from replay.judge.table import compare
from replay.judge.verdict import Verdict
from replay.playback.baseline import Baseline
from replay.playback.questions import AnswerChoice
from replay.playback.variation import Variation, Versions, variations, with_masks
from replay.runner.proving import played_on
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.settings.schema import Masks
from replay.trace.inbound import output_of
from replay.trace.lines import output_lines, without_measurements
from replay.traffic.cassette import Stopped

_MOST_ROUNDS = 20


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
    """Each round masks what it found, for the next to check. A contained run plays on past a miss.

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

        async def run(masks: Masks, learning: bool = agent.contain) -> Result:
            settings = baseline.settings.model_copy(update={"masks": masks})
            runner.baseline = Baseline(baseline.cassette, settings)
            results.append(compare(runner.baseline, await runner.run((), AnswerChoice(learning=learning))))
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
            asked = requests_of(baseline, [result.alignment for result in results])
            requests = [Versions(step.title, versions) for step, versions in asked]
            found = variations(baseline, [*requests, *_output(baseline, results)])
            if masks_for(found) == tried or _was_cut_off(pair[1]):
                break
        else:
            notes.append(f"Stopped after {_MOST_ROUNDS} rounds. Add these masks and calibrate again.")
        proposed = [each for each in found if is_proposed(each)]
        masks = masks_for(proposed)
        if (masks != tried or any(played_on(each.cassette) for each in pair)) and not _was_cut_off(pair[-1]):
            pair = [await run(masks, learning=False)]
    result = next((each for each in pair if each.verdict is not Verdict.SAME), pair[0])
    unmasked = tuple(each for each in found if not is_proposed(each))
    return Calibration(masks, tuple(proposed), unmasked, result, len(results), tuple(notes))


def _was_cut_off(result: Result) -> bool:
    return result.outcome is not None and result.outcome.stopped in (Stopped.TIMEOUT, Stopped.INTERRUPT)


def _output(baseline: Baseline, results: Sequence[Result]) -> Iterator[Versions]:
    """Only of runs that came to their end, and did so as the recording did."""
    recorded = baseline.cassette.outcome
    if recorded is None:
        return
    lines = output_lines(output_of(baseline.cassette))
    versions = [[line] for line in lines]
    shapes = [baseline.masks.of_text(line).text for line in lines]
    for result in results:
        outcome = result.outcome
        if outcome is None or not ended_alike(baseline.cassette, outcome):
            continue
        printed = output_lines(output_of(result.cassette))
        matcher = SequenceMatcher(None, shapes, [baseline.masks.of_text(line).text for line in printed])
        for _, start, end, other_start, other_end in matcher.get_opcodes():
            if end - start == other_end - other_start:
                for each, line in zip(versions[start:end], printed[other_start:other_end], strict=True):
                    each.append(line)
    for number, each in enumerate(versions, 1):
        # The comparison passes over more than the masks do, such as durations.
        before, *others = map(without_measurements, each)
        differs = not all(results[0].alignment.matcher.same(before, after) for after in others)
        yield Versions(f"output line {number}", tuple(each if differs else each[:1] * len(each)))
