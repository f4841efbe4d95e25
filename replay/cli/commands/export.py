import click


@click.command("export")
@click.argument("source", metavar="FILE")
@click.option("-o", "--output", required=True, metavar="OUT", help="A name that ends in .har or .jsonl.")
def command(source: str, output: str) -> None:
    """Write a cassette as HAR or JSON Lines.

    JSON Lines can be edited and imported again without loss. HAR is for other tools, and holds
    only the traffic.
    """
    from replay.store.interchange import export_file
    from replay.traffic.text import counted, printable

    cassette = export_file(source, output)
    click.echo(printable(f"Exported {counted(len(cassette.exchanges), 'exchange')} to {output}."), err=True)
