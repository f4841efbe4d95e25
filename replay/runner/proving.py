"""Whether a recording replays with no fault. Every entry point asks here before it tries one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from replay.cassette.redact.redactor import Redactor
from replay.judge.noise import learned_from, noise_notes
from replay.judge.result import Result
from replay.judge.state.judging import usual_of, with_state
from replay.judge.table import compare
from replay.judge.verdict import CLEAN, Verdict
from replay.playback.baseline import Baseline
from replay.playback.questions import AnswerChoice
from replay.playback.recognising import with_known_noise
from replay.runner.fallback.options import ModelFallback
from replay.runner.import_profile import Rehearsal
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Label
from replay.traffic.noise import Noise

_MOST_ROUNDS = 8
_MOST_STRAYS = 3
# Two blocks in a random order then pass for a change of prompt once in 4,096 times.
_MOST_SEEN = 12
_SUPPLIED = "The cassette has no outcome, so a clean run supplied the baseline's output."

type IsClean = Callable[[Result], bool]


@dataclass(frozen=True)
class Proof:
    baseline: Baseline
    """The recording, with all that its clean runs have taught."""
    runs: tuple[Result, ...]
    """The last runs with no fault, held against `baseline`."""
    failure: Result | None
    """The first of them that is not clean. If there is one, the baseline is broken."""
    notes: tuple[str, ...] = ()
    rehearsal: Rehearsal | None = None
    """One of the runs, if it was asked to prepare for forks."""

    @property
    def seconds(self) -> float:
        """What a run takes in a plain process."""
        return max((run.outcome.duration for run in self.runs if run.outcome), default=0.0)


def replays(result: Result) -> bool:
    return result.verdict in CLEAN


async def prove(
    agent: Agent, baseline: Baseline, is_clean: IsClean = replays, *, rehearse: bool = False
) -> Proof:
    """Needs two clean runs in a row, offline. It tries again only if the last two taught it some noise."""
    runs = _CleanRuns(replace(agent, fallback=ModelFallback()), rehearse)
    baseline, learning = with_known_noise(baseline), False
    notes: tuple[str, ...] = ()
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        learning &= rounds_left > 0
        pair = await runs.pair(baseline, learning)
        proof = None if any(map(played_on, pair)) and learning else _proof(agent, baseline, pair, is_clean)
        if proof:
            baseline, notes = proof.baseline, notes or proof.notes
            if not rounds_left or all(run.verdict is Verdict.SAME for run in proof.runs):
                break
        noise = await runs.noise(baseline, insists=proof is None or proof.failure is not None)
        is_news, renames_more = noise != baseline.noise, _copied(noise) != _copied(baseline.noise)
        baseline = baseline.with_noise(noise)
        was_cut = any(run.outcome and run.outcome.stopped for run in pair)
        if proof and is_news and not (was_cut or renames_more):
            proof = _proof(agent, baseline, [replace(run, noise=noise) for run in pair], is_clean)
            is_news = proof.failure is not None
        if proof and not is_news:
            break
        if renames_more:
            runs.forget()
        # Without containment, a call that was recorded for another state must not really be made.
        learning = is_news and (was_cut or renames_more) and agent.contain
    assert proof
    rehearsal = runs.rehearsal and replace(runs.rehearsal, run=proof.runs[0].cassette)
    return replace(
        proof, notes=(*runs.notes, *notes, *noise_notes(proof.baseline.noise)), rehearsal=rehearsal
    )


def _proof(agent: Agent, baseline: Baseline, runs: Sequence[Cassette], is_clean: IsClean) -> Proof:
    """The expected end comes from the clean runs, so a cassette of any age has one."""
    baseline = baseline.with_usual(usual_of(baseline.with_usual(None), runs))
    redactor = Redactor(agent.env, baseline.cassette.salt, agent.command)
    return proof_from(baseline, [with_state(baseline, run, redactor) for run in runs], is_clean)


async def steadily(attempt: Callable[[Baseline], Awaitable[Result]], baseline: Baseline) -> Result:
    """A run that strays before its fault may have met noise on which the clean runs agreed by chance.

    So it is learned from and made again. The result's baseline has what was learned.
    """
    for _ in range(_MOST_STRAYS - 1):
        if not (result := await attempt(baseline)).strayed:
            return result
        if not result.fired:
            # The recording stands for the clean runs, which matched it.
            baseline = baseline.with_noise(learned_from(baseline, [baseline.cassette, result.cassette]).noise)
    return await attempt(baseline)


def played_on(run: Cassette) -> bool:
    """Whether a learning run may have been given an answer that an ordinary one would not."""
    return any(each.served and each.served.label is Label.ALIGNED for each in run.exchanges)


def _copied(noise: Noise) -> set[str]:
    return {value for rule in noise.rules for value in rule.copied}


def proof_from(baseline: Baseline, runs: Sequence[Cassette], is_clean: IsClean = replays) -> Proof:
    """What runs with no fault say of a recording, and add to it."""
    notes = []
    # A recording that was imported or cut short never saw how the agent ended.
    if baseline.cassette.outcome is None and replays(compare(baseline, runs[0])):
        baseline = with_known_noise(baseline.with_outcome(runs[0].outcome))
        runs = [replace(run, noise=baseline.noise) for run in runs]
        notes.append(_SUPPLIED)
    results = tuple(compare(baseline, run) for run in runs)
    return Proof(baseline, results, next((each for each in results if not is_clean(each)), None), (*notes,))


class _CleanRuns:
    """Not fast: runs forked from one process would share whatever it made up at import."""

    def __init__(self, agent: Agent, rehearse: bool) -> None:
        self.notes: tuple[str, ...] = ()
        self.rehearsal: Rehearsal | None = None
        self._agent, self._rehearses = agent, rehearse
        self._seen: list[Cassette] = []

    async def pair(self, baseline: Baseline, learning: bool) -> list[Cassette]:
        self.rehearsal = None
        starts = [partial(self._run, baseline, learning, each) for each in (self._rehearses, False)]
        runs = await _side_by_side(starts) if self._agent.contain else [await start() for start in starts]
        self._seen += runs
        return runs

    async def noise(self, baseline: Baseline, insists: bool) -> Noise:
        """With `insists`, more runs are made while an order is in doubt. They teach, and prove nothing."""
        rehearsal = self.rehearsal
        found = learned_from(baseline, self._seen, self._agent.contain)
        while (
            insists and found.is_in_doubt and found.noise == baseline.noise and len(self._seen) < _MOST_SEEN
        ):
            await self.pair(baseline, False)
            found = learned_from(baseline, self._seen, self._agent.contain)
        self.rehearsal = rehearsal
        return found.noise

    def forget(self) -> None:
        """Runs in which a value was not renamed went wrong from there on."""
        self._seen.clear()

    async def _run(self, baseline: Baseline, learning: bool, rehearses: bool) -> Cassette:
        async with open_runner(self._agent, baseline.with_usual(None)) as runner:
            if rehearses and not learning:
                self.rehearsal = await runner.rehearse()
                run = self.rehearsal.run
            else:
                run = await runner.run((), AnswerChoice(learning=learning))
        self.notes = tuple(dict.fromkeys((*self.notes, *runner.notes)))
        return run


async def _side_by_side(starts: Sequence[Callable[[], Awaitable[Cassette]]]) -> list[Cassette]:
    tasks = [asyncio.ensure_future(start()) for start in starts]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
