"""The `replay run` command that repeats a run."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from replay.comparison.findings import Campaign, Finding
from replay.redact.command import redacted_command
from replay.report.shell import shell_line
from replay.runner.fallback.options import ModelFallback
from replay.runner.scoring import Scoring
from replay.store.files import AnyPath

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


def shaping_flags(policy: Iterable[AnyPath], scoring: Scoring, fallback: ModelFallback) -> tuple[str, ...]:
    """How a run was checked and went on. `--live` is never among them: spending is asked for each time."""
    judge = scoring.judge
    flags = _given(
        *(("--policy", os.fspath(path)) for path in policy),
        *(("--scorer", scorer) for scorer in scoring.scorers if isinstance(scorer, str)),
        ("--judge", judge and f"{judge.api}:{judge.model}"),
        ("--judge-url", judge and judge.url),
        ("--samples", fallback.samples > 1 and fallback.samples),
        ("--continuations", fallback.folder),
    )
    return (*flags, *["--aligned"] * fallback.aligned)


def _options(
    faults: Iterable[str],
    seed: int,
    timeout: float | None,
    config: str | None,
    contain: bool,
    flags: Sequence[str],
) -> list[str]:
    specs = (("--fault", spec) for spec in dict.fromkeys(faults))
    options = _given(
        *specs, ("--seed", seed), ("--timeout", timeout and f"{timeout:g}"), ("--config", config)
    )
    return [*options, *flags, *["--no-contain"] * (not contain)]


def _line(cassette: str, options: Sequence[str], command: Sequence[str]) -> str:
    return shell_line(["replay", "run", cassette, *options, "--", *command])


def _given(*options: tuple[str, object]) -> list[str]:
    return [word for flag, value in options if value for word in (flag, str(value))]
