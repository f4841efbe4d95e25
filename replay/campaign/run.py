"""A campaign from start to findings."""

import math
import sys
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, islice, takewhile

from replay.campaign import fuzz
from replay.campaign.accepted import Accepted
from replay.campaign.confirm import Confirmations
from replay.campaign.findings.groups import folded, grouped, is_listed, ranked
from replay.campaign.findings.shifts import Shift
from replay.campaign.findings.values import Campaign, Finding, Mutant, Status
from replay.campaign.findings.writes import Write
from replay.campaign.messages import RunReply, RunRequest
from replay.campaign.options import MAX_MUTANTS, CampaignOptions
from replay.campaign.origins import writes_of
from replay.campaign.plan import planned
from replay.campaign.progress import Progress, Stage, Teller, Watch, unwatched
from replay.campaign.results.database import Results, write_results
from replay.campaign.running import Proven, WorkerPool, open_pool, proven_baselines
from replay.campaign.selection import selected
from replay.campaign.setups import resumed, setup_of
from replay.campaign.steps import SideBySide
from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.judge.verdict import Verdict
from replay.playback.baseline import Baseline
from replay.runner.fallback.account import opened_account
from replay.runner.fallback.answers import ProviderTrouble
from replay.runner.fallback.estimate import spending
from replay.runner.fallback.options import ModelFallback
from replay.runner.replaying import Agent
from replay.runner.trial import ALIGNED_NOTE
from replay.traffic.cassette import Outcome
from replay.traffic.state import State
from replay.traffic.text import counted

_LONG_WAIT = 10.0


def run_campaign(
    baselines: Mapping[str, Baseline],
    agent: Agent,
    options: CampaignOptions,
    watch: Watch = unwatched,
    like: Sequence[Campaign] = (),
) -> tuple[Campaign, ...]:
    """One campaign for each baseline, which is named by its cassette's path. `like` has their plans.

    Raises BrokenBaseline before any mutant runs. Results are stored as they arrive, so they outlast
    a KeyboardInterrupt or any error.
    """
    ends = time.monotonic() + 60 * (options.time or math.inf)
    accepted = Accepted.load(options.accepted)
    runs = {name: _runs(name, each, agent, options) for name, each in baselines.items()}
    with write_results(options.db) as results, opened_account(agent.fallback) as fallback:
        proofs = proven_baselines(baselines, replace(agent, fallback=fallback), options.execution, runs)
        teller = Teller(watch)
        with closing(_pools(proofs.values(), options, teller)) as pools:
            first = list(islice(pools, 1))  # Its worker gets ready while the plans are made.
            known = {each.setup.cassette: each.setup.writes for each in like}
            writes = known or {name: _writes(proven) for name, proven in proofs.items()}
            plans = {
                name: list(_plan(proofs[name].baseline, agent, options, writes[name])) for name in proofs
            }
            fresh = [_unstarted(proofs[name], agent, options, plans[name], writes[name]) for name in proofs]
            campaigns = (resumed(results, fresh) if options.resume else None) or results.add(fresh)
            done: list[Campaign] = []
            try:
                for campaign, pool in zip(campaigns, chain(first, pools), strict=True):
                    seconds = (ends - time.monotonic()) / (len(campaigns) - len(done))
                    underway = _Underway(campaign, results, teller, accepted, seconds)
                    done.append(underway.finish(pool, plans[pool.proven.cassette], options))
            except ProviderTrouble as trouble:
                raise ProviderTrouble(
                    f"{trouble} So are the results, in {options.db}; go on with --resume."
                ) from trouble
    return tuple(done)


def compare_agents(
    baselines: Mapping[str, Baseline],
    before: Agent,
    after: Agent,
    options: CampaignOptions,
    watch: Watch = unwatched,
) -> tuple[Shift, ...]:
    """Two agents under the very same mutants. Both campaigns are stored, that of `after` last."""
    # A mistake in the second command should not wait for the whole of the first campaign.
    proven_baselines(baselines, replace(after, fallback=ModelFallback()), options.execution, {})
    earlier = run_campaign(baselines, before, options, watch)
    return tuple(map(Shift, earlier, run_campaign(baselines, after, options, watch, earlier)))


def _pools(proofs: Iterable[Proven], options: CampaignOptions, teller: Teller) -> Generator[WorkerPool]:
    """Each is closed as the next is asked for."""
    for proven in proofs:
        with open_pool(proven, options.scoring, options.fail_on, teller.on_wait) as pool:
            yield pool


