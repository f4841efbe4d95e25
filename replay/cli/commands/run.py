from typing import TYPE_CHECKING

import click

from replay.cli import live, options

if TYPE_CHECKING:
    from replay.runner.live.options import Onward


@click.command("run")
@click.argument("file")
@options.faults
@options.rules
@options.seed
@click.option("-o", "--output", metavar="RUN", help="Save the run as a cassette.")
@options.timeout
@options.fail_on
@options.config_file
@options.policy
@options.scoring
@live.onward
@live.samples
@options.contain
@options.as_json
@options.agent_command
def command(
    file: str,
    faults: tuple[str, ...],
    rules: tuple[str, ...],
    seed: int,
    output: str | None,
    timeout: float | None,
    fail_on: tuple[str, ...],
    config: str | None,
    policy: tuple[str, ...],
    judge: str | None,
    judge_url: str | None,
    scorers: tuple[str, ...],
    onward: "Onward",
    contain: bool,
    as_json: bool,
    agent: tuple[str, ...],
) -> None:
    """Replay a cassette to the agent and judge what it does."""
    from replay import api
    from replay.cli.output import conclude, open_cassette
    from replay.comparison.verdict import parse_verdicts
    from replay.report.repeat import run_command, shaping_flags
    from replay.runner.scoring import Scoring
    from replay.store.cassettes import save
    from replay.store.continuations import folder_beside
    from replay.store.files import refuse_overwrite

    failing = parse_verdicts(fail_on)
    cassette = open_cassette(file)
    if output:
        refuse_overwrite(output, file, *rules, *policy, *filter(None, [config]))
    result = api.run(
        cassette,
        agent,
        faults,
        seed=seed,
        timeout=timeout,
        config=config,
        contain=contain,
        rules=rules,
        policy=policy,
        judge=judge,
        judge_url=judge_url,
        scorers=scorers,
        live=onward.live or False,
        continuations=onward.folder or folder_beside(file),
        samples=onward.samples,
        aligned=onward.aligned,
    )
    if output:
        save(result.cassette, output)
    stored = {spec for edit in cassette.edits for spec in edit.specs}
    specs = [spec for edit in result.cassette.edits for spec in edit.specs if spec not in stored]
    flags = shaping_flags(policy, Scoring.of(judge, judge_url, scorers), onward)
    repeat = run_command(
        file, specs, agent, seed=seed, timeout=timeout, config=config, contain=contain, flags=flags
    )
    conclude(result, as_json, failing, repeat if specs else "")
