"""A campaign as it is stored before its first run, and finding it again for a resume."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from replay.campaign.findings.groups import as_first_seen
from replay.campaign.findings.values import Campaign, Mutant, Setup, Status
from replay.campaign.options import CampaignOptions
from replay.campaign.results.database import Results
from replay.cassette.redact.command import redacted_command
from replay.playback.baseline import Baseline
from replay.runner.flags import shaping_flags
from replay.runner.replaying import Agent


def setup_of(
    cassette: str, baseline: Baseline, agent: Agent, options: CampaignOptions, plan: Sequence[Mutant]
) -> Setup:
    fuzzing = options.fuzz and [options.budget]
    facts = [baseline.digest, baseline.settings.model_dump_json(), options.seed, agent.timeout, fuzzing]
    facts += [repr(each) for each in baseline.settings.services.items()]
    flags = shaping_flags(options.policy, options.scoring, agent.fallback)
    flags += agent.running.flags if agent.running else ()
    digest = hashlib.sha256(json.dumps([*facts, flags]).encode())
    for mutant in plan:
        digest.update(json.dumps(mutant.faults).encode())
    return Setup(
        cassette,
        baseline.cassette,
        baseline.settings,
        redacted_command(agent.command, agent.env),
        digest.hexdigest(),
        options.seed,
        options.shard,
        options.fail_on,
        agent.timeout,
        options.config,
        # A pin of a finding starts the agent, and must contain it.
        agent.contain or bool(agent.running),
        redacted_command(flags, agent.env),
    )


def resumed(results: Results, fresh: Sequence[Campaign]) -> list[Campaign] | None:
    """The last batch that was asked the same, unless it finished: the agent may have changed since."""
    wanted = [(each.setup.plan, each.setup.shard, each.setup.command) for each in fresh]
    for batch in reversed(results.batches()):
        if [(each.plan, each.shard, each.command) for each in batch] != wanted:
            continue
        if all(each.status is Status.FINISHED for each in batch):
            return None
        return [
            replace(
                old,
                setup=new.setup,
                trials=tuple(map(as_first_seen, old.trials)),
                notes=new.notes,
                accepted=(),
            )
            for old, new in zip((results.campaign(each.id) for each in batch), fresh, strict=True)
        ]
    return None
