import sys

import click

from replay.cli import campaigns, options, reports
from replay.cli.help import Grouped, Unranged
from replay.errors import ReplayError


@click.command("report", cls=Grouped)
@click.argument("finding", required=False)
@reports.options
@click.option("--coverage", is_flag=True, help="Print what was tried where, the gaps and the trend.")
@click.option(
    "--campaign",
    cls=Unranged,
    type=click.IntRange(1, 2**63 - 1),
    metavar="N",
    help="This campaign, and not the latest.",
)
@campaigns.accepted
@campaigns.database
@options.as_json
def command(
    finding: str | None,
    coverage: bool,
    campaign: int | None,
    wanted: reports.Reports,
    accepted: str | None,
    db: str,
    as_json: bool,
) -> None:
    """Report on the latest campaign, or show one finding in full."""
    from pathlib import Path

    from replay.campaign.accepted import Accepted
    from replay.campaign.results.database import read_results
    from replay.cli.output import FINDINGS, present, print_json
    from replay.report.campaign import campaigns_json, finding_json, reviews_lines
    from replay.report.coverage_lines import coverage_json, coverage_lines
    from replay.report.review import review_of, stories_of
    from replay.report.story import full_lines
    from replay.report.terminal import show, spaced

    if not Path(db).exists():
        raise ReplayError(f"there are no results at {db}. Run `replay test` first, or name them with --db.")
    known = Accepted.load(accepted)
    if finding is not None:
        if coverage or wanted != reports.Reports():
            raise ReplayError("those options cover a whole campaign. Leave out either them or the finding.")
        with read_results(db) as results:
            home, found = results.finding(finding)
            home = known.applied(results.campaign(campaign) if campaign else home)
        story = next((story for story in stories_of(home) if story.finding.id == found.id), None)
        if story is None:
            raise ReplayError(
                f"campaign {campaign} has no finding {found.id}. Leave out --campaign to see it."
            )
        present(as_json, lambda: finding_json(story), full_lines(story))
        return
    with read_results(db) as results:
        chosen = list(map(known.applied, [results.campaign(campaign)] if campaign else results.latest()))
        given = [path for each in chosen for path in (each.setup.cassette, each.setup.config) if path]
        wanted.check(as_json or coverage, db, known.path, *given)
        reviews = [review_of(results, each) for each in chosen]
    if as_json:
        print_json({**campaigns_json(chosen), "coverage": [coverage_json(review) for review in reviews]})
    elif coverage:
        show(spaced(map(coverage_lines, reviews)))
    elif not wanted.paths:
        show(reviews_lines(reviews))
    sys.exit(0 if wanted.deliver(reviews) else FINDINGS)
