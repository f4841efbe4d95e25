import click

from replay.cli import options


@click.command("show")
@click.argument("file")
@click.option("--events", is_flag=True, help="List each event of a stream, numbered as `at=` counts them.")
@options.config_file
@options.as_json
def command(file: str, events: bool, config: str | None, as_json: bool) -> None:
    """Print a cassette's conversation and its decisions."""
    from replay.cli.output import open_cassette, present
    from replay.report.conversation import conversation_json, conversation_lines
    from replay.store.settings import load_settings
    from replay.trace.build import build_trace

    trace = build_trace(open_cassette(file).as_first_served(), load_settings(config))
    present(as_json, lambda: conversation_json(trace), conversation_lines(trace, events))
