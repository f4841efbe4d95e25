import click

from replay.cli import options


@click.command("run")
@click.argument("file")
@options.faults
@options.seed
@click.option("-o", "--output", metavar="RUN", help="Save the run as a cassette.")
@options.timeout
@options.fail_on
@options.config_file
@options.contain
@options.as_json
@options.agent_command
def command(
    file: str,
    faults: tuple[str, ...],
    seed: int,
    output: str | None,
    timeout: float | None,
    fail_on: tuple[str, ...],
    config: str | None,
    contain: bool,
    as_json: bool,
    agent: tuple[str, ...],
) -> None:
    """Replay a cassette to the agent and judge what it does."""
    from replay import api
    from replay.cli.output import conclude, open_cassette, run_command
    from replay.comparison.verdict import parse_verdicts
    from replay.store.cassettes import save
    from replay.store.files import refuse_overwrite

    failing = parse_verdicts(fail_on)
    cassette = open_cassette(file)
    if output:
        refuse_overwrite(output, file)
    result = api.run(cassette, agent, faults, seed=seed, timeout=timeout, config=config, contain=contain)
    if output:
        save(result.cassette, output)
    stored = {spec for edit in cassette.edits for spec in edit.specs}
    specs = [spec for edit in result.cassette.edits for spec in edit.specs if spec not in stored]
    given = {"--seed": seed, "--timeout": timeout and f"{timeout:g}", "--config": config}
    flags = [str(word) for flag, value in given.items() if value for word in (flag, value)]
    conclude(result, as_json, failing, run_command(file, specs, flags, agent) if specs else "")
