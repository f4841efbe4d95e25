"""What the commands that run many mutants share."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import click

from replay.cli.help import Grouped
from replay.cli.options import fault_option, together
from replay.errors import ReplayError

if TYPE_CHECKING:
    from replay.api.options import DiffKeywords
    from replay.campaign.findings.values import Campaign
    from replay.playback.baseline import Baseline


class CassettesThenAgent(Grouped):
    """`FILE... -- CMD...`. Click takes one list of arguments only, so the command is split off first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:cut])
        ctx.params["agent"] = tuple(args[cut + 1 :])
        if not (ctx.params["agent"] or ctx.params.get("to") is not None or ctx.resilient_parsing):
            ctx.fail("There is no command to run. Put it after `--`, as in `-- python agent.py`.")
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- CMD..."]

    def invoke(self, ctx: click.Context) -> Any:
        from replay.traffic.collector import collector_paused, settle_collector

        # Exit then skips these modules. It must not skip the user's, which may hold files to flush.
        with collector_paused():
            import replay.api.campaigns  # noqa: F401

            settle_collector()
        return super().invoke(ctx)


cassettes = click.argument("files", nargs=-1, required=True, metavar="FILE...")
planning = together(
    fault_option("Only this fault, or those that match a glob such as 'stream.*'. May be repeated."),
    click.option(
        "--rules", multiple=True, metavar="PATH", help="Only the faults of this rule table, folder or pack."
    ),
    click.option("--budget", type=int, metavar="N", help="Run only the N most telling mutants."),
)
accepted = click.option(
    "--accepted", metavar="FILE", help="The accepted findings, in place of ./replay-accepted.yaml."
)
database = click.option(
    "--db", default=".replay/results.db", show_default=True, metavar="FILE", help="The results database."
)
execution = together(
    click.option("--workers", type=int, metavar="N", help="Worker processes; by default one for each core."),
    click.option("--plain", is_flag=True, help="Start a fresh process for every run, in real time."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option(
        "--allow-real-tools",
        is_flag=True,
        help="With --no-contain, go on although a tool that writes runs inside the agent.",
    ),
)


def open_baselines(files: Sequence[str], given: "DiffKeywords") -> dict[str, "Baseline"]:
    from replay.api.baselines import campaign_baseline
    from replay.api.options import settings_of
    from replay.campaign.folders import one_of_each_shape
    from replay.cli.output import open_cassette, tell

    settings = settings_of(given)
    named: list[str] = []
    for file in files:
        choice = one_of_each_shape(file, settings) if os.path.isdir(file) else None
        named += choice.chosen if choice else [file]
        for line in choice.lines() if choice else ():
            tell(line)
    return {file: campaign_baseline(file, open_cassette(file), settings) for file in dict.fromkeys(named)}


@contextmanager
def baseline_explained(as_json: bool) -> Iterator[None]:
    """Ends with status 3, and shows the miss, if a baseline does not replay."""
    from replay.campaign.running import BrokenBaseline
    from replay.cli.output import BROKEN_BASELINE, present, tell
    from replay.report.campaign import campaigns_json
    from replay.report.result import result_lines

    try:
        yield
    except BrokenBaseline as broken:
        baseline = {"cassette": broken.cassette, **broken.result.to_json()}
        present(as_json, lambda: {**campaigns_json(()), "baseline": baseline}, result_lines(broken.result))
        tell(f"The baseline {broken.cassette} does not replay, {broken.consequence}.")
        sys.exit(BROKEN_BASELINE)


def conclude_campaigns(campaigns: Sequence["Campaign"], as_json: bool, is_covered: bool = True) -> NoReturn:
    from replay.cli.output import BROKEN_BASELINE, FINDINGS, present, tell
    from replay.report.campaign import campaigns_json, campaigns_lines

    present(as_json, lambda: campaigns_json(campaigns), campaigns_lines(campaigns))
    if not is_covered or any(campaign.fails for campaign in campaigns):
        sys.exit(FINDINGS)
    refuse_unfinished(campaigns)
    if undecided := [campaign.setup.cassette for campaign in campaigns if campaign.is_inconclusive]:
        tell(f"Fewer than half of the mutants of {', '.join(undecided)} were decided, so this is no pass.")
        sys.exit(BROKEN_BASELINE)
    sys.exit(0)


def refuse_unfinished(campaigns: Sequence["Campaign"]) -> None:
    from replay.campaign.findings.values import Status

    if any(campaign.status is Status.UNFINISHED for campaign in campaigns):
        raise ReplayError("some mutants could not be run, so this is no pass. The notes say why.")
