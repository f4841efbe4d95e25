import sys
from typing import TYPE_CHECKING, Unpack

import click

from replay.cli import options

if TYPE_CHECKING:
    from replay.api.options import RunKeywords


@click.command("calibrate")
@click.argument("file")
@click.option("--mask-effects", is_flag=True, help="Also propose masks that reach an effect's arguments.")
@options.timeout
@options.config_file
@options.contain
@options.agent_command
def command(file: str, mask_effects: bool, agent: tuple[str, ...], **given: Unpack["RunKeywords"]) -> None:
    """Learn what varies between runs, and print masks for replay.yaml."""
    from replay.api.baselines import prepare
    from replay.api.options import agent_of, settings_of
    from replay.cli.output import FINDINGS, open_cassette, tell
    from replay.judge.verdict import Verdict
    from replay.report.calibration import masks_yaml, remarks
    from replay.runner.calibrate import calibrate
    from replay.runner.loops import wait_for

    baseline, _ = prepare(open_cassette(file), (), 0, settings_of(given))
    found = wait_for(calibrate(agent_of(agent, given), baseline, mask_effects))
    if found.proposed:
        click.echo("\n".join(masks_yaml(found)))
    for line in remarks(found):
        tell(line)
    sys.exit(0 if found.result.verdict is Verdict.SAME else FINDINGS)
