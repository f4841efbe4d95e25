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
    from replay.store.files import refuse_overwrite, write_atomically
    from replay.store.kinds import schema_kind

    if not kind and not output:
        raise click.UsageError(f"Name a kind of file ({', '.join(_KINDS)}), or give -o DIR for all of them.")
    paths = {each: Path(output or "", f"{each}.schema.json") for each in ([kind] if kind else FILES)}
    if output:
        for each, path in paths.items():
            refuse_overwrite(path, schema_kind(FILES[each][1]))
    for each, path in paths.items():
        text = json.dumps(schema_of(each), indent=2) + "\n"
        if output:
            write_atomically(path, [text.encode()])
        else:
            click.echo(text, nl=False)
