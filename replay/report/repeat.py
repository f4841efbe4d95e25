"""The `replay run` command that repeats a run."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from replay.campaign.findings.values import Finding, Mutant, Setup
from replay.cassette.redact.command import redacted_command
from replay.judge.verdict import Verdict
from replay.report.shell import shell_line
from replay.runner.flags import given_options

if TYPE_CHECKING:
    from replay.runner.replaying import Agent


def run_command(
    cassette: str,
    faults: Iterable[str],
    seed: int,
    agent: "Agent",
    config: str | None,
    flags: Sequence[str],
    fail_on: frozenset[Verdict] | None = None,
) -> str:
    """For a run that has just been made. `flags` come from `shaping_flags`."""
    flags = (*flags, *(agent.running.flags if agent.running else ()))
    shown = [*_failing_flags(fail_on), *redacted_command(flags, agent.env)]
    return _line(cassette, faults, seed, agent, config, shown, redacted_command(agent.command, agent.env))


def repeat_command(setup: Setup, run: Finding | Mutant) -> str:
    flags = [*_failing_flags(setup.fail_on), *setup.flags]
    return _line(setup.cassette, run.faults, run.seed, setup, setup.config, flags, setup.command)


def _failing_flags(fail_on: frozenset[Verdict] | None) -> list[str]:
    """So that the command fails where the campaign did."""
    return [] if fail_on is None else ["--fail-on", ",".join(sorted(fail_on)) or "none"]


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
    return shell_line(
        ["replay", "run", cassette, *options, *flags, *([*contain, "--", *command] if command else ())]
    )
