from typing import Any

import click

from replay.cli import options
from replay.cli.help import Grouped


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
@options.as_json
def command(recordings: tuple[str, ...], headers: tuple[str, ...], as_json: bool, **load: Any) -> None:
    """Send recorded inbound requests to a staging agent.

    Exits 1 if any got an error status or no whole answer.
    """
    from replay.cli.output import FINDINGS, print_json
    from replay.staging.drive import Load, drive, load_scripts
    from replay.traffic.http import Headers
    from replay.traffic.text import counted

    if not all(":" in header for header in headers):
        raise click.UsageError("a --header is written as 'NAME: VALUE'.")
    fields = Headers.of(
        (name.strip(), value.strip()) for name, _, value in (h.partition(":") for h in headers)
    )
    tally = drive(load_scripts(recordings), Load(headers=fields, **load))
    if as_json:
        print_json(tally.to_json())
    else:
        outcomes = ", ".join(f"{count:,} got {outcome}" for outcome, count in sorted(tally.outcomes.items()))
        click.echo(
            f"Sent {counted(tally.runs, 'run')} in {tally.duration:.1f} s. Of their requests, {outcomes}."
        )
        median, slow = (1000 * tally.percentile(share) for share in (0.5, 0.95))
        click.echo(f"Half took up to {median:g} ms, 95% up to {slow:g} ms.")
    raise click.exceptions.Exit(FINDINGS if tally.failures else 0)
