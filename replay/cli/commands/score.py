import sys

import click

from replay.cli import options


@click.command("score")
@click.argument("base")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@options.scoring
@click.option("-o", "--output", metavar="OUT", help="Export the runs as JSON Lines, for evaluation tools.")
@options.fail_on
@options.config_file
@options.policy
@options.as_json
def command(
    base: str,
    runs: tuple[str, ...],
    judge: str | None,
    judge_url: str | None,
    scorers: tuple[str, ...],
    output: str | None,
    fail_on: tuple[str, ...],
    config: str | None,
    policy: tuple[str, ...],
    as_json: bool,
) -> None:
    """Check saved runs, also with a judge or your own scorers, and export them."""
    from replay import api
    from replay.checks.transcript import transcript
    from replay.cli.output import FINDINGS, open_cassette, print_json
    from replay.comparison.verdict import parse_verdicts
    from replay.report.checks import scored_lines
    from replay.report.terminal import show
    from replay.runner.scoring import Scoring, score
    from replay.store.files import refuse_overwrite
    from replay.store.transcripts import save_transcripts

    failing, scoring = parse_verdicts(fail_on), Scoring.of(judge, judge_url, scorers)
    if output:
        refuse_overwrite(output, base, *runs, *policy, *filter(None, [config]))
    recording, transcripts, has_failed = open_cassette(base), [], False
    for run in runs:
        result = score(api.diff(recording, run, config=config, policy=policy), scoring)
        transcripts.append({"id": run, **transcript(result)})
        has_failed = has_failed or result.fails_under(failing)
        if not as_json:
            show(scored_lines(run, result))
    if output:
        save_transcripts(transcripts, output)
    if as_json:
        print_json({"runs": transcripts})
    sys.exit(FINDINGS if has_failed else 0)
