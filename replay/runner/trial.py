"""One run from start to verdict."""

from collections.abc import Sequence
from dataclasses import replace

from replay.comparison.compare import compare
from replay.comparison.result import Result
from replay.comparison.verdict import Verdict
from replay.model.edit import Edit
from replay.playback.baseline import Baseline
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner


async def try_edits(agent: Agent, baseline: Baseline, edits: Sequence[Edit]) -> Result:
    async with open_runner(agent, baseline, fast=False) as runner:
        notes = list(runner.notes)
        if baseline.cassette.outcome is None and edits:
            clean = compare(baseline, await runner.run(()))
            if clean.verdict not in (Verdict.SAME, Verdict.RECOVERED):
                return replace(clean, notes=(*notes, "The clean run failed, so no fault was tried."))
            runner.baseline = baseline = with_outcome_of(clean, baseline)
            notes.append("The cassette has no outcome, so a clean run supplied the baseline's output.")
        elif baseline.cassette.outcome is None:
            notes.append(
                "The cassette has no outcome to compare with. Save this run with -o to get one that has."
            )
        result = compare(baseline, await runner.run(edits))
    return replace(result, notes=tuple(notes))


def with_outcome_of(clean: Result, baseline: Baseline) -> Baseline:
    """For a recording that was imported or cut short, and so never saw how the agent ended."""
    return Baseline(replace(baseline.cassette, outcome=clean.outcome), baseline.settings)
