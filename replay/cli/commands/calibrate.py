import sys

import click

from replay.cli import options


@click.command("calibrate")
@click.argument("file")
@click.option("--mask-effects", is_flag=True, help="Also propose masks that reach an effect's arguments.")
@options.timeout
@options.config_file
@options.contain
@options.agent_command
def command(
    file: str,
    mask_effects: bool,
    timeout: float | None,
    config: str | None,
    contain: bool,
    agent: tuple[str, ...],
) -> None:
    """Learn what varies between runs, and print masks for replay.yaml."""
    from replay.api.baselines import prepare
    from replay.api.options import agent_of
    from replay.cli.output import FINDINGS, open_cassette, tell
    from replay.judge.verdict import Verdict
    from replay.report.calibration import masks_yaml, remarks
    from replay.runner.calibrate import calibrate
    from replay.runner.loops import wait_for
    from replay.store.settings import load_settings

    baseline, _ = prepare(open_cassette(file), (), 0, load_settings(config))
    subject = agent_of(agent, {"timeout": timeout, "contain": contain})
    found = wait_for(calibrate(subject, baseline, mask_effects))
    if found.proposed:
        click.echo("\n".join(masks_yaml(found)))
    for line in remarks(found):
        tell(line)
    sys.exit(0 if found.result.verdict is Verdict.SAME else FINDINGS)
