"""The `replay run` command that repeats a run."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from replay.campaign.findings.values import Campaign, Finding, Setup
from replay.cassette.redact.command import redacted_command
from replay.report.shell import shell_line
from replay.runner.flags import given_options

if TYPE_CHECKING:
    from replay.runner.replaying import Agent


def run_command(
    cassette: str, faults: Iterable[str], seed: int, agent: "Agent", config: str | None, flags: Sequence[str]
) -> str:
    """For a run that has just been made. `flags` come from `shaping_flags`."""
    words = redacted_command(flags, agent.env), redacted_command(agent.command, agent.env)
    return _line(cassette, faults, seed, agent, config, *words)


def repeat_command(campaign: Campaign, finding: Finding) -> str:
    setup = campaign.setup
    return _line(
        setup.cassette, finding.faults, finding.seed, setup, setup.config, setup.flags, setup.command
    )


def _line(
    cassette: str,
    faults: Iterable[str],
    seed: int,
    how: "Agent | Setup",
    config: str | None,
    flags: Sequence[str],
    command: Sequence[str],
) -> str:
    specs = (("--fault", spec) for spec in dict.fromkeys(faults))
    timeout, contain = how.timeout and f"{how.timeout:g}", ["--no-contain"] * (not how.contain)
    options = given_options(*specs, ("--seed", seed), ("--timeout", timeout), ("--config", config))
    return shell_line(["replay", "run", cassette, *options, *flags, *contain, "--", *command])
