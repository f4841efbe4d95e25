"""The options of `replay run` that would make a run again."""

import os
from collections.abc import Iterable

from replay.playback.questions import Use
from replay.runner.fallback.options import ModelFallback
from replay.runner.scoring import Scoring
from replay.store.files import AnyPath


def shaping_flags(policy: Iterable[AnyPath], scoring: Scoring, fallback: ModelFallback) -> tuple[str, ...]:
    """How a run was checked and went on. `--live` is never among them: spending is asked for each time."""
    judge = scoring.judge
    flags = given_options(
        *(("--policy", os.fspath(path)) for path in policy),
        *(("--scorer", scorer) for scorer in scoring.scorers if isinstance(scorer, str)),
        ("--judge", judge and f"{judge.api}:{judge.model}"),
        ("--judge-url", judge and judge.url),
        ("--samples", fallback.samples > 1 and fallback.samples),
        ("--continuations", fallback.folder),
    )
    return (*flags, *["--aligned"] * fallback.aligned, *["--no-stand-in"] * (fallback.stand_in is Use.NEVER))


def given_options(*options: tuple[str, object]) -> list[str]:
    return [word for flag, value in options if value for word in (flag, str(value))]
