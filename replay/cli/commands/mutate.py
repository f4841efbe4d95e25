import shlex

import click

from replay.cli import options


@click.command("mutate")
@click.argument("file")
@options.faults
@options.rules
@options.seed
@click.option("-o", "--output", metavar="OUT", required=True, help="Where to write the mutated cassette.")
@options.config_file
def command(
    file: str, faults: tuple[str, ...], rules: tuple[str, ...], seed: int, output: str, config: str | None
) -> None:
    """Write a cassette with faults in it."""
    from replay import api
    from replay.cli.output import open_cassette
    from replay.store.cassettes import refuse_losing_recording, save
    from replay.traffic.text import printable

    if not faults and not rules:
        raise click.UsageError("Give at least one --fault, or --rules. `replay faults` lists the faults.")
    refuse_losing_recording(output, file, *rules, *filter(None, [config]))
    mutant = api.mutate(open_cassette(file), faults, seed=seed, config=config, rules=rules)
    save(mutant, output)
    for edit in mutant.edits:
        click.echo(printable(f"{edit.summary}\n  --fault {' --fault '.join(map(shlex.quote, edit.specs))}"))
    click.echo(f"Wrote {output}, a mutant of recording {mutant.parent[:12]}.")
