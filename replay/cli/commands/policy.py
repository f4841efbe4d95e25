import sys
from dataclasses import asdict

import click

from replay.cli import options


@click.group("policy")
def command() -> None:
    """Hold tool calls against a policy."""


@command.command("check")
@click.argument("file")
@options.policy
@click.option("--audit", "log", metavar="OUT", help="Append the decisions to this JSON Lines file.")
@options.config_file
@options.as_json
def check(file: str, policies: tuple[str, ...], log: str | None, config: str | None, as_json: bool) -> None:
    """Decide each tool call of a cassette, and report conflicts. Exits 1 if any call is denied."""
    from replay.cli.output import FINDINGS, open_cassette, present
    from replay.judge.checks.policy import audit
    from replay.judge.checks.policy_conflicts import conflicts
    from replay.report.checks import policy_lines
    from replay.store.policies import append_audit, prepare_audit
    from replay.store.settings import load_settings
    from replay.trace.build import build_trace

    settings = load_settings(config, policies=policies)
    if not settings.policies:
        raise click.UsageError("Give at least one --policy.")
    cassette = open_cassette(file)
    if log:
        prepare_audit(log, file, *policies, *filter(None, [config]))
    decisions = audit(build_trace(cassette, settings), settings.policies)
    found = conflicts(settings.policies, (decision.tool for decision in decisions))
    rows = [each.to_json() for each in decisions]
    if log:
        append_audit(rows, log)
    document = {"decisions": rows, "conflicts": [*map(asdict, found)]}
    present(as_json, lambda: document, policy_lines(decisions, found))
    sys.exit(0 if all(decision.allowed for decision in decisions) else FINDINGS)
