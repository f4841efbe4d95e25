"""What the public functions accept, and the values that it stands for."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence

from replay.errors import ReplayError
from replay.model.cassette import Cassette
from replay.runner.live.options import Live, Onward
from replay.runner.replaying import Agent
from replay.runner.scorers import Scorer
from replay.store.cassettes import load
from replay.store.files import AnyPath

type Command = str | Sequence[AnyPath]
type Faults = str | Iterable[str]
type Paths = AnyPath | Iterable[AnyPath]
type Scorers = Scorer | Iterable[Scorer]


def words(command: Command) -> tuple[str, ...]:
    return tuple(shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command])


def texts(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def paths(given: Paths) -> tuple[AnyPath, ...]:
    return (given,) if isinstance(given, (str, os.PathLike)) else tuple(given)


def opened(cassette: Cassette | AnyPath) -> Cassette:
    return cassette if isinstance(cassette, Cassette) else load(cassette)


def onward_of(live: bool | Live, folder: AnyPath | None, samples: int, aligned: bool) -> Onward:
    if not isinstance(live, (bool, Live)):
        raise ReplayError(f"live must be True, False or a replay.Live, not {type(live).__name__}.")
    leave = Live() if live is True else live or None
    return Onward(os.fspath(folder) if folder else None, leave, aligned, samples)


def agent_of(
    command: Command,
    env: Mapping[str, str] | None,
    cwd: AnyPath | None,
    timeout: float | None,
    contain: bool,
    onward: Onward | None = None,
) -> Agent:
    if timeout is not None and not timeout > 0:
        raise ReplayError(f"the timeout must be a number of seconds above 0, not {timeout}.")
    environment, folder = dict(os.environ if env is None else env), os.fspath(cwd) if cwd else None
    return Agent(words(command), environment, folder, timeout, contain, onward or Onward())
