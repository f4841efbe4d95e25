"""`replay test` as a function."""

import os
from collections.abc import Iterable, Mapping

from replay.api import Command, Faults, Paths, prepare, words
from replay.campaign import run
from replay.campaign.options import CampaignOptions, Execution
from replay.comparison.findings import Campaign, Status
from replay.comparison.verdict import parse_verdicts
from replay.errors import ReplayError
from replay.runner.replaying import Agent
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
    timeout: float | None = None,
    fail_on: str | Iterable[str] = (),
    rules: Paths = (),
    checks: GivenChecks = (),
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
    if timeout is not None and not timeout > 0:
        raise ReplayError(f"the timeout must be a number of seconds above 0, not {timeout}.")
    baseline, edits = prepare(cassette, (), seed, config, checks=checks)
    if edits:
        raise ReplayError(f"{cassette} is a mutant already. Name the recording that it came from.")
    options = CampaignOptions(
        faults=(faults,) if isinstance(faults, str) else tuple(faults),
        rules=(rules,) if isinstance(rules, (str, os.PathLike)) else tuple(rules),
        budget=budget,
        seed=seed,
        fuzz=fuzz,
        fail_on=parse_verdicts([fail_on] if isinstance(fail_on, str) else fail_on),
        db=db,
        config=os.fspath(config) if config else None,
        accepted=accepted,
        execution=Execution(workers),
    )
    environment = dict(os.environ if env is None else env)
    agent = Agent(words(command), environment, os.fspath(cwd) if cwd else None, timeout, contain)
    (campaign,) = run.run_campaign({os.fspath(cassette): baseline}, agent, options)
    if campaign.status is Status.UNFINISHED and not campaign.failed:
        raise ReplayError(f"some mutants could not be run, so this is no pass. {' '.join(campaign.notes)}")
    return campaign
