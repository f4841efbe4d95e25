import click


@click.command("import")
@click.argument("source", metavar="SRC")
@click.option("-o", "--output", required=True, metavar="FILE", help="The cassette to write.")
@click.option("--personal", is_flag=True, help="Replace e-mail addresses, phone and card numbers too.")
def command(source: str, output: str, personal: bool) -> None:
    """Make a cassette from another recording.

    SRC is from vcrpy, Ruby VCR, go-vcr, httprr or mitmproxy, a HAR file, or JSON Lines from
    `replay export`; its content tells which. Secrets are redacted before anything is written.
    """
    from replay.store.interchange import import_file
    from replay.traffic.text import counted, printable

    cassette = import_file(source, output, personal=personal)
    click.echo(printable(f"Imported {counted(len(cassette.exchanges), 'exchange')} to {output}."), err=True)
