from collections import Counter
from typing import Any

import click
from click.core import ParameterSource

from replay.cli import options
from replay.cli.help import Grouped

_MOST_REASONS = 20


def _positive(most: float) -> click.FloatRange:
    return click.FloatRange(0, most, min_open=True)


@click.command("drive", cls=Grouped)
@click.argument("recordings", nargs=-1, required=True, metavar="FOLDER_OR_FILE...")
@click.option("--to", "url", required=True, metavar="URL", help="The staging agent.")
@click.option(
    "--rate", type=_positive(10**5), default=1, metavar="N", help="Runs begun a second; 1 by default."
)
@click.option(
    "--concurrency", type=click.IntRange(1, 2000), default=4, metavar="N", help="4 runs by default."
)
@click.option(
    "--count", type=click.IntRange(1, 10**8), metavar="N", help="Runs in all; by default each once."
)
@click.option("--duration", type=_positive(10**6), metavar="S", help="Begin runs for this many seconds.")
@click.option("--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="Set this on each request.")
@click.option(
    "--timeout", type=_positive(10**6), default=120, metavar="S", help="For a request; 120 by default."
)
@click.option(
    "--control", metavar="URL", help="The `replay serve` behind the agent; by default your only one."
)
@options.as_json
def command(
    recordings: tuple[str, ...], headers: tuple[str, ...], control: str | None, as_json: bool, **load: Any
) -> None:
    """Send recorded inbound requests to a staging agent.

    Exits 1 if any got an error status or no whole answer. With `replay serve` behind the agent it reports
    each run's verdict, and also exits 1 if one fails.
    """
    from replay.cli.output import FINDINGS, print_json
    from replay.staging.drive import Load, drive, load_scripts
    from replay.staging.driven_runs import Server
    from replay.traffic.http import Headers
    from replay.traffic.text import counted, one_line, printable

    if not all(":" in header for header in headers):
        raise click.UsageError("a --header is written as 'NAME: VALUE'.")
    fields = Headers.of(
        (name.strip(), value.strip()) for name, _, value in (h.partition(":") for h in headers)
    )
    is_given = click.get_current_context().get_parameter_source("concurrency") is not ParameterSource.DEFAULT
    is_load = load["concurrency"] > 1 and (is_given or load["duration"] is not None)
    tally = drive(load_scripts(recordings), Load(headers=fields, **load), Server.find(control, is_load))
    if as_json:
        print_json(tally.to_json())
    else:
        outcomes = ", ".join(f"{count:,} got {outcome}" for outcome, count in sorted(tally.outcomes.items()))
        click.echo(
            f"Sent {counted(tally.runs, 'run')} in {tally.duration:.1f} s. Of their requests, {outcomes}."
        )
        median, slow = (1000 * tally.percentile(share) for share in (0.5, 0.95))
        click.echo(f"Half took up to {median:g} ms, 95% up to {slow:g} ms.")
        if tally.judged:
            click.echo(
                f"Verdicts: {', '.join(f'{n:,} {verdict}' for verdict, n in tally.verdicts.most_common())}."
            )
        alike = Counter((e.verdict, e.summary, e.faults) for e in tally.judged if e.fails is not False)
        for (verdict, summary, faults), runs in alike.most_common(_MOST_REASONS):
            cause = f", under {' '.join(faults)}" * bool(faults)
            click.echo(printable(f"  {verdict} in {counted(runs, 'run')}{cause}: {one_line(summary, 300)}"))
        for note in tally.notes:
            click.echo(printable(note))
    raise click.exceptions.Exit(FINDINGS if tally.failures or any(e.fails for e in tally.judged) else 0)
