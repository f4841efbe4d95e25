import click

from replay.cli import campaigns, options


@click.command("merge")
@click.argument("shards", nargs=-1, required=True, metavar="DB...")
@campaigns.database
@options.as_json
def command(shards: tuple[str, ...], db: str, as_json: bool) -> None:
    """Put the shards of a campaign together in --db, and report on the whole."""
    from replay.campaign.merge import merge_shards

    campaigns.conclude_campaigns(merge_shards(shards, db), as_json)
