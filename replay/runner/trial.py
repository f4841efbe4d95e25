"""One run from start to verdict."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from replay.checks.assess import assess
from replay.comparison.compare import compare, labelled
from replay.comparison.result import Result
from replay.comparison.verdict import CLEAN
from replay.model.cassette import Cassette
from replay.model.edit import Edit
from replay.playback.baseline import Baseline
from replay.runner.live.account import opened_account
from replay.runner.live.estimate import announce, spending
from replay.runner.live.options import Onward
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.runner.sampling import Draw, Sampler
from replay.runner.scoring import Scoring, score

ALIGNED_NOTE = (
    "Aligned: the model's recorded answers were played on whatever it was asked. "
    "This tests the agent's code alone, and says nothing of what a model would do."
)
_UNSCORED = Scoring()


async def try_edits(
    agent: Agent,
    baseline: Baseline,
    edits: Sequence[Edit],
    scoring: Scoring = _UNSCORED,
    seed: int = 0,
) -> Result:
    """`seed` picks the live model's answers."""
    samples = agent.onward.samples
    announce(agent.onward, [(baseline, samples * 2 if samples > 1 and edits else samples)])
    notes = [ALIGNED_NOTE] if agent.onward.aligned else []
    if baseline.cassette.outcome is None and edits:
        async with open_runner(offline(agent), baseline) as runner:
            clean = compare(baseline, await runner.run(()))
        if clean.verdict not in CLEAN:
            return replace(clean, notes=(*runner.notes, "The clean run failed, so no fault was tried."))
        baseline = with_outcome_of(clean, baseline)
        notes.append("The cassette has no outcome, so a clean run supplied the baseline's output.")
    elif baseline.cassette.outcome is None:
        notes.append(
            "The cassette has no outcome to compare with. Save this run with -o to get one that has."
        )
    with opened_account(agent.onward) as onward:
        async with open_runner(replace(agent, onward=onward), baseline) as runner:

            async def attempt(edits: Sequence[Edit], draw: Draw) -> Result:
                return await judged(baseline, await runner.run(edits, draw), scoring)

            result = await Sampler(attempt, samples, None).result(edits, edits[-1].seed if edits else seed)
        return replace(result, notes=(*result.notes, *runner.notes, *notes, *spending(onward)))


async def judged(baseline: Baseline, run: Cassette, scoring: Scoring) -> Result:
    result = labelled(assess(baseline, run))
    return result if scoring == _UNSCORED else await asyncio.to_thread(score, result, scoring)


def offline(agent: Agent) -> Agent:
    """For a run that must show whether the recording alone is enough."""
    return replace(agent, onward=Onward())


def with_outcome_of(clean: Result, baseline: Baseline) -> Baseline:
    """For a recording that was imported or cut short, and so never saw how the agent ended."""
    return Baseline(replace(baseline.cassette, outcome=clean.outcome), baseline.settings)
