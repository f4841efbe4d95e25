"""`replay schema`"""

import click

_KINDS = ("accepted", "experiment", "live-rules", "pin", "policy", "rules", "settings")


@click.command("schema")
@click.argument("kind", required=False, type=click.Choice(_KINDS, case_sensitive=False))
@click.option(
    "-o", "--output", metavar="DIR", help="Write KIND.schema.json there; with no KIND, all of them."
)
def command(kind: str | None, output: str | None) -> None:
    """Print the JSON Schema of a file that you write, for an editor."""
    import json
    from pathlib import Path

    from replay.cli.schemas import FILES, schema_of
    from replay.store.files import write_atomically

    if not kind and not output:
        raise click.UsageError(f"Name a kind of file ({', '.join(_KINDS)}), or give -o DIR for all of them.")
    for each in [kind] if kind else FILES:
        text = json.dumps(schema_of(each), indent=2) + "\n"
        if output:
            write_atomically(Path(output, f"{each}.schema.json"), [text.encode()])
        else:
            click.echo(text, nl=False)
