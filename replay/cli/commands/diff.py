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
    from replay.comparison.verdict import parse_verdicts
    from replay.report.result import diff_lines
    from replay.report.terminal import show

    failing = parse_verdicts(fail_on)
    result = api.diff(open_cassette(base), open_cassette(run), mode=mode, config=config, policy=policy)
    if as_json:
        print_json(result.to_json())
    else:
        show(diff_lines(result))
    sys.exit(exit_status(result, failing))
