"""Cassettes on disk."""

from dataclasses import replace
from pathlib import Path

from replay.cassette.frames import BadCassette
from replay.cassette.reader import read_cassette
from replay.cassette.writer import encode
from replay.errors import ReplayError
from replay.store.files import AnyPath, explained, refuse_overwrite, write_atomically
from replay.store.kinds import CASSETTE
from replay.store.starts import with_start_beside
from replay.traffic.cassette import Cassette

INBOUND = "inbound"


def load(path: AnyPath) -> Cassette:
    """Read a cassette. One that was cut short opens with every finished exchange, and `cut` set."""
    cassette = _read(path)
    # Where `replay proxy` has put the requests to the agent in a file of their own.
    beside = Path(path).parent / INBOUND / Path(path).name
    if not cassette.inbound and beside.is_file() and (other := _read(beside)).created == cassette.created:
        return replace(cassette, inbound=other.exchanges)
    return cassette


def _read(path: AnyPath) -> Cassette:
    with explained("read", path), open(path, "rb") as file:
        try:
            return with_start_beside(read_cassette(file), path)
        except BadCassette as error:
            raise ReplayError(f"{path} {error}") from error


def save(cassette: Cassette, path: AnyPath) -> None:
    """Write a cassette, replacing no file but a cassette, and that only once the new one is whole."""
    refuse_overwrite(path, CASSETTE)
    write_atomically(path, encode(cassette))
