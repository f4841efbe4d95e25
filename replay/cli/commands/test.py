from typing import TYPE_CHECKING, Unpack

import click

from replay.cli import campaigns, fallback, options, reports, staging

if TYPE_CHECKING:
    from replay.api.options import CampaignKeywords


@click.command("test", cls=campaigns.CassettesThenAgent)
@campaigns.cassettes
@campaigns.planning
@click.option("--time", metavar="MINUTES", help="Start no further mutant after this long; also 90s or 2h.")
@click.option("--fuzz", is_flag=True, help="Try random combinations of faults; by default 1,000 runs.")
@options.running
@options.checking
@fallback.options
@fallback.samples
@campaigns.execution
@staging.options
@click.option("--shard", default="1/1", metavar="K/N", help="Run the Kth of N parts; see `replay merge`.")
@click.option("--resume", is_flag=True, help="Go on with the same campaign from where it was interrupted.")
@campaigns.accepted
@campaigns.database
@reports.options
@options.as_json
def command(
    files: tuple[str, ...],
    faults: tuple[str, ...],
    scheduler: str | None,
    shard: str,
    wanted: reports.Reports,
    as_json: bool,
    agent: tuple[str, ...],
    **given: Unpack["CampaignKeywords"],
) -> None:
    """Try every fault on the agent, and report where it breaks."""
    from dataclasses import replace

    from replay.api.campaigns import options_of
    from replay.api.options import files_of
    from replay.campaign.options import parse_shard
    from replay.campaign.run import run_campaign
    from replay.cli.output import tell
    from replay.report.progress import shown_progress

    subject, asked = (
        staging.subject_of(agent, given),
        replace(options_of(faults, given, scheduler), shard=parse_shard(shard)),
    )
    wanted.check(True, asked.db, *files, *files_of(given))
    baselines = campaigns.open_baselines(files, given)
    try:
        with campaigns.baseline_explained(as_json), shown_progress() as watch:
            done = run_campaign(baselines, subject, asked, watch)
    except KeyboardInterrupt:
        tell(f"The results so far are in {asked.db}. Add --resume to go on.")
        raise
    campaigns.conclude_campaigns(done, as_json, is_covered=wanted.deliver_from(asked.db, done))
