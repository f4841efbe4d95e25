from typing import TYPE_CHECKING, Any

import click

from replay.cli import campaigns, live, options, reports

if TYPE_CHECKING:
    from replay.runner.live.options import Onward


@click.command("test", cls=campaigns.CassettesThenAgent)
@campaigns.cassettes
@campaigns.narrowing
@campaigns.rules
@campaigns.budget
@options.seed
@click.option("--fuzz", is_flag=True, help="Try random combinations of faults; 1,000 runs unless --budget.")
@options.timeout
@options.fail_on
@options.config_file
@options.policy
@options.scoring
@live.onward
@live.samples
@options.contain
@campaigns.execution
@click.option("--shard", default="1/1", metavar="K/N", help="Run the Kth of N parts; see `replay merge`.")
@click.option("--resume", is_flag=True, help="Go on with the same campaign from where it was interrupted.")
@click.option("--accepted", metavar="FILE", help="Accepted findings, in place of ./replay-accepted.yaml.")
@campaigns.database
@reports.options
@options.as_json
def command(
    files: tuple[str, ...],
    faults: tuple[str, ...],
    rules: tuple[str, ...],
    budget: int | None,
    seed: int,
    fuzz: bool,
    timeout: float | None,
    fail_on: tuple[str, ...],
    config: str | None,
    policy: tuple[str, ...],
    judge: str | None,
    judge_url: str | None,
    scorers: tuple[str, ...],
    onward: "Onward",
    contain: bool,
    shard: str,
    resume: bool,
    accepted: str | None,
    db: str,
    html: str | None,
    junit: str | None,
    markdown: str | None,
    min_coverage: float | None,
    as_json: bool,
    agent: tuple[str, ...],
    **execution: Any,
) -> None:
    """Try every fault on the agent, and report where it breaks."""
    from replay.campaign.options import CampaignOptions, Execution, parse_shard
    from replay.campaign.run import run_campaign
    from replay.cli.output import tell
    from replay.comparison.verdict import parse_verdicts
    from replay.report.progress import shown_progress
    from replay.runner.replaying import Agent
    from replay.runner.scoring import Scoring

    asked = CampaignOptions(
        faults=faults,
        rules=rules,
        budget=budget,
        seed=seed,
        fuzz=fuzz,
        shard=parse_shard(shard),
        fail_on=parse_verdicts(fail_on),
        resume=resume,
        db=db,
        config=config,
        policy=policy,
        accepted=accepted,
        execution=Execution(**execution),
        scoring=Scoring.of(judge, judge_url, scorers),
    )
    wanted = reports.Reports(html, junit, markdown, min_coverage)
    wanted.check(True, db, *files, *rules, *policy, *filter(None, [config, accepted]))
    baselines = campaigns.open_baselines(files, config, policy)
    try:
        with campaigns.baseline_explained(as_json), shown_progress() as watch:
            done = run_campaign(
                baselines, Agent(agent, timeout=timeout, contain=contain, onward=onward), asked, watch
            )
    except KeyboardInterrupt:
        tell(f"The results so far are in {db}. Add --resume to go on.")
        raise
    campaigns.conclude_campaigns(done, as_json, is_covered=wanted.deliver_from(db, done))
