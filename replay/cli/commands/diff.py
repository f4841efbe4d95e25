import click

from replay.cli import options


@click.command("diff")
@click.argument("base")
@click.argument("run")
@options.fail_on
@options.config_file
@options.policy
@options.as_json
def command(
    base: str, run: str, fail_on: tuple[str, ...], config: str | None, policy: tuple[str, ...], as_json: bool
) -> None:
    """Compare the decisions and output of two runs."""
    from replay import api
    from replay.cli.output import conclude, open_cassette
    from replay.comparison.verdict import parse_verdicts

    failing = parse_verdicts(fail_on)
    conclude(
        api.diff(open_cassette(base), open_cassette(run), config=config, policy=policy), as_json, failing
    )
