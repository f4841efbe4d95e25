"""Two agents, or two versions of one, under the very same mutants."""

from collections.abc import Mapping
from dataclasses import replace

from replay.campaign.findings.shifts import Shift
from replay.campaign.options import CampaignOptions
from replay.campaign.progress import Watch, unwatched
from replay.campaign.run import run_campaign
from replay.campaign.running import proven_baselines
from replay.errors import ReplayError
from replay.playback.baseline import Baseline
from replay.runner.fallback.options import ModelFallback
from replay.runner.replaying import Agent


def compare_agents(
    baselines: Mapping[str, Baseline],
    before: Agent,
    after: Agent,
    options: CampaignOptions,
    watch: Watch = unwatched,
) -> tuple[Shift, ...]:
    """One shift for each baseline. Both campaigns are stored, that of `after` last."""
    if options.fuzz:
        raise ReplayError(
            "fuzzing steers by each agent's results, so two agents would meet different mutants."
        )
    # A mistake in the second command should not wait for the whole of the first campaign.
    proven_baselines(baselines, replace(after, fallback=ModelFallback()), options.execution, {})
    earlier = run_campaign(baselines, before, options, watch)
    return tuple(map(Shift, earlier, run_campaign(baselines, after, options, watch)))
