"""The `replay run` command that repeats a run."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from replay.campaign.findings.values import Campaign, Finding
from replay.cassette.redact.command import redacted_command
from replay.report.shell import shell_line
from replay.runner.flags import given_options

if TYPE_CHECKING:
    from replay.runner.replaying import Agent


def run_command(
    cassette: str, faults: Iterable[str], seed: int, agent: "Agent", config: str | None, flags: Sequence[str]
) -> str:
    """For a run that has just been made. `flags` come from `shaping_flags`."""
    options = _options(faults, seed, agent.timeout, config, agent.contain, redacted_command(flags, agent.env))
    return _line(cassette, options, redacted_command(agent.command, agent.env))


def repeat_command(campaign: Campaign, finding: Finding) -> str:
    setup = campaign.setup
    options = _options(finding.faults, finding.seed, setup.timeout, setup.config, setup.contain, setup.flags)
    return _line(setup.cassette, options, setup.command)


def _options(
    faults: Iterable[str],
    seed: int,
    timeout: float | None,
    config: str | None,
    contain: bool,
    flags: Sequence[str],
) -> list[str]:
    specs = (("--fault", spec) for spec in dict.fromkeys(faults))
    options = given_options(
        *specs, ("--seed", seed), ("--timeout", timeout and f"{timeout:g}"), ("--config", config)
    )
    return [*options, *flags, *["--no-contain"] * (not contain)]


def _line(cassette: str, options: Sequence[str], command: Sequence[str]) -> str:
    return shell_line(["replay", "run", cassette, *options, "--", *command])
