"""`replay test` as a function."""

import os
from typing import Unpack

from replay.api.arguments import Command, Faults, paths, texts
from replay.api.baselines import campaign_baseline
from replay.api.options import CampaignKeywords, agent_of, path_text, refuse_unknown, scoring_of, settings_of
from replay.campaign import run
from replay.campaign.findings.values import Campaign, Status
from replay.campaign.options import CampaignOptions, Execution, parse_minutes
from replay.errors import ReplayError
from replay.judge.verdict import parse_verdicts
from replay.store.cassettes import load
from replay.store.files import DEFAULT_DATABASE, AnyPath


def run_campaign(
    cassette: AnyPath, command: Command, faults: Faults = (), **options: Unpack[CampaignKeywords]
) -> Campaign:
    """Try every fault, or those named, on the agent. The results are also stored in `db`."""
    refuse_unknown("run_campaign", options, CampaignKeywords)
    if not isinstance(cassette, (str, os.PathLike)):
        raise ReplayError("a campaign needs its cassette's path, which its findings name. Save it first.")
    name, agent, asked = os.fspath(cassette), agent_of(command, options), options_of(faults, options)
    options["policies"] = asked.policy  # An iterator could not be read again.
    baseline = campaign_baseline(name, load(cassette), settings_of(options))
    (campaign,) = run.run_campaign({name: baseline}, agent, asked)
    if campaign.status is Status.UNFINISHED and not campaign.fails:
        raise ReplayError(f"some mutants could not be run, so this is no pass. {' '.join(campaign.notes)}")
    return campaign


def options_of(faults: Faults, given: CampaignKeywords, scheduler: str | None = None) -> CampaignOptions:
    scoring = scoring_of(given)
    if any(map(callable, scoring.scorers)):
        raise ReplayError("a campaign scores in other processes, so name each scorer as 'MODULE:FUNCTION'.")
    return CampaignOptions(
        faults=texts(faults),
        rules=paths(given.get("rules", ())),
        budget=given.get("budget"),
        time=parse_minutes(given.get("time")),
        seed=given.get("seed", 0),
        fuzz=given.get("fuzz", False),
        fail_on=parse_verdicts(texts(given.get("fail_on", ()))),
        resume=given.get("resume", False),
        db=given.get("db", DEFAULT_DATABASE),
        config=path_text(given.get("config")),
        policy=paths(given.get("policies", ())),
        accepted=given.get("accepted"),
        execution=Execution(
            given.get("workers"), given.get("plain", False), scheduler, given.get("allow_real_tools", False)
        ),
        scoring=scoring,
    )
