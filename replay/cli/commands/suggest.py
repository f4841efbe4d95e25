import click

from replay.errors import ReplayError


@click.command("suggest")
@click.argument("file")
@click.option(
    "-o",
    "--output",
    default="replay.yaml",
    show_default=True,
    metavar="OUT",
    help="Where to write the settings. `-` prints them, and writes no file.",
)
def command(file: str, output: str) -> None:
    """Find a recording's weak spots, and write starting settings and experiments."""
    import os
    from pathlib import Path

    from replay.cli.output import open_cassette, tell
    from replay.report.suggestion import settings_text, spots_lines
    from replay.report.terminal import show
    from replay.report.weak_spots import weak_spots
    from replay.settings.recipes import described, used_in
    from replay.settings.schema import Settings
    from replay.staging.experiments.suggest import suggested_experiments
    from replay.store.files import write_atomically
    from replay.trace.build import build_trace

    trace = build_trace(open_cassette(file), Settings())
    if not trace.steps:
        raise ReplayError(f"{file} holds no exchange, so there is nothing to suggest. Record it again.")
    spots = weak_spots(trace)
    settings = settings_text(trace, spots)
    if output == "-":
        click.echo(settings, nl=False)
        return
    target = Path(output)
    # A new replay.yaml would also hide a replay.yml.
    for rival in (target, target.with_suffix(".yml")) if target.name == "replay.yaml" else (target,):
        if os.path.lexists(rival):
            raise ReplayError(f"{rival} exists, and is left as it is. Use `-o -` to print the suggestion.")
    experiments = suggested_experiments(trace)
    write_atomically(target, [settings.encode()])
    show(spots_lines(spots))
    tell(f"Wrote {target}.")
    if servers := used_in(trace.cassette):
        tell(f"Check its `services`, which are for {described(servers)}. Then record again.")
    for name, text in experiments.items():
        if os.path.lexists(path := target.parent / "experiments" / name):
            tell(f"Kept {path}, which exists.")
        else:
            write_atomically(path, [text.encode()])
            tell(f"Wrote {path}.")
