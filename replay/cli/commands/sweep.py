import sys
from typing import TYPE_CHECKING, Unpack

import click

from replay.cli import campaigns, fallback, options

if TYPE_CHECKING:
    from replay.api.options import CampaignKeywords


@click.command("sweep", cls=campaigns.CassettesThenAgent)
@campaigns.cassettes
@options.fault_option("A fault to sweep; a 503 by default. May be repeated.")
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
@click.option(
    "--vary",
    multiple=True,
    metavar="KIND,...",
    help="Sweep variants of the input, not rates: typos, order, distractors, paraphrases.",
)
@click.option("--paraphrases", metavar="FILE", help="The user's message in other words, one a line.")
@options.running
@fallback.options
@campaigns.execution
@options.as_json
def command(
    files: tuple[str, ...],
    faults: tuple[str, ...],
    rates: tuple[str, ...],
    repeats: int,
    k: int | None,
    vary: tuple[str, ...],
    paraphrases: str | None,
    scheduler: str | None,
    as_json: bool,
    agent: tuple[str, ...],
    **given: Unpack["CampaignKeywords"],
) -> None:
    """Measure recovery at several fault rates, or over variants of the input."""
    from dataclasses import replace

    from replay.api.campaigns import options_of
    from replay.api.options import agent_of
    from replay.campaign.sweep import SweepOptions, parse_rates, run_sweep
    from replay.campaign.variants import BadRun, run_variants
    from replay.cli.output import FINDINGS, present
    from replay.report.progress import shown_progress
    from replay.report.repeat import run_command
    from replay.report.sweep import sweep_json, sweep_lines
    from replay.report.variants import variations_json, variations_lines
    from replay.runner.fallback.account import opened_account
    from replay.runner.flags import shaping_flags
    from replay.runner.scoring import Scoring
    from replay.store.probes import load_probes

    def repeat(cassette: str, run: BadRun) -> str:
        flags = shaping_flags((), Scoring(), subject.fallback)
        return run_command(cassette, run.faults, run.seed, subject, common.config, flags, common.fail_on)

    subject, common = agent_of(agent, given), options_of(faults, given, scheduler)
    seed, failing, how = common.seed, common.fail_on, common.execution
    kinds = [word.strip().lower() for each in vary for word in each.split(",")]
    kinds += ["paraphrases"] if paraphrases else []
    if kinds and (rates or k is not None):
        raise click.UsageError("--rate and -k are for a sweep of rates, and cannot go with --vary.")
    baselines = campaigns.open_baselines(files, given)
    with opened_account(subject.fallback) as opened, campaigns.baseline_explained(as_json):
        subject = replace(subject, fallback=opened)
        texts = load_probes(paraphrases) if paraphrases else ()
        asked = SweepOptions(faults, parse_rates(rates), repeats, k, seed, failing, how, tuple(kinds), texts)
        if kinds:
            with shown_progress() as watch:
                variations = run_variants(baselines, subject, asked, watch)
            present(
                as_json, lambda: variations_json(variations, repeat), variations_lines(variations, repeat)
            )
            fails = any(variation.fails for variation in variations)
        else:
            with shown_progress() as watch:
                levels, notes = run_sweep(baselines, subject, asked, watch)
            present(as_json, lambda: sweep_json(levels, notes), sweep_lines(levels, notes))
            fails = any(level.fails for level in levels)
    sys.exit(FINDINGS if fails else 0)
