import click

from replay.cli import options


@click.command("mutate")
@click.argument("file")
@options.faults
@options.seed
@click.option("-o", "--output", metavar="OUT", required=True, help="Where to write the mutated cassette.")
@options.config_file
def command(file: str, faults: tuple[str, ...], seed: int, output: str, config: str | None) -> None:
    """Write a cassette with faults in it."""
    from replay import api
    from replay.cli.output import open_cassette
    from replay.model.text import printable
    from replay.store.cassettes import save
    from replay.store.files import refuse_overwrite

    if not faults:
        raise click.UsageError("Give at least one --fault. `replay faults` lists them.")
    cassette = open_cassette(file)
    refuse_overwrite(output, file)
    mutant = api.mutate(cassette, faults, seed=seed, config=config)
    save(mutant, output)
    for edit in mutant.edits:
        click.echo(printable(f"{edit.summary}\n  --fault {' --fault '.join(edit.specs)}"))
    click.echo(f"Wrote {output}, a mutant of recording {mutant.parent[:12]}.")
