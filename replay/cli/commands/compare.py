import shlex
import sys
from typing import TYPE_CHECKING, Unpack

import click

from replay.cli import campaigns, options

if TYPE_CHECKING:
    from replay.api.options import CampaignKeywords


@click.command("compare", cls=campaigns.CassettesThenAgent)
@campaigns.cassettes
@click.option("--before", required=True, metavar="'CMD'", help="The earlier agent's command, in quotes.")
@campaigns.planning
@options.running
@campaigns.execution
@campaigns.database
@options.as_json
def command(
    files: tuple[str, ...],
    before: str,
    faults: tuple[str, ...],
    scheduler: str | None,
    as_json: bool,
    agent: tuple[str, ...],
    **given: Unpack["CampaignKeywords"],
) -> None:
    """Run two agents under the same mutants, and show what changed.

    Exits with 1 if the agent after `--` fails anywhere that the earlier one did not.
    """
    from replay.api.campaigns import options_of
    from replay.api.options import agent_of
    from replay.campaign.run import compare_agents
    from replay.cli.output import FINDINGS, present
    from replay.report.campaign_shifts import shifts_json, shifts_lines
    from replay.report.progress import shown_progress

    try:
        earlier = tuple(shlex.split(before))
    except ValueError as error:
        raise click.BadParameter(f"{error}. Write it as for a shell.", param_hint="--before") from error
    if not earlier:
        raise click.BadParameter(
            "It is empty. Give a command such as 'python old.py'.", param_hint="--before"
        )
    asked, baselines = options_of(faults, given, scheduler), campaigns.open_baselines(files, given)
    old, new = agent_of(earlier, given), agent_of(agent, given)
    with campaigns.baseline_explained(as_json), shown_progress() as watch:
        shifts = compare_agents(baselines, old, new, asked, watch)
    present(as_json, lambda: shifts_json(shifts), shifts_lines(shifts))
    if any(shift.is_worse for shift in shifts):
        sys.exit(FINDINGS)
    campaigns.refuse_unfinished([each for shift in shifts for each in (shift.before, shift.after)])
