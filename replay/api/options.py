"""The options of a diff, a run and a campaign, under the names that Python and the commands share."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from replay.api.arguments import Command, Paths, Scorers, paths, words
from replay.errors import ReplayError, did_you_mean
from replay.playback.questions import Use
from replay.runner.fallback.options import Live, ModelFallback
from replay.runner.replaying import Agent
from replay.runner.scoring import Scoring
from replay.settings.schema import Settings
from replay.store.files import AnyPath
from replay.store.settings import GivenChecks, load_settings


class DiffKeywords(TypedDict, total=False):
    config: AnyPath | None
    checks: GivenChecks
    policies: Paths
    judge: str | None
    judge_url: str | None
    scorers: Scorers


class RunKeywords(DiffKeywords, total=False):
    rules: Paths
    seed: int
    timeout: float | None
    env: Mapping[str, str] | None
    cwd: AnyPath | None
    contain: bool
    live: bool | Live
    continuations: AnyPath | None
    samples: int
    aligned: bool
    stand_in: bool


class CampaignKeywords(RunKeywords, total=False):
    budget: int | None
    time: float | str | None
    fuzz: bool
    fail_on: str | Iterable[str]
    accepted: AnyPath | None
    workers: int | None
    plain: bool
    allow_real_tools: bool
    resume: bool
    db: AnyPath


def refuse_unknown(function: str, given: Mapping[str, object], known: type[DiffKeywords]) -> None:
    for name in given:
        if name not in known.__annotations__:
            hint = did_you_mean(name, known.__annotations__)
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}.{hint}")


def settings_of(given: DiffKeywords) -> Settings:
    return load_settings(given.get("config"), given.get("checks"), paths(given.get("policies", ())))


def scoring_of(given: DiffKeywords) -> Scoring:
    return Scoring.of(given.get("judge"), given.get("judge_url"), given.get("scorers", ()))


def agent_of(command: Command, given: RunKeywords) -> Agent:
    timeout, env = given.get("timeout"), given.get("env")
    if timeout is not None and not timeout > 0:
        raise ReplayError(f"the timeout must be a number of seconds above 0, not {timeout}.")
    environment, cwd = dict(os.environ if env is None else env), path_text(given.get("cwd"))
    return Agent(words(command), environment, cwd, timeout, given.get("contain", True), _fallback(given))


def files_of(given: Mapping[str, Any]) -> list[AnyPath]:
    """The files that the options name for reading, which no output may overwrite."""
    named = (given.get(name) or () for name in ("config", "policies", "rules", "accepted"))
    return [path for each in named for path in paths(each)]


def path_text(path: AnyPath | None) -> str | None:
    return os.fspath(path) if path else None


def _fallback(given: RunKeywords) -> ModelFallback:
    if not isinstance(live := given.get("live", False), (bool, Live)):
        raise ReplayError(f"live must be True, False or a replay.Live, not {type(live).__name__}.")
    leave, folder = Live() if live is True else live or None, path_text(given.get("continuations"))
    use = Use.AFTER_FAULT if given.get("stand_in", True) else Use.NEVER
    return ModelFallback(folder, leave, Use.ALIGNED if given.get("aligned") else use, given.get("samples", 1))