def _runs(name: str, baseline: Baseline, agent: Agent, options: CampaignOptions) -> int:
    """For the estimate of a live model's cost. It also refuses an empty plan before anything is run."""
    plan = _plan(baseline, agent, options, None)
    if next(plan, None) is None:
        raise ReplayError(f"no fault applies to {name}. `replay show` tells what it holds.")
    if not agent.fallback.real_model:
        return 0
    shard, shards = options.shard
    mutants = (
        _fuzz_budget(options) if options.fuzz else len(range(shard - 1, 1 + sum(1 for _ in plan), shards))
    )
    return (mutants + (agent.fallback.samples > 1)) * agent.fallback.samples


def _plan(
    baseline: Baseline, agent: Agent, options: CampaignOptions, writes: Sequence[Write] | None
) -> Iterator[Mutant]:
    budget = None if options.fuzz else options.budget
    named = selected(options.faults, options.rules)
    plan = planned(Mutator(baseline.trace), named, options.seed, writes, unbounded=budget is not None)
    if agent.running:
        mutator = Mutator(baseline.trace)
        kept = (m for m in plan if not any(e.needs_own_process for e in mutator.edits(m.faults, m.seed)))
        plan = (replace(mutant, number=number) for number, mutant in enumerate(kept, 1))
    return islice(plan, budget or MAX_MUTANTS)


def _writes(proven: Proven) -> tuple[Write, ...]:
    """They are stored, and the name of a file may hold a secret."""
    cassette, agent = proven.baseline.cassette, proven.agent
    writes = writes_of(Mutator(proven.baseline.trace), cassette.usual)
    texts = State(made=tuple(each.name for each in writes), tools=tuple(each.kind for each in writes))
    shown = (
        Redactor(agent.env, cassette.salt, agent.command).outcome(Outcome(0, state=texts)).state or State()
    )
    return tuple(
        replace(write, name=name, kind=kind)
        for write, name, kind in zip(writes, shown.made, shown.tools, strict=True)
    )


def _unstarted(
    proven: Proven, agent: Agent, options: CampaignOptions, plan: Sequence[Mutant], writes: tuple[Write, ...]
) -> Campaign:
    setup = replace(setup_of(proven.cassette, proven.baseline, agent, options, plan), writes=writes)
    shard, shards = options.shard
    mutants = fuzz.opening(plan, options.budget) if options.fuzz else plan[shard - 1 :: shards]
    notes = (*proven.notes, *[ALIGNED_NOTE] * agent.fallback.aligned)
    return Campaign(0, 0, setup, time.time(), 0.0, Status.UNFINISHED, tuple(mutants), (), (), notes)


def _fuzz_budget(options: CampaignOptions) -> int:
    return options.budget or (MAX_MUTANTS if options.time else fuzz.DEFAULT_BUDGET)


def _sleepers_early(mutants: Sequence[Mutant]) -> list[Mutant]:
    """So that others run while they sleep. An agent backs off a while from a fault that lasts."""
    long = sorted((each for each in mutants if each.wait >= _LONG_WAIT), key=lambda each: -each.wait)
    lasting = [each for each in mutants if each.wait < _LONG_WAIT and each.lasts]
    quick = [each for each in mutants if each.wait < _LONG_WAIT and not each.lasts]
    half = len(quick) // 2
    return [*long, *quick[:half], *lasting, *quick[half:]]


