import sys
from typing import TYPE_CHECKING, Unpack

import click

from replay.cli import campaigns, completion, fallback, options

if TYPE_CHECKING:
    from replay.api.options import CampaignKeywords
    from replay.campaign.sweep import SweepOptions
    from replay.campaign.variants import VariantOptions
    from replay.playback.baseline import Baseline
    from replay.runner.replaying import Agent


@click.command("sweep", cls=campaigns.CassettesThenAgent)
@campaigns.cassettes
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="SPEC",
    help="A fault to sweep; a 503 by default. May be repeated.",
    shell_complete=completion.fault_names,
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
    from replay.campaign.sweep import SweepOptions, parse_rates
    from replay.campaign.variants import VariantOptions
    from replay.cli.output import FINDINGS
    from replay.runner.fallback.account import opened_account
    from replay.store.probes import load_probes

    subject, common = agent_of(agent, given), options_of(faults, given, scheduler)
    seed, failing, how = common.seed, common.fail_on, common.execution
    kinds = [word.strip().lower() for each in vary for word in each.split(",")]
    kinds += ["paraphrases"] if paraphrases else []
    if kinds and (rates or k is not None):
        raise click.UsageError("--rate and -k are for a sweep of rates, and cannot go with --vary.")
    baselines = campaigns.open_baselines(files, given)
    with opened_account(subject.fallback) as opened, campaigns.baseline_explained(as_json):
        subject = replace(subject, fallback=opened)
        if kinds:
            texts = load_probes(paraphrases) if paraphrases else ()
            asked = VariantOptions(tuple(kinds), faults, texts, repeats, seed, failing, how)
            fails = _sweep_variants(baselines, subject, asked, common.config, as_json)
        else:
            levels = SweepOptions(faults, parse_rates(rates), repeats, k, seed, failing, how)
            fails = _sweep_rates(baselines, subject, levels, as_json)
    sys.exit(FINDINGS if fails else 0)


def _sweep_rates(
    baselines: dict[str, "Baseline"], agent: "Agent", asked: "SweepOptions", as_json: bool
) -> bool:
    from replay.campaign.sweep import run_sweep
    from replay.cli.output import print_json
    from replay.report.progress import shown_progress
    from replay.report.sweep import sweep_json, sweep_lines
    from replay.report.terminal import show

    with shown_progress() as watch:
        levels, notes = run_sweep(baselines, agent, asked, watch)
    if as_json:
        print_json(sweep_json(levels, notes))
    else:
        show(sweep_lines(levels, notes))
    return any(level.fails for level in levels)


def _sweep_variants(
    baselines: dict[str, "Baseline"],
    agent: "Agent",
    asked: "VariantOptions",
    config: str | None,
    as_json: bool,
) -> bool:
    from replay.campaign.findings.variations import BadRun
    from replay.campaign.variants import run_variants
    from replay.cli.output import print_json
    from replay.report.progress import shown_progress
    from replay.report.repeat import run_command
    from replay.report.terminal import show
    from replay.report.variants import variations_json, variations_lines
    from replay.runner.flags import shaping_flags
    from replay.runner.scoring import Scoring

    def repeat(cassette: str, run: BadRun) -> str:
        return run_command(
            cassette, run.faults, run.seed, agent, config, shaping_flags((), Scoring(), agent.fallback)
        )

    with shown_progress() as watch:
        variations = run_variants(baselines, agent, asked, watch)
    if as_json:
        print_json(variations_json(variations, repeat))
    else:
        show(variations_lines(variations, repeat))
    return any(variation.fails for variation in variations)
