"""What the public functions accept, and the values that it stands for."""

import inspect
import os
import shlex
from collections.abc import Iterable, Sequence

from replay.errors import ReplayError
from replay.runner.scorers import Scorer
from replay.store.cassettes import load
from replay.store.files import AnyPath
from replay.traffic.cassette import Cassette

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


def check_service(inbound: str | None, client: object) -> None:
    is_service = isinstance(inbound, str) and callable(client) and not inspect.iscoroutinefunction(client)
    if not is_service and (inbound, client) != (None, None):
        raise ReplayError(
            "to record a service, give both `inbound`, the URL at which it listens, and `client`, a plain "
            "function that takes a URL and sends the requests there."
        )
