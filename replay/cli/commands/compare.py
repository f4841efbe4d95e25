import shlex
import sys
from typing import Any

import click

from replay.cli import campaigns, options


@click.command("compare", cls=campaigns.CassettesThenAgent)
@campaigns.cassettes
@click.option("--before", required=True, metavar="'CMD'", help="The earlier agent's command, in quotes.")
@campaigns.narrowing
@campaigns.rules
@campaigns.budget
@options.seed
@options.timeout
@options.fail_on
@options.config_file
@options.contain
@campaigns.execution
@campaigns.database
@options.as_json
def command(
    files: tuple[str, ...],
    before: str,
    faults: tuple[str, ...],
    rules: tuple[str, ...],
    budget: int | None,
    seed: int,
    timeout: float | None,
    fail_on: tuple[str, ...],
    config: str | None,
    contain: bool,
    db: str,
    as_json: bool,
    agent: tuple[str, ...],
    **execution: Any,
) -> None:
    """Run two agents under the same mutants, and show what changed.

    Exits with 1 if the agent after `--` fails anywhere that the earlier one did not.
    """
    from replay.campaign.options import CampaignOptions, Execution
    from replay.campaign.versions import compare_agents
    from replay.cli.output import FINDINGS, print_json
    from replay.comparison.verdict import parse_verdicts
    from replay.report.campaign_shifts import shifts_json, shifts_lines
    from replay.report.progress import shown_progress
    from replay.report.terminal import show
    from replay.runner.replaying import Agent

    try:
        earlier = tuple(shlex.split(before))
    except ValueError as error:
        raise click.BadParameter(f"{error}. Write it as for a shell.", param_hint="--before") from error
    if not earlier:
        raise click.BadParameter(
            "It is empty. Give a command such as 'python old.py'.", param_hint="--before"
        )
    asked = CampaignOptions(
        faults=faults,
        rules=rules,
        budget=budget,
        seed=seed,
        fail_on=parse_verdicts(fail_on),
        db=db,
        config=config,
        execution=Execution(**execution),
    )
    baselines = campaigns.open_baselines(files, config)
    old, new = (Agent(words, timeout=timeout, contain=contain) for words in (earlier, agent))
    with campaigns.baseline_explained(as_json), shown_progress() as watch:
        shifts = compare_agents(baselines, old, new, asked, watch)
    if as_json:
        print_json(shifts_json(shifts))
    else:
        show(shifts_lines(shifts))
    if any(shift.is_worse for shift in shifts):
        sys.exit(FINDINGS)
    campaigns.refuse_unfinished([each for shift in shifts for each in (shift.before, shift.after)])
