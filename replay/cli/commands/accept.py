import click

from replay.cli import campaigns

_USUAL_DAYS = 30


@click.command("accept")
@click.argument("findings", nargs=-1, required=True, metavar="FINDING...")
@click.option("--reason", required=True, help="Why it may stay for now.")
@click.option(
    "--expires", metavar="DATE", help=f"The last day, as 2027-03-31. By default in {_USUAL_DAYS} days."
)
@campaigns.accepted
@campaigns.database
def command(
    findings: tuple[str, ...], reason: str, expires: str | None, accepted: str | None, db: str
) -> None:
    """Let known findings pass for a while, so that CI fails only on new ones."""
    from datetime import timedelta
    from pathlib import Path

    from replay.campaign.accepted import DEFAULT_ACCEPTED, add_acceptances, today
    from replay.campaign.results.database import read_results
    from replay.errors import ReplayError
    from replay.settings.accepted import Acceptance, day_of
    from replay.store.pins import relative_path
    from replay.traffic.text import printable

    try:
        last_day = day_of(expires) if expires is not None else today() + timedelta(_USUAL_DAYS)
    except ValueError as error:
        raise ReplayError(f"--expires: {error}.") from error
    if last_day < today():
        raise ReplayError(f"--expires {last_day} has passed. Give today or a later day.")
    if not 0 < len(reason := printable(reason).strip()) <= 2000:
        raise ReplayError("--reason must say why the finding may stay, in at most 2,000 characters.")
    path = Path(accepted or DEFAULT_ACCEPTED)
    with read_results(db) as results:
        found = [results.finding(name) for name in dict.fromkeys(findings)]
    entries = [
        Acceptance(
            finding=cause,
            cassette=relative_path(campaign.setup.cassette, path.parent),
            reason=reason,
            expires=last_day,
            summary=printable(finding.summary) if cause == finding.id else f"folded into {finding.id}",
        )
        for campaign, finding in found
        for cause in finding.causes
    ]
    add_acceptances(path, entries)
    names = ", ".join(finding.id for _, finding in found)
    click.echo(printable(f"Accepted {names} until {last_day}. Commit {path}."))
