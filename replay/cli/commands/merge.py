import click

from replay.cli import campaigns, options


@click.command("merge")
@click.argument("shards", nargs=-1, required=True, metavar="DB...")
@click.option(
    "-o",
    "--db",
    "db",
    default=".replay/results.db",
    show_default=True,
    metavar="FILE",
    help="The database to add the whole campaign to.",
)
@options.as_json
def command(shards: tuple[str, ...], db: str, as_json: bool) -> None:
    """Put the shards of a campaign together, and report on the whole."""
    from replay.campaign.merge import merge_shards

    campaigns.conclude_campaigns(merge_shards(shards, db), as_json)
