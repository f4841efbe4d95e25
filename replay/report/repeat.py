"""The `replay run` command that repeats a run."""

import os
from collections.abc import Iterable, Sequence

from replay.comparison.findings import Campaign, Finding
from replay.report.shell import shell_line
from replay.runner.live.options import Onward
from replay.runner.scoring import Scoring
from replay.store.files import AnyPath


def run_command(
    cassette: str,
    faults: Iterable[str],
    agent: Sequence[str],
    *,
    seed: int,
    timeout: float | None,
    config: str | None,
    contain: bool,
    flags: Sequence[str],
) -> str:
    """`flags` come from `shaping_flags`."""
    options = _given(
        *(("--fault", spec) for spec in dict.fromkeys(faults)),
        ("--seed", seed),
        ("--timeout", timeout and f"{timeout:g}"),
        ("--config", config),
    )
    options += [*flags, *["--no-contain"] * (not contain)]
    return shell_line(["replay", "run", cassette, *options, "--", *agent])


def repeat_command(campaign: Campaign, finding: Finding) -> str:
    setup = campaign.setup
    return run_command(
        setup.cassette,
        finding.faults,
        setup.command,
        seed=finding.seed,
        timeout=finding.timeout,
        config=setup.config,
        contain=setup.contain,
        flags=setup.flags,
    )


def shaping_flags(policy: Iterable[AnyPath], scoring: Scoring, onward: Onward) -> tuple[str, ...]:
    """How a run was checked and went on. `--live` is never among them: spending is asked for each time."""
    judge = scoring.judge
    flags = _given(
        *(("--policy", os.fspath(path)) for path in policy),
        *(("--scorer", scorer) for scorer in scoring.scorers if isinstance(scorer, str)),
        ("--judge", judge and f"{judge.api}:{judge.model}"),
        ("--judge-url", judge and judge.url),
        ("--samples", onward.samples > 1 and onward.samples),
        ("--continuations", onward.folder),
    )
    return (*flags, *["--aligned"] * onward.aligned)


def _given(*options: tuple[str, object]) -> list[str]:
    return [word for flag, value in options if value for word in (flag, str(value))]
