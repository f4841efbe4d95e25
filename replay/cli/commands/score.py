import sys
from typing import Any

import click

from replay.cli import options
from replay.cli.help import Grouped


@click.command("score", cls=Grouped)
@click.argument("base")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@options.checking
@click.option("-o", "--output", metavar="OUT", help="Export the runs as JSON Lines, for evaluation tools.")
@options.fail_on
@options.config_file
@options.as_json
def command(
    base: str,
    runs: tuple[str, ...],
    output: str | None,
    fail_on: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Check saved runs, also with a judge or your own scorers, and export them."""
    from replay import api
    from replay.api.options import files_of
    from replay.cli.output import FINDINGS, open_cassette, print_json
    from replay.judge.checks.transcript import transcript
    from replay.judge.verdict import parse_verdicts
    from replay.report.checks import scored_lines
    from replay.report.terminal import show
    from replay.store.files import refuse_overwrite
    from replay.store.interchange import save_transcripts
    from replay.store.kinds import TRANSCRIPTS

    failing = parse_verdicts(fail_on)
    if output:
        refuse_overwrite(output, TRANSCRIPTS, base, *runs, *files_of(given))
    recording, transcripts, has_failed = open_cassette(base), [], False
    for run in runs:
        result = api.diff(recording, run, **given)
        transcripts.append({"id": run, **transcript(result)})
        has_failed = has_failed or result.fails_under(failing)
        if not as_json:
            show(scored_lines(run, result))
    if output:
        save_transcripts(transcripts, output)
    if as_json:
        print_json({"runs": transcripts})
    sys.exit(FINDINGS if has_failed else 0)
