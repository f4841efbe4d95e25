"""A Monte Carlo sweep: seeded variants of the input, crossed with faults."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from replay.campaign.findings.values import Trial
from replay.campaign.messages import RunReply, RunRequest
from replay.campaign.options import MAX_MUTANTS
from replay.campaign.paraphrases import paraphrases
from replay.campaign.progress import Watch, unwatched
from replay.campaign.running import Proven, proven_baselines, run_all
from replay.campaign.selection import specs_matching
from replay.campaign.sweep import KINDS, SweepOptions
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.spec import build_spec
from replay.judge.rates import PASSING
from replay.judge.spread import Rate
from replay.judge.verdict import UNDECIDED, WORST_FIRST, Verdict
from replay.playback.baseline import Baseline
from replay.runner.loops import wait_for
from replay.runner.replaying import Agent
from replay.runner.trial import closing_notes

_PLACES = {"model:1": "the message", "read": "documents"}
_TAIL_SHARE, _LONGEST_TAIL = 0.05, 20
_CONTROL = -1

type _Plan = list[tuple[str, str, str]]
"""The kind, the target and the fault of each cell."""


@dataclass(frozen=True)
class Cell:
    """The runs of one kind of variant with one fault."""

    variant: str
    fault: str
    """Empty for none."""
    rate: Rate
    fails: bool


@dataclass(frozen=True)
class BadRun:
    verdict: Verdict
    summary: str
    faults: tuple[str, ...]
    seed: int


@dataclass(frozen=True)
class Variation:
    cassette: str
    usual: Rate
    """That of the unchanged input, with every answer from the model."""
    overall: Rate
    cells: tuple[Cell, ...]
    tail: tuple[BadRun, ...]
    """The worst runs, worst first."""
    notes: tuple[str, ...]

    @property
    def fails(self) -> bool:
        return any(cell.fails for cell in self.cells)


def run_variants(
    baselines: Mapping[str, Baseline], agent: Agent, options: SweepOptions, watch: Watch = unwatched
) -> list[Variation]:
    plans = {
        name: _plan(name, each, agent.with_answers_of(name), options) for name, each in baselines.items()
    }
    sizes = {name: (len(plan) + 1) * options.repeats for name, plan in plans.items()}
    if sum(sizes.values()) > MAX_MUTANTS:
        raise ReplayError(f"that is more than the limit of {MAX_MUTANTS:,} runs. Lower --repeats.")
    proofs = proven_baselines(baselines, agent, options.execution, sizes)
    return [_swept(proofs[name], plans[name], options, watch) for name in baselines]


def _plan(name: str, baseline: Baseline, agent: Agent, options: SweepOptions) -> _Plan:
    if not agent.fallback.can_answer:
        raise ReplayError(
            f"only a model can answer a varied input, and {name} has no continuations. Add --live."
        )
    mutator = Mutator(baseline.trace)
    plan: _Plan = []
    faults = list(dict.fromkeys(str(spec) for text in options.faults for spec in specs_matching(text)))
    for fault in faults:
        mutator.edits([fault], options.seed)
    for kind in dict.fromkeys(options.kinds):
        for target in ["model:1"] if kind == "paraphrases" else _PLACES:
            with suppress(ReplayError):
                mutator.edits([_variant(kind, target, "?")], options.seed)
                plan.extend((kind, target, fault) for fault in ("", *faults))
    if not plan:
        raise ReplayError(
            f"nothing in {name} can be varied by {' or '.join(options.kinds)}. Try another kind."
        )
    return plan


def _variant(kind: str, target: str, paraphrase: str) -> str:
    return str(build_spec(KINDS[kind], target, {"text": paraphrase} if kind == "paraphrases" else {}))


def _requests(plan: _Plan, texts: Sequence[str], options: SweepOptions) -> Iterator[RunRequest]:
    """Seed by seed, so that a cap costs every cell alike."""
    for repeat in range(options.repeats):
        seed = options.seed + repeat
        yield RunRequest(_CONTROL, (), seed, afresh_from=1)
        for number, (kind, target, fault) in enumerate(plan):
            variant = _variant(kind, target, texts[repeat % len(texts)] if texts else "")
            yield RunRequest(number, (variant, fault) if fault else (variant,), seed)


def _swept(proven: Proven, plan: _Plan, options: SweepOptions, watch: Watch) -> Variation:
    name, agent = proven.cassette, proven.agent
    texts: Sequence[str] = options.paraphrases
    if "paraphrases" in options.kinds and not texts:
        texts = wait_for(paraphrases(name, proven.baseline, agent))
    runs: dict[int, list[tuple[RunReply, Trial]]] = defaultdict(list)
    varied, requests = {kind for kind, _, _ in plan}, list(_requests(plan, texts, options))
    notes = {f"Nothing in {name} can be varied by {k}.": None for k in options.kinds if k not in varied}
    for reply in run_all(proven, requests, watch, notes):
        if reply.trial:
            runs[reply.request.number].append((reply, reply.trial))
    if lost := len(requests) - sum(map(len, runs.values())):
        notes[f"{lost:,} of the runs could not be made."] = None

    def rate(of: Sequence[tuple[RunReply, Trial]]) -> Rate:
        return Rate.of((trial.verdict, trial.fails_under(options.fail_on)) for _, trial in of)

    usual, cells = rate(runs.pop(_CONTROL, [])), []
    for number, (kind, target, fault) in enumerate(plan):
        # The model's variation explains nothing in a run that no model took part in.
        is_certain = rate([run for run in runs[number] if not run[0].was_continued]).failures > 0
        seen = rate(runs[number])
        cells.append(Cell(f"{kind} in {_PLACES[target]}", fault, seen, is_certain or seen.exceeds(usual)))
    everything = [run for each in runs.values() for run in each]
    tail = _tail(everything, options.fail_on)
    return Variation(
        name, usual, rate(everything), tuple(cells), tail, (*notes, *closing_notes(agent.fallback))
    )


def _tail(runs: Sequence[tuple[RunReply, Trial]], fail_on: frozenset[Verdict] | None) -> tuple[BadRun, ...]:
    def badness(run: tuple[RunReply, Trial]) -> tuple[bool, int, int, int]:
        reply, trial = run
        return (
            not trial.fails_under(fail_on),
            WORST_FIRST.index(trial.verdict),
            reply.request.seed,
            trial.mutant,
        )

    bad = [run for run in runs if run[1].fails_under(fail_on) or run[1].verdict not in (*PASSING, *UNDECIDED)]
    worst = sorted(bad, key=badness)[: min(math.ceil(len(runs) * _TAIL_SHARE), _LONGEST_TAIL)]
    return tuple(BadRun(t.verdict, t.summary, r.request.faults, r.request.seed) for r, t in worst)
