from typing import TYPE_CHECKING, Unpack

import click

from replay.cli import fallback, options, staging
from replay.cli.help import Grouped

if TYPE_CHECKING:
    from replay.api.options import RunKeywords


@click.command("run", cls=Grouped)
@click.argument("file")
@options.faults
@options.rules
@click.option("-o", "--output", metavar="RUN", help="Save the run as a cassette.")
@options.running
@options.checking
@fallback.options
@fallback.samples
@staging.options
@options.as_json
@click.argument("agent", nargs=-1, type=click.UNPROCESSED, metavar="-- CMD...")
def command(
    file: str,
    faults: tuple[str, ...],
    output: str | None,
    fail_on: tuple[str, ...],
    as_json: bool,
    agent: tuple[str, ...],
    **given: Unpack["RunKeywords"],
) -> None:
    """Replay a cassette to the agent and judge what it does."""
    from replay.api.arguments import paths
    from replay.api.options import files_of, path_text, scoring_of
    from replay.api.runs import tried
    from replay.cli.output import conclude, open_cassette
    from replay.judge.verdict import parse_verdicts
    from replay.report.repeat import run_command
    from replay.report.result import result_lines
    from replay.runner.flags import shaping_flags
    from replay.store.cassettes import refuse_losing_recording, save

    failing, subject = parse_verdicts(fail_on), staging.subject_of(agent, given)
    flags = shaping_flags(paths(given["policies"]), scoring_of(given), subject.fallback)
    cassette = open_cassette(file)
    if output:
        refuse_losing_recording(output, file, *files_of(given))
    result = tried(cassette, subject.with_answers_of(file), faults, given)
    if output:
        save(result.cassette, output)
    stored = {spec for edit in cassette.edits for spec in edit.specs}
    specs = [spec for edit in result.cassette.edits for spec in edit.specs if spec not in stored]
    repeat = run_command(file, specs, given["seed"], subject, path_text(given["config"]), flags, failing)
    conclude(result, as_json, failing, result_lines(result, repeat if specs else ""))