class _Underway:
    def __init__(
        self, campaign: Campaign, results: Results, teller: Teller, accepted: Accepted, seconds: float
    ) -> None:
        self._began, self._seconds = time.monotonic(), seconds
        self._accepted = accepted
        self._campaign, self._results, self._teller = campaign, results, teller
        self._mutants = {mutant.number: mutant for mutant in campaign.mutants}
        self._trials = {trial.mutant: trial for trial in campaign.trials}
        self._causes = {trial.cause for trial in campaign.trials if is_listed(trial, campaign.setup.fail_on)}
        self._notes = dict.fromkeys(campaign.notes)
        self._troubles: dict[int, str] = {}
        if campaign.trials:
            self._notes[f"Resumed with {counted(len(campaign.trials), 'result')} from before."] = None

    def finish(self, pool: WorkerPool, plan: Sequence[Mutant], options: CampaignOptions) -> Campaign:
        proven = pool.proven
        began = time.monotonic() - proven.seconds - self._campaign.duration
        try:
            findings = self._search(pool, plan, options)
        except KeyboardInterrupt:
            # So that the time of a resumed campaign is that of all its mutants.
            with suppress(ReplayError):
                self._results.update(replace(self._campaign, duration=time.monotonic() - began))
            raise
        if self._troubles:
            number, why = min(self._troubles.items())
            first = " ".join(self._mutants[number].faults)
            self._notes[f"{counted(len(self._troubles), 'mutant')} not run, such as {first}: {why}."] = None
        if left := len(self._mutants) - len(self._trials) - len(self._troubles):
            self._notes[f"The time was up with {counted(left, 'mutant')} not run."] = None
        campaign = replace(
            self._campaign,
            duration=time.monotonic() - began,
            status=Status.UNFINISHED if self._troubles else Status.FINISHED,
            mutants=tuple(self._mutants.values()),
            trials=tuple(self._trials[number] for number in sorted(self._trials)),
            findings=findings,
            notes=(*self._notes, *spending(proven.agent.fallback)),
        )
        campaign = self._accepted.applied(campaign)
        self._results.update(campaign)
        return campaign

    def _search(
        self, pool: WorkerPool, plan: Sequence[Mutant], options: CampaignOptions
    ) -> tuple[Finding, ...]:
        runs, proven = SideBySide(pool), pool.proven
        confirmations = Confirmations(runs, self._campaign.setup, proven)
        total = _fuzz_budget(options) if options.fuzz else len(self._mutants)

        def run(mutants: Sequence[Mutant]) -> None:
            self._tell(Stage.MUTANTS, len(self._trials), total)
            for reply in runs.run(self._requests(mutants, proven)):
                self._keep(reply, confirmations)
                self._tell(Stage.MUTANTS, len(self._trials), total)

        run(self._campaign.mutants)
        if options.fuzz:
            mutator = Mutator(proven.baseline.trace)
            first = fuzz.opening(plan, options.budget)
            generations = fuzz.generations(mutator, plan, first, self._trials, total, options.seed)
            for generation in takewhile(lambda _: self._has_time(), generations):
                self._mutants.update((mutant.number, mutant) for mutant in generation)
                self._results.add_mutants(self._campaign.id, generation)
                run(generation)
        return self._findings(confirmations)

    def _requests(self, mutants: Sequence[Mutant], proven: Proven) -> Iterator[RunRequest]:
        known = self._trials.keys() | self._troubles.keys()
        if proven.execution.overlaps and not (proven.may_fork or math.isfinite(self._seconds)):
            mutants = _sleepers_early(mutants)
        waiting = (each for each in mutants if each.number not in known)
        # However short the time, a campaign makes one run.
        timely = chain(islice(waiting, 0 if known else 1), takewhile(lambda _: self._has_time(), waiting))
        return (RunRequest(each.number, each.faults, each.seed) for each in timely)

    def _keep(self, reply: RunReply, confirmations: Confirmations) -> None:
        if (trial := reply.trial) is None:
            self._troubles[reply.request.number] = "; ".join(reply.notes).rstrip(".")
            return
        self._results.add_trials(self._campaign.id, [trial])
        # Thousands of trials have a few dozen of these between them.
        summary, cause, shape = map(sys.intern, (trial.summary, trial.cause, trial.shape))
        self._trials[trial.mutant] = replace(trial, summary=summary, cause=cause, shape=shape)
        self._notes.update(dict.fromkeys(reply.notes))
        if is_listed(trial, self._campaign.setup.fail_on):
            self._causes.add(cause)
            confirmations.expect(self._mutants[trial.mutant], trial, reply.seconds)

    def _findings(self, confirmations: Confirmations) -> tuple[Finding, ...]:
        setup = self._campaign.setup
        groups = grouped(self._mutants, self._trials.values(), setup.fail_on)
        self._tell(Stage.CONFIRMING, 0, len(groups))
        settled = confirmations.settle(groups, lambda n: self._tell(Stage.CONFIRMING, n, len(groups)))
        for number in (number for _, flaky in settled for number in flaky):
            trial = self._trials[number]
            self._trials[number] = replace(trial, verdict=Verdict.FLAKY, suspected=trial.verdict)
        listed = (self._trials[mutant.number] for group in groups for mutant in group.mutants)
        self._results.add_trials(self._campaign.id, listed)
        findings = [finding for finding, _ in settled]
        # What to fold can only be told from all the shards, so that is left to their merge.
        return ranked(findings) if setup.shard[1] > 1 else folded(findings, len(setup.baseline.exchanges))

    def _has_time(self) -> bool:
        return time.monotonic() - self._began < self._seconds

    def _tell(self, stage: Stage, done: int, total: int) -> None:
        if stage is Stage.MUTANTS and done and math.isfinite(self._seconds):
            # As many as the time will allow at this pace.
            total = min(total, max(done, round(done * self._seconds / (time.monotonic() - self._began))))
        self._teller.tell(Progress(self._campaign.setup.cassette, stage, done, total, len(self._causes)))
