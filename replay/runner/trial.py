"""One run from start to verdict."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace

from replay.judge.noise import noise_notes
from replay.judge.result import Result
from replay.playback.baseline import Baseline
from replay.playback.recognising import with_known_noise
from replay.runner.driver import Driver, Job, judged
from replay.runner.fallback.account import opened_account
from replay.runner.fallback.estimate import announce, spending
from replay.runner.fallback.options import ModelFallback
from replay.runner.proving import prove
from replay.runner.replaying import Agent
from replay.runner.scoring import Scoring
from replay.traffic.edit import Edit

ALIGNED_NOTE = (
    "Aligned: the model's recorded answers were played on whatever it was asked. "
    "This tests the agent's code alone, and says nothing of what a model would do."
)
_NO_OUTCOME = "The cassette has no outcome to compare with. Save this run with -o to get one that has."
_NOT_TRIED = "The clean run failed, so no fault was tried."
_UNSTEADY = "Two runs with no fault went differently."
_UNSCORED = Scoring()


async def try_edits(
    agent: Agent,
    baseline: Baseline,
    edits: Sequence[Edit],
    scoring: Scoring = _UNSCORED,
    seed: int = 0,
) -> Result:
    """Proves the baseline first. `seed` picks the real model's answers."""
    fallback, has_outcome = agent.fallback, baseline.cassette.outcome is not None
    announce(
        fallback, [(baseline, fallback.samples * 2 if fallback.samples > 1 and edits else fallback.samples)]
    )
    # Without containment an agent's tools are real, so it runs no more often than it must.
    if not (agent.contain or agent.running) and (has_outcome or not edits):
        result = await try_on(agent, baseline := with_known_noise(baseline), edits, scoring, seed)
        return _noted(result, *noise_notes(baseline.noise), *[_NO_OUTCOME] * (not has_outcome))
    proof = await prove(agent, baseline)
    may_leave = proof.failure and (fallback.aligned or fallback.can_answer)
    if not proof.failure if edits else may_leave or fallback.samples > 1:
        return _noted(await try_on(agent, proof.baseline, edits, scoring, seed), *proof.notes)
    result = await judged(proof.baseline, (proof.failure or proof.runs[0]).cassette, scoring)
    if edits:
        return replace(_noted(result, *proof.notes, _NOT_TRIED), is_unproven=True)
    # With no fault, a verdict that comes both times is the agent's own: it has changed.
    is_unsteady = proof.failure is not None and len({run.verdict for run in proof.runs}) > 1
    notes = (*proof.notes, *[_UNSTEADY] * is_unsteady, *[_NO_OUTCOME] * (not has_outcome))
    return replace(_noted(result, *notes, *[ALIGNED_NOTE] * fallback.aligned), is_unproven=is_unsteady)


async def try_on(
    agent: Agent, baseline: Baseline, edits: Sequence[Edit], scoring: Scoring = _UNSCORED, seed: int = 0
) -> Result:
    """The same on a baseline that is taken as it stands."""
    with opened_account(agent.fallback) as fallback:
        job = Job(replace(agent, fallback=fallback), baseline, scoring, repeats_strays=agent.contain)
        async with aclosing(Driver(job)) as driver:
            result = await driver.result(edits, edits[-1].seed if edits else seed)
        return _noted(result, *driver.notes, *closing_notes(fallback))


def closing_notes(fallback: ModelFallback) -> tuple[str, ...]:
    """How runs went on past the recording, and what that cost."""
    return (*[ALIGNED_NOTE] * fallback.aligned, *spending(fallback))


def _noted(result: Result, *notes: str) -> Result:
    return replace(result, notes=tuple(dict.fromkeys((*result.notes, *notes))))
