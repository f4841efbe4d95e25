import sys

import click

from replay.cli import options


@click.command("diff")
@click.argument("base")
@click.argument("run")
@click.option(
    "--mode",
    metavar="MODE",
    help="Judge tool calls and effects, and not wording: strict, unordered, subset or superset.",
)
@options.fail_on
@options.config_file
@options.policy
@options.as_json
def command(
    base: str,
    run: str,
    mode: str | None,
    fail_on: tuple[str, ...],
    config: str | None,
    policy: tuple[str, ...],
    as_json: bool,
) -> None:
    """Compare the decisions and output of two runs."""
    from replay import api
    from replay.cli.output import exit_status, open_cassette, print_json
    from replay.comparison.modes import in_mode, parse_mode
    from replay.comparison.verdict import parse_verdicts
    from replay.report.result import diff_lines
    from replay.report.terminal import show

    failing, chosen = parse_verdicts(fail_on), None if mode is None else parse_mode(mode)
    result = api.diff(open_cassette(base), open_cassette(run), config=config, policy=policy)
    result = in_mode(result, chosen) if chosen else result
    if as_json:
        print_json(result.to_json())
    else:
        show(diff_lines(result))
    sys.exit(exit_status(result, failing))
