from typing import Any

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
def command(base: str, run: str, fail_on: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Compare the decisions and output of two runs."""
    from replay import api
    from replay.cli.output import conclude, open_cassette
    from replay.judge.verdict import parse_verdicts
    from replay.report.result import diff_lines

    failing = parse_verdicts(fail_on)
    result = api.diff(open_cassette(base), open_cassette(run), **given)
    conclude(result, as_json, failing, diff_lines(result))
