import sys
from typing import Any

import click

from replay.cli import campaigns, options


@click.command("sweep", cls=campaigns.CassettesThenAgent)
@campaigns.cassettes
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="SPEC",
    help="A fault to sweep; a 503 by default. May be repeated.",
)
@click.option(
    "--rate",
    "rates",
    multiple=True,
    metavar="P,...",
    help="Chances for each request; 5%,10%,20%,40% by default.",
)
@click.option(
    "--repeats", default=20, show_default=True, metavar="N", help="Runs for each cassette and rate."
)
@click.option("-k", type=int, metavar="K", help="The k of pass^k; 5 by default.")
@options.seed
@options.timeout
@options.fail_on
@options.config_file
@options.contain
@campaigns.execution
@options.as_json
def command(
    files: tuple[str, ...],
    faults: tuple[str, ...],
    rates: tuple[str, ...],
    repeats: int,
    k: int | None,
    seed: int,
    timeout: float | None,
    fail_on: tuple[str, ...],
    config: str | None,
    contain: bool,
    as_json: bool,
    agent: tuple[str, ...],
    **execution: Any,
) -> None:
    """Measure recovery and pass^k at several fault rates."""
    from replay.campaign.options import Execution
    from replay.campaign.sweep import SweepOptions, parse_rates, run_sweep
    from replay.cli.output import FINDINGS, print_json
    from replay.comparison.verdict import parse_verdicts
    from replay.report.progress import shown_progress
    from replay.report.sweep import sweep_json, sweep_lines
    from replay.report.terminal import show
    from replay.runner.replaying import Agent

    failing = parse_verdicts(fail_on)
    asked = SweepOptions(faults, parse_rates(rates), repeats, k, seed, failing, Execution(**execution))
    baselines = campaigns.open_baselines(files, config)
    with campaigns.baseline_explained(as_json), shown_progress() as watch:
        levels, notes = run_sweep(baselines, Agent(agent, timeout=timeout, contain=contain), asked, watch)
    if as_json:
        print_json(sweep_json(levels, notes))
    else:
        show(sweep_lines(levels, notes))
    sys.exit(FINDINGS if any(level.fails for level in levels) else 0)
