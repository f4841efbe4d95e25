"""`replay test` as a function."""

import os
from collections.abc import Iterable, Mapping

from replay.api.arguments import Command, Faults, Paths, agent_of, onward_of, paths, texts
from replay.api.baselines import campaign_baseline
from replay.campaign import run
from replay.campaign.options import CampaignOptions, Execution
from replay.comparison.findings import Campaign, Status
from replay.comparison.verdict import parse_verdicts
from replay.errors import ReplayError
from replay.runner.live.options import Live
from replay.runner.scoring import Scoring
from replay.store.cassettes import load
from replay.store.files import AnyPath
from replay.store.results import DEFAULT_DATABASE
from replay.store.settings import GivenChecks


def run_campaign(
    cassette: AnyPath,
    command: Command,
    faults: Faults = (),
    *,
    budget: int | None = None,
    seed: int = 0,
    fuzz: bool = False,
    workers: int | None = None,
    plain: bool = False,
    allow_real_tools: bool = False,
    resume: bool = False,
    timeout: float | None = None,
    fail_on: str | Iterable[str] = (),
    rules: Paths = (),
    checks: GivenChecks = (),
    policy: Paths = (),
    judge: str | None = None,
    judge_url: str | None = None,
    scorers: str | Iterable[str] = (),
    live: bool | Live = False,
    continuations: AnyPath | None = None,
    samples: int = 1,
    aligned: bool = False,
    config: AnyPath | None = None,
    accepted: AnyPath | None = None,
    env: Mapping[str, str] | None = None,
    cwd: AnyPath | None = None,
    contain: bool = True,
    db: AnyPath = DEFAULT_DATABASE,
) -> Campaign:
    """Try every fault, or those named, on the agent. The results are also stored in `db`."""
    if not isinstance(cassette, (str, os.PathLike)):
        raise ReplayError("a campaign needs its cassette's path, which its findings name. Save it first.")
    agent = agent_of(command, env, cwd, timeout, contain, onward_of(live, continuations, samples, aligned))
    scoring = Scoring.of(judge, judge_url, scorers)
    if any(map(callable, scoring.scorers)):
        raise ReplayError("a campaign scores in other processes, so name each scorer as 'MODULE:FUNCTION'.")
    name, policy = os.fspath(cassette), paths(policy)
    baseline = campaign_baseline(name, load(cassette), config, checks, policy)
    options = CampaignOptions(
        faults=texts(faults),
        rules=paths(rules),
        budget=budget,
        seed=seed,
        fuzz=fuzz,
        fail_on=parse_verdicts(texts(fail_on)),
        resume=resume,
        db=db,
        config=os.fspath(config) if config else None,
        policy=policy,
        accepted=accepted,
        execution=Execution(workers, plain, allow_real_tools=allow_real_tools),
        scoring=scoring,
    )
    (campaign,) = run.run_campaign({name: baseline}, agent, options)
    if campaign.status is Status.UNFINISHED and not campaign.fails:
        raise ReplayError(f"some mutants could not be run, so this is no pass. {' '.join(campaign.notes)}")
    return campaign
