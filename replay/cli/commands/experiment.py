import signal
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from replay.cli import options
from replay.cli.help import Grouped

if TYPE_CHECKING:
    from replay.staging.experiments.conduct import Conducted
    from replay.staging.experiments.plan import Plan

_records = click.option(
    "--records",
    default=".replay/experiments",
    show_default=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the runbook and the history are kept.",
)
_shared = options.together(
    click.option("--cassette", metavar="FILE", help="Run CMD offline against this recording."),
    click.option("--control", metavar="URL", help="Live: the control port, if not the only one running."),
    _records,
    options.timeout,
    options.config_file,
    options.contain,
    options.as_json,
    click.argument("agent", nargs=-1, type=click.UNPROCESSED, metavar="[-- CMD...]"),
)


@click.group("experiment")
def command() -> None:
    """Run chaos experiments, live or against a recording."""


@command.command("run", cls=Grouped)
@click.argument("file")
@_shared
def run(file: str, **how: Any) -> None:
    """Measure the baseline, inject, watch, roll back and verify."""
    from replay.staging.experiments.plan import load_plan

    _conduct([load_plan(file)], lambda done: done[0].to_json(), **how)


@command.command("suite", cls=Grouped)
@click.argument("folder")
@click.option(
    "--rotate", type=click.IntRange(1), metavar="N", help="Run only N of them, and others each day."
)
@_shared
def suite(folder: str, rotate: int | None, **how: Any) -> None:
    """Run every experiment in a folder, or today's part of them."""
    from replay.staging.experiments.plan import load_suite, rotation

    def document(done: Sequence["Conducted"]) -> object:
        passed = all(each.report.passed for each in done)
        return {"passed": passed, "experiments": [each.to_json() for each in done]}

    plans = load_suite(folder)
    _conduct(rotation(plans, rotate or len(plans), datetime.now(UTC).toordinal()), document, **how)


@command.command("history")
@click.argument("experiment_id", metavar="[ID]", required=False)
@_records
@options.as_json
def history(experiment_id: str | None, records: Path, as_json: bool) -> None:
    """List past results, and what drifted from one to the next."""
    from replay.cli.output import present, tell
    from replay.staging.experiments.records import history

    rows = [row for row in history(records) if experiment_id in (None, row.id)]
    lines = (line for row in rows for line in row.lines())
    present(as_json, lambda: [row.model_dump() for row in rows], lines)
    if not rows and not as_json:
        tell(f"{records} holds no result of {experiment_id or 'any experiment'}.")


def _conduct(
    plans: Sequence["Plan"],
    document: Callable[[Sequence["Conducted"]], object],
    as_json: bool,
    cassette: str | None,
    control: str | None,
    records: Path,
    timeout: float | None,
    config: str | None,
    contain: bool,
    agent: tuple[str, ...],
) -> NoReturn:
    from replay.cli.output import BROKEN_BASELINE, FINDINGS, open_cassette, print_json
    from replay.report.terminal import show
    from replay.runner.replaying import Agent
    from replay.staging.experiments.conduct import conduct_live, conduct_offline
    from replay.store.settings import load_settings

    if cassette and (control or not agent):
        raise click.UsageError("--cassette needs the agent's command after `--`, and takes no --control.")
    if not cassette and (timeout or config):
        raise click.UsageError("--timeout and --config are for an offline experiment. Add --cassette FILE.")
    if cassette:
        started = Agent(agent, timeout=timeout, contain=contain).with_answers_of(cassette)
        results = conduct_offline(plans, open_cassette(cassette), load_settings(config), started, records)
    else:
        # A job that is cancelled rolls back and leaves its records, as after Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        results = conduct_live(plans, control, agent, records)
    done = []
    for each in results:
        done.append(each)
        if not as_json:
            show(each.lines())
    if as_json:
        print_json(document(done))
    if any(each.report.baseline_is_broken for each in done):
        sys.exit(BROKEN_BASELINE)
    sys.exit(0 if all(each.report.passed for each in done) else FINDINGS)
